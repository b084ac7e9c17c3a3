// The kernels of tests/fixtures, as nvcc compiles them.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "capture/analysis/kernels/ptx_locations.h"
#include "engine/base/scan.h"
#include "engine/cubin/cubin.h"
#include "engine/emulator/checks/non_finite.h"
#include "tests/engine/ptx_emulation/bench.h"

namespace wg::emulator {
namespace {

using testing::IsEmpty;
using Marks = std::set<std::pair<std::string, uint32_t>>;  // Kinds and lines.

Bench bench_for(const std::string& kernel) {
  Bench bench(kernel, 4, 64);
  std::vector<float> inputs(256);
  std::iota(inputs.begin(), inputs.end(), 0);
  bench.pass_buffer(inputs);
  bench.pass_buffer(std::vector<float>(256));
  return bench;
}

std::map<std::string, Marks> marked_faults() {
  std::map<std::string, Marks> kernels;
  const std::string source = read_file(WG_FIXTURES "/kernel_faults.cu");
  std::string kernel;
  uint32_t number = 0;
  for (std::string_view rest = source; !rest.empty();) {
    const std::string_view line = scan::next_line(rest);
    ++number;
    if (line.starts_with("KERNEL ")) kernels[kernel = line.substr(7, line.find('(') - 7)];
    if (scan::contains(line, "// FAULT ")) kernels[kernel].emplace(scan::after(line, "// FAULT "), number);
  }
  return kernels;
}

Marks found_faults(const PtxModule& module, const std::string& kernel) {
  constexpr const char* kKinds[] = {"race", "divergent_barrier", "out_of_bounds", "uninitialised", "unknown"};
  Launch launch = bench_for(kernel).launch;
  const Program program = lower_ptx(module, launch);
  const Checks checks(program);
  NonFiniteWatch watch(program);
  std::vector<Observer*> observers = checks.observers();
  observers.push_back(&watch);
  Workgroup workgroup(program, launch, observers);
  for (uint32_t block = 0; block < 4; ++block) workgroup.run({block, 0, 0});
  Marks marks;
  for (const Finding& finding : checks.findings())
    marks.emplace(kKinds[static_cast<int>(finding.kind)], program.place_of(finding.pc).line);
  for (uint64_t offset = 0; offset < 1024; offset += 2) {
    const uint32_t index = watch.origin_at(launch.bindings[1].address + offset);
    if (index == kNone || watch.origins()[index].how != NonFiniteOrigin::How::Computed) continue;
    marks.emplace(std::isnan(watch.origins()[index].value) ? "nan" : "inf",
                  program.place_of(watch.origins()[index].pc).line);
  }
  return marks;
}

TEST(CompiledKernels, EachFaultIsFoundAtItsLine) {
  for (const std::string build : {"faults.ptx", "unoptimised.ptx"}) {
    const std::string ptx = read_file(WG_COMPILED "/" + build);
    const PtxModule module = read_ptx(ptx);
    for (const auto& [kernel, marks] : marked_faults())
      EXPECT_EQ(found_faults(module, kernel), marks) << kernel << " of " << build;
  }
}

TEST(CompiledKernels, ACubinsOwnPtxGetsItsLinesBack) {
  const std::string cubin = read_file(WG_COMPILED "/faults.cubin");
  const std::string ptx = cubin_ptx(cubin);
  for (const auto& [kernel, marks] : marked_faults()) {
    PtxModule module = read_ptx(ptx);
    capture::restore_locations(module, ptx, cubin, kernel);
    EXPECT_EQ(found_faults(module, kernel), marks) << kernel;
  }
}

double sum_of(int first, int end, const std::function<double(int)>& term) {
  double sum = 0;
  for (int i = first; i < end; ++i) sum += term(i);
  return sum;
}

double sum_over_warp(int i, const std::function<double(int)>& term) {
  return sum_of(i / 32 * 32, i / 32 * 32 + 32, term);
}

TEST(CompiledKernels, SoundOnesGiveTheirResultsAndNoFinding) {
  const auto tile = [](int row, int column) { return (column + row) % 4; };
  const std::map<std::string, std::function<double(int)>> expected{
      {"function_table", [](int i) { return i % 2 == 0 ? 2 * i : -i; }},
      {"local_array", [](int i) { return i % 8 * i; }},
      {"library_functions",
       [](int i) {
         return std::sin(i * 1e9) + std::pow(i, 0.3) + std::erf(i / 100.0) +
                std::tan(double{static_cast<float>(i * 1e6)}) / 1e3;
       }},
      {"warp_scan", [](int i) { return sum_of(i / 32 * 32, i + 1, [](int j) { return j; }); }},
      {"divergent_votes",
       [](int i) { return sum_over_warp(i, [&](int j) { return j % 3 != i % 3 ? 0 : (i % 3 == 0 ? j : j % 2); }); }},
      {"histogram", [](int i) { return sum_of(0, 256, [&](int j) { return j % 7 == i; }); }},
      {"spin_lock", [](int i) { return i == 0 ? 255 * 128 : 0; }},
      {"last_block_sums", [](int i) { return i == 0 ? 384 : (i >= 2 && i < 6 ? 64 * (i - 2) : 0); }},
      {"asynchronous_copy", [](int i) { return i ^ 63; }},
      {"matrix_fragments",
       [&](int i) { return sum_of(0, 16, [&](int k) { return tile(i / 16, k) * tile(k, i % 16); }); }},
      {"tiles_of_eight", [](int i) { return i ^ 7; }},
      {"tile_of_two_warps", [](int i) { return i / 64 * 64 + 40; }},
      {"printing", [](int i) { return i; }}};
  const std::string ptx = read_file(WG_COMPILED "/features.ptx");
  for (const auto& [kernel, value] : expected) {
    Bench bench = bench_for(kernel);
    bench.run(ptx);
    EXPECT_EQ(bench.ending.kind, Ending::Kind::Finished) << kernel;
    EXPECT_THAT(bench.findings, IsEmpty()) << kernel;
    const std::vector<float> results = bench.buffer<float>(1);
    for (int i = 0; i < 256; ++i) ASSERT_NEAR(results[i], value(i), 1e-5) << kernel << " " << i;
  }
}

}  // namespace
}  // namespace wg::emulator
