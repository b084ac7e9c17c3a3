// `record --memory` on CUDA, and out-of-memory errors with and without it.
#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

constexpr int64_t kOneMiB = 1 << 20;
constexpr const char* kMemoryOfRun = "memory run.wgcap";

TEST_P(CudaPrograms, AllocationsHaveTheirScopesAndStacks) {
  if (!record("leaking_steps", "--memory")) return;
  EXPECT_THAT(rows("SELECT level, size, end_ns IS NULL, s.name, library, count(DISTINCT buffer_id) FROM allocations "
                   "JOIN scopes s ON s.id = scope_id GROUP BY 1, 2, 3, 4, 5"),
              ElementsAre("driver|1048576|1|step|cuda_scenarios|8", "driver|4194304|0|step|cuda_scenarios|8"));
  const nlohmann::json report = json(kMemoryOfRun, 0);
  EXPECT_EQ(report["peak"]["bytes"], 12 * kOneMiB + number("SELECT size FROM allocations WHERE id = 1"));
  ASSERT_EQ(report["growth"]["lines"].size(), 1U);
  EXPECT_THAT(report["growth"]["lines"][0]["function"].get<std::string>(), HasSubstr("keep_for_ever"));
  EXPECT_EQ(report["growth"]["lines"][0]["bytes_per_iteration"], kOneMiB);
}

TEST_P(CudaPrograms, APartHasWhatWasAllocatedBeforeIt) {
  if (!record("leaking_steps", "--memory --iterations 4:5")) return;
  EXPECT_THAT(rows("SELECT size, count(*) FROM allocations WHERE id > 1 GROUP BY 1"),
              ElementsAre("1048576|5", "4194304|2"));
}

TEST_P(CudaPrograms, AnOutOfMemoryErrorIsSeenWithoutAnyFlag) {
  if (!record("fatal_request", "", 1)) return;
  EXPECT_EQ(number("SELECT count(*) FROM allocations"), 0);
  const nlohmann::json fault = check(1)["faults"][0];
  EXPECT_EQ(fault["kind"], "out_of_memory");
  EXPECT_EQ(fault["requested_bytes"], int64_t{1} << 50);
  EXPECT_THAT(fault["function"].get<std::string>(), HasSubstr("ask_for_too_much"));
}

TEST_P(CudaPrograms, AnOutOfMemoryErrorThatIsHandledIsAWarning) {
  if (!record("handled_request", "--memory")) return;
  EXPECT_EQ(json(kMemoryOfRun, 0)["out_of_memory"][0]["fatal"], false);
}

TEST_F(CudaStandIns, PyTorchsPoolIsFollowedInsideMappedMemory) {
  set_variable("GUEST_LIBRARY", WG_FAKE_CUDA_HOME "/guest/libtorch_cpu.so");
  set_variable("POOL_LIBRARY", WG_FAKE_CUDA_HOME "/guest/libc10_cuda.so");
  // PyTorch's own profiler still gets every report.
  EXPECT_EQ(run_recorded("pooled_blocks", "--memory").out, "4\n");
  EXPECT_THAT(
      rows("SELECT level, size, pooled, end_ns IS NULL, buffer_id FROM allocations WHERE id > 1"),
      ElementsAre("driver|2097152|1|0|2", "driver|2097152|1|1|2", "framework|3145728|0|0|2", "framework|512|0|1|2"));
  const nlohmann::json report = json(kMemoryOfRun, 0);
  EXPECT_EQ(report["peak"]["bytes"], 3 * kOneMiB + 512);
  EXPECT_EQ(report["peak"]["largest_gap_bytes"], kOneMiB - 512);
  EXPECT_EQ(report["out_of_memory"][0]["fragmented_bytes"], 2 * kOneMiB - 512);
  EXPECT_EQ(report["out_of_memory"][0]["live"]["bytes"], 512);
}

TEST_F(CudaStandIns, WhatAPoolTookForAGraphIsNoFragmentation) {
  set_variable("GUEST_LIBRARY", WG_FAKE_CUDA_HOME "/guest/libtorch_cpu.so");
  set_variable("POOL_LIBRARY", WG_FAKE_CUDA_HOME "/guest/libc10_cuda.so");
  ASSERT_EQ(run_recorded("pool_beside_graph", "").status, 0);
  EXPECT_EQ(json(kMemoryOfRun, 0)["out_of_memory"][0]["fragmented_bytes"], kOneMiB);
}

}  // namespace
}  // namespace wg
