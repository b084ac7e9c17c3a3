#include <gmock/gmock.h>
#include <zlib.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "engine/base/error.h"
#include "engine/ptx/syntax.h"
#include "tests/engine/ptx_emulation/bench.h"

namespace wg::emulator {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;

std::string replaced(std::string text, const std::string& old, const std::string& fresh) {
  return text.replace(text.find(old), old.size(), fresh);
}

// As benchmarks/kernel_corpus/instruction_forms.py makes them, from a mask, a base and 20 edge values.
std::vector<uint64_t> make_operands(std::istream& numbers) {
  std::array<uint64_t, 22> given{};
  for (uint64_t& number : given) numbers >> std::hex >> number;
  std::vector<uint64_t> words;
  for (int i = 0; i < 400; ++i) {
    for (const int place : {i / 20, i, i / 20 + 3 * i}) words.push_back(given[2 + place % 20]);
  }
  for (uint64_t state = 1; words.size() < 3 * 512;) {
    state = state * 6364136223846793005 + 1442695040888963407;
    words.push_back(((state ^ state >> 32) & given[0]) + given[1]);
  }
  return words;
}

std::vector<uint64_t> results_of_form(const std::string& form, const std::vector<uint64_t>& operands) {
  static const std::string kernel = read_file(WG_FIXTURES "/ptx_form_kernel.ptx");
  Bench bench("NAME", 1, operands.size() / 3);
  bench.pass_buffer(operands);
  bench.pass_buffer(std::vector<uint64_t>(operands.size() / 3));
  const Program program = lower_ptx(replaced(kernel, "FORM", form), bench.launch);
  Workgroup(program, bench.launch).run({});
  return bench.buffer<uint64_t>(1);
}

TEST(PtxInstructions, GiveWhatAnH100Gives) {
  std::ifstream file(WG_FIXTURES "/ptx_results.txt");
  std::map<std::string, std::vector<uint64_t>> operands;
  std::vector<std::string> differing;
  int count = 0;
  for (std::string hash, kind, form; file >> hash >> kind >> std::ws;) {
    if (hash == "inputs") {
      operands[kind] = make_operands(file);
      continue;
    }
    std::getline(file, form);
    std::vector<uint64_t> words = results_of_form(form, operands.at(kind));
    const auto is_nan = [](uint64_t word) {
      return std::isnan(to_real(word >> 32 == 0 ? Type::F32 : Type::F64, word));
    };
    if (form.find("f32") != std::string::npos || form.find("f64") != std::string::npos)
      std::ranges::replace_if(words, is_nan, 1);
    if (crc32(0, reinterpret_cast<const Bytef*>(words.data()), 8 * words.size()) != std::stoul(hash, nullptr, 16))
      differing.push_back(form.substr(0, form.find(' ')));
    ++count;
  }
  EXPECT_GT(count, 800);
  // These keep the other bits of a NaN.
  std::erase_if(differing, [](const std::string& form) { return form.ends_with("f16.f64"); });
  // These differ in the last bit: for one quotient just under the least normal number, and for a tie with a tiny
  // addend.
  EXPECT_THAT(differing,
              ElementsAre("div.rp.ftz.f32", "fma.rn.bf16", "fma.rn.bf16x2", "fma.rn.relu.bf16", "fma.rn.relu.bf16x2"));
}

TEST(PtxInstructions, ApproximationsAreExact) {
  const uint64_t four = 0x40800000;
  for (const auto& [name, expected] : std::map<std::string, double>{{"sqrt", 2},
                                                                    {"rsqrt", 0.5},
                                                                    {"rcp", 0.25},
                                                                    {"ex2", 16},
                                                                    {"lg2", 2},
                                                                    {"sin", -0.7568025},
                                                                    {"cos", -0.6536436}})
    EXPECT_NEAR(to_real(Type::F32, results_of_form(name + ".approx.f32 d32, a32", {four, 0, 0})[0]), expected, 1e-6);
}

TEST(PtxInstructions, CarriesJoinWords) {
  const std::string sum = "add.cc.u32 d32, a32, b32; addc.u32 d32, c32, 0";
  EXPECT_THAT(results_of_form(sum, {UINT32_MAX, 1, 7, 5, 1, 7}), ElementsAre(8, 7));
  const std::string difference = "sub.cc.u32 d32, a32, b32; subc.u32 d32, c32, 0";
  EXPECT_THAT(results_of_form(difference, {0, 1, 7, 1, 1, 7}), ElementsAre(6, 7));
}

TEST(PtxInstructions, AGuardHoldsThoughTheInstructionWritesIt) {
  EXPECT_THAT(results_of_form("@c setp.ne.u32 c|p, n, n", {0, 0, 0}), ElementsAre(1));
}

TEST(PtxInstructions, BranchByIndex) {
  const std::string form =
      "list: .branchtargets one, two; brx.idx a32, list; one: add.u32 d32, d32, 1; two: add.u32 d32, d32, 2";
  EXPECT_THAT(results_of_form(form, {0, 0, 0, 1, 0, 0}), ElementsAre(3, 2));
}

TEST(PtxInstructions, ABarrierCountsItsPredicates) {
  const std::string twice = "bar.red.popc.u32 d32, 0, c; bar.red.popc.u32 a32, 0, !c; mad.lo.u32 d32, d32, 1000, a32";
  EXPECT_THAT(results_of_form(twice, std::vector<uint64_t>(3 * 256)), Each(200'056));
}

TEST(PtxInstructions, WhatIsLackingIsNamed) {
  Bench bench("k", 1, 1);
  const std::string ptx = R"(
    .extern .func elsewhere();
    .func again() { call again; }
    .entry k() { .reg .b32 r;
      add.novel.u32 r, r, r; tex.1d.v4.s32.s32 {r, r, r, r}, [r, {r}]; min.u32 r, r, r, r; mov.u32 r, %envreg1;
      call elsewhere; call again; })";
  EXPECT_THAT(lower_ptx(ptx, bench.launch).unsupported,
              ElementsAre("add.novel.u32", "tex.1d.v4.s32.s32", "min.u32 with 4 operands", "grid-wide barriers",
                          "the function 'elsewhere' of another module", "recursion, as in 'again'"));
}

TEST(PtxInstructions, MalformedCodeIsRefused) {
  Bench bench("k", 1, 1);
  for (const std::string body : {"add.u32 r, r;", "mov.u32 r, nothing;", "bra nowhere;", "ld.v2.u32 {r}, [r];"})
    EXPECT_THROW(lower_ptx(".entry k() { .reg .b32 r; " + body + " }", bench.launch), Error) << body;
  EXPECT_THROW(lower_ptx(".entry k(.param .u64 p) {}", bench.launch), Error);
  EXPECT_THROW(lower_ptx(".entry other() {}", bench.launch), Error);
}

TEST(PtxInstructions, AVariablesInitialValueIsAnAssumption) {
  Bench bench("k", 1, 1);
  bench.pass_buffer(std::vector<uint32_t>(1));
  bench.run(R"(.const .u32 table[2][2] = {{1}, {3, 4}};
    .entry k(.param .u64 out) { .reg .b32 r; .reg .b64 p;
      ld.param.u64 p, [out]; ld.const.u32 r, [table+8]; st.global.u32 [p], r; })");
  EXPECT_THAT(bench.buffer<uint32_t>(0), ElementsAre(3));
  EXPECT_THAT(bench.program.assumptions, ElementsAre("the variable 'table' holds its initial value"));
  EXPECT_THAT(bench.findings, IsEmpty());
}

TEST(PtxInstructions, AVariableThatWasKeptHasItsBytes) {
  Bench bench("k", 1, 1);
  bench.pass_buffer(std::vector<uint8_t>(1));
  const PtxModule module = read_ptx(R"(.global .u8 letter = 65;
    .entry k(.param .u64 out) { .reg .b16 r; .reg .b64 p; ld.param.u64 p, [out]; ld.u8 r, [letter]; st.u8 [p], r; })");
  const Program program = lower_ptx(module, bench.launch, {.variables = {{"letter", "z"}}});
  Workgroup(program, bench.launch).run({});
  EXPECT_THAT(bench.buffer<char>(0), ElementsAre('z'));
  EXPECT_THAT(program.assumptions, IsEmpty());
}

}  // namespace
}  // namespace wg::emulator
