#include "engine/ptx/versions.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <regex>

#include "capture/code/tool.h"
#include "engine/base/file.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string kernel_with(const std::string& body) { return ".entry k() {\n.reg .b32 %r<4>;\n" + body + "\n}\n"; }
PtxNeed need_of(const std::string& body) { return ptx_needs(kernel_with(body)).kernels.at(0).need; }

std::vector<std::string> deciding_forms(const PtxKernelNeed& kernel) {
  std::vector<std::string> forms;
  for (const PtxDecider& decider : kernel.deciders) forms.push_back(decider.first.form);
  return forms;
}

std::string triton_ptx(const std::string& architecture) {
  return std::string(as_text(map_file(WG_FIXTURES "/triton_matmul_sm" + architecture + ".ptx").span));
}

TEST(PtxVersions, FindsInstructionsWhereverLinesBreak) {
  const PtxNeeds needs = ptx_needs(
      "\xEF\xBB\xBF.version 8.5\r\n.target sm_90a, debug\r\n.file 1 \"a;{.cu\"\n"
      ".visible .entry k(\n.param .u64 p\n) .pragma \"nounroll\"; { .reg .pred %p<2>; // wgmma.fence;\n"
      ".loc 1 2 3, function_name $L__s, inlined_at 1 1 1\n"
      "/* elect.sync;\n */ L: @!%p1 bra L; { tanh.approx.f32\n a,\n b; }\n"
      "ld.shared::cta .v2.u32 {a, b}, [c]; }\n.section .debug_str { $L__s: .b8 1 }");
  EXPECT_EQ(describe_declared(needs), "Written for PTX 8.5 (CUDA 12.5) and sm_90a");
  std::vector<std::string> uses;
  for (const PtxUse& use : needs.uses)
    uses.push_back(std::to_string(use.line) + " " + use.form + ": " + describe(use.need));
  EXPECT_THAT(uses,
              ElementsAre("9 bra: PTX ≤5.0 · CUDA ≤8.0 · sm_20+", "9 tanh.approx.f32: PTX 7.0 · CUDA 11.0 · sm_75+",
                          "12 ld.shared::cta.v2.u32: PTX 7.8 · CUDA 11.8 · sm_20+"));
  ASSERT_EQ(needs.kernels.size(), 1);
  EXPECT_EQ(summarise(needs.kernels[0].need), "Needs CUDA 11.8 (PTX 7.8) and sm_75 (Turing) or later");
  const auto& deciders = needs.kernels[0].deciders;
  ASSERT_EQ(deciders.size(), 2);
  EXPECT_TRUE(deciders[0].sets_targets && !deciders[0].sets_version);
  EXPECT_TRUE(deciders[1].sets_version && !deciders[1].sets_targets);
}

TEST(PtxVersions, AKernelNeedsWhatItCallsAndNoMore) {
  const PtxNeeds needs = ptx_needs(R"(
.func (.param .b32 r) inner() { redux.sync.add.s32 a, b, c; call inner; }
.func outer() { call.uni (x), inner, (); }
.func listed() { griddepcontrol.wait; }
.global .u64 table[1] = {listed};
.entry calls() { call outer; redux.sync.add.s32 a, b, c; }
.entry plain() { ret; }
.entry indirect() { ld.global.u64 f, [table]; call f, (), prototype; }
.entry large(.param .align 8 .b8 p[4348], .param .u64 q) { ret; })");
  ASSERT_EQ(needs.kernels.size(), 4);
  EXPECT_EQ(describe(needs.kernels[0].need), "PTX 7.0 · CUDA 11.0 · sm_80+");
  EXPECT_EQ(needs.kernels[0].deciders.at(0).count, 2);
  EXPECT_EQ(needs.kernels[0].deciders.at(0).first.line, 2);
  EXPECT_TRUE(needs.kernels[1].need.is_baseline());
  EXPECT_THAT(needs.kernels[1].deciders, IsEmpty());
  EXPECT_EQ(needs.kernels[2].need.version, 78);
  EXPECT_EQ(describe(needs.kernels[3].need), "PTX 8.1 · CUDA 12.1 · sm_70+");
}

TEST(PtxVersions, SpecificTargetsAreSetsThatIntersect) {
  EXPECT_THAT(need_of("redux.sync.max.f32 a, b, c;").targets, ElementsAre("sm_100a", "sm_100f", "sm_103a", "sm_103f"));
  EXPECT_THAT(need_of("redux.sync.max.f32 a, b, c; cvt.rs.f16x2.f32 a, b, c, d;").targets,
              ElementsAre("sm_100a", "sm_103a"));
  const PtxKernelNeed torn = ptx_needs(kernel_with("wgmma.fence.sync.aligned; add.f32x2 a, b, c;")).kernels.at(0);
  EXPECT_EQ(summarise(torn.need), "No target has all of its instructions");
  EXPECT_THAT(deciding_forms(torn), ElementsAre("wgmma.fence.sync.aligned", "add.f32x2"));
  EXPECT_EQ(describe(need_of("cvt.rn.f16x2.e4m3x2 a, b;")),
            "PTX 7.8 · CUDA 11.8 · sm_89+, on sm_89 from PTX 8.1 (CUDA 12.1)");
}

TEST(PtxVersions, WhatTheTableLacksIsUnknownAndNeverOld) {
  for (const char* body : {"teleport.b32 a;", "add.u8x4 a, b, c;", "mov.u32 %r1, %warp_colour;", ".fast 1;",
                           ".pragma \"hurry\";", "ld.volatile.local.u32 a, [b];"}) {
    const PtxKernelNeed kernel = ptx_needs(kernel_with(body)).kernels.at(0);
    EXPECT_FALSE(kernel.need.is_baseline()) << body;
    EXPECT_THAT(summarise(kernel.need), HasSubstr("unknown")) << body;
    EXPECT_THAT(describe(kernel.deciders.at(0).first.need), testing::StartsWith("unknown: ")) << body;
  }
  EXPECT_TRUE(need_of("mov.u32 %r3, %tid.x; mov.u32 %r2, %envreg31;").is_baseline());
}

TEST(PtxVersions, ReadsTextCutAnywhere) {
  const std::string whole = triton_ptx("100");
  size_t found = 0;
  for (size_t length = 0; length < whole.size(); length += 197) {
    const size_t uses = ptx_needs(whole.substr(0, length)).uses.size();
    EXPECT_GE(uses + 1, found);
    found = uses;
  }
  for (const char* text : {".version", ".target ,", "}}{", "@", "\"", "/*", ".", "..;", ".entry {", ".entry [", "::"})
    EXPECT_THAT(ptx_needs(text).kernels, testing::SizeIs(testing::Le(1))) << text;
}

TEST(PtxVersions, ReadsTritonsMatrixProducts) {
  const auto kernel_for = [](const std::string& architecture) {
    return ptx_needs(triton_ptx(architecture)).kernels.at(0);
  };
  EXPECT_EQ(summarise(kernel_for("80").need), "Needs CUDA 11.0 (PTX 7.0) and sm_80 (Ampere) or later");
  EXPECT_THAT(deciding_forms(kernel_for("80")), testing::Contains("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"));
  EXPECT_EQ(summarise(kernel_for("90").need), "Needs CUDA 12.0 (PTX 8.0) and sm_90a (Hopper) only");
  EXPECT_THAT(deciding_forms(kernel_for("90")),
              testing::Contains("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16"));
  EXPECT_THAT(summarise(kernel_for("100").need), HasSubstr("CUDA 12.7 (PTX 8.6) and sm_100a (Blackwell), or sm_100f"));
  EXPECT_THAT(deciding_forms(kernel_for("100")), testing::Each(testing::StartsWith("tcgen05.")));
  EXPECT_EQ(kernel_for("100").name, "matmul");
}

TEST(PtxVersions, TritonsKernelsAssembleAtTheVersionFound) {
  const std::optional<std::string> ptxas = find_tool("ptxas");
  if (!ptxas) GTEST_SKIP() << "ptxas is not installed";
  if (run_tool({{*ptxas, "--help"}}).out.find("sm_100a") == std::string::npos)
    GTEST_SKIP() << "this ptxas lacks sm_100a";
  const Scratch scratch;
  for (const char* architecture : {"80", "90", "100"}) {
    std::string ptx = triton_ptx(architecture);
    const PtxNeed need = ptx_needs(ptx).kernels.at(0).need;
    ptx = std::regex_replace(ptx.substr(0, ptx.find("\t.file")), std::regex("\\.loc\t.*"), "");
    ptx.replace(ptx.find(".version ") + 9, 3, format_ptx_version(need.version));
    const ToolOutput output =
        run_tool({{*ptxas, "-arch=" + need.targets.at(0), scratch.write("k.ptx", ptx)}, scratch.folder()});
    EXPECT_EQ(output.status, 0) << output.err;
  }
}

}  // namespace
}  // namespace wg::capture
