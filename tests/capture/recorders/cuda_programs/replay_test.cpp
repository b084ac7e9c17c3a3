// `warpglass replay` on the passes of recorded CUDA programs.
#include <fmt/core.h>

#include "engine/base/text.h"
#include "engine/tensor/npy.h"
#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

// host_kernels.cpp has its twin, for the stand-in driver.
constexpr const char* kEdit = R"(#include <cstdio>
extern "C" __global__ void bump_twice(float* data, float addend) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at == 3) printf("found %g\n", data[at]);
  data[at] += 2 * addend;
})";

class CudaReplay : public CudaPrograms {
 protected:
  Outcome run_replay(const std::string& flags) const {
    return warpglass(fmt::format("replay {} --json {}", kCapture, flags),
                     "FAKE_CUDA_KERNELS=" + shell_quoted(WG_FAKE_CUDA_HOME "/libhost_kernels.so"));
  }

  nlohmann::json replay(const std::string& flags, int status = 0) const {
    const Outcome outcome = run_replay(flags);
    EXPECT_EQ(outcome.status, status) << outcome.err << outcome.out;
    return nlohmann::json::parse(outcome.out);
  }

  void expect_identical(const std::string& scenario) {
    if (!record(scenario, "--buffers all")) return;
    for (const std::string& pass : rows("SELECT id FROM passes")) {
      const nlohmann::json answer = replay("--pass " + pass);
      ASSERT_THAT(answer["original"]["outputs"], Not(IsEmpty())) << scenario;
      for (const auto& output : answer["original"]["outputs"]) EXPECT_EQ(output["identical"], true) << scenario << pass;
      EXPECT_THAT(answer["warnings"], IsEmpty()) << scenario;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(On, CudaReplay, testing::Values("stand_in", "gpu"),
                         [](const auto& each) { return each.param; });

TEST_P(CudaReplay, LaunchesOfEveryKindGiveTheCapturedBytes) {
  for (const char* scenario : {"attributes", "library", "variants", "pointers", "table", "chases", "graph"})
    expect_identical(scenario);
}

TEST_P(CudaReplay, AnEditPrintsAndIsADifferenceUntilItIsJudged) {
  if (!record("bumps", "--code --buffers all")) return;
  write_file(dir / "edit.cu", as_bytes(kEdit));
  ASSERT_EQ(warpglass("code edit.cu -o edit.ptx").status, 0);
  const nlohmann::json answer = replay("--pass 2 --source edit.ptx");
  EXPECT_EQ(answer["edited"]["printed"], "found 4\n");
  EXPECT_THAT(answer["faults"], IsEmpty());
  EXPECT_EQ(answer["differences"][0]["count"], 64);

  // The pass finds 1, 2, ... and adds 2.
  std::vector<double> expected(64);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<double>(i + 5);
  write_npy(dir / "y.npy", tensor_from_reals(DType::F64, {8, 8}, expected));
  EXPECT_EQ(replay("--pass 2 --source edit.ptx --expect y.npy")["expected"][0]["met"], true);
  EXPECT_EQ(replay("--pass 2 --expect 0=y.npy", 1)["faults"][0]["index"], nlohmann::json({0, 0}));
}

TEST_P(CudaReplay, TheKeptSourceAndPtxCanBeEdited) {
  if (!record("chases", "--code --buffers all")) return;
  for (const std::string name : {"kernel.cu", "kernel.ptx"}) {
    ASSERT_EQ(warpglass("code run.wgcap --pass 2 -o " + name).status, 0);
    const nlohmann::json edited = replay("--pass 2 --source " + name)["edited"];
    EXPECT_EQ(edited["outputs"][0]["identical"], true) << name;
    EXPECT_EQ(edited["workgroup"][0], 32) << name;
  }
  EXPECT_THAT(run_replay("--pass 3 --source kernel.ptx").err, HasSubstr("must keep the original's 2"));
  EXPECT_THAT(warpglass("code run.wgcap --pass 3 -o bump.cu").err, HasSubstr("does not hold its source"));
}

class CudaReplayOnStandIns : public CudaReplay {};
INSTANTIATE_TEST_SUITE_P(On, CudaReplayOnStandIns, testing::Values("stand_in"));

TEST_P(CudaReplayOnStandIns, MovesMemoryWhoseAddressesAreTaken) {
  if (!record("pointers", "--code --buffers all")) return;
  set_variable("FAKE_CUDA_ADDRESSES_TAKEN", "1");
  for (const char* pass : {"1", "2"}) {
    const nlohmann::json answer = replay(fmt::format("--pass {}", pass));
    EXPECT_EQ(answer["original"]["outputs"][0]["identical"], true);
    EXPECT_THAT(answer["notices"].dump(), HasSubstr("addresses are taken"));
  }
}

}  // namespace
}  // namespace wg
