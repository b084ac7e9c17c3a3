// Runs a scenario alone and under the real `warpglass record`, and reads the capture as its users would.
// WARPGLASS_TEST_PROGRAM and WARPGLASS_TEST_SCENARIOS give the two programs' paths, where they have been moved.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json_fwd.hpp>

#include "tests/capture/recorders/vulkan/kit/values.h"
#include "tests/support/temp_dir.h"

namespace wg {

using kit::filled;
using kit::kBlock;
using kit::ramp;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Floats = std::vector<float>;
using Rows = std::vector<std::string>;

// Shell text that starts each program.
std::string warpglass_command();
std::string scenario_command(const std::string& scenario);

class RecordingTest : public testing::Test {
 protected:
  struct Outcome {
    int status = 0;
    std::string out;
    std::string err;
  };

  // `prefix` is shell text that goes before the program, such as a variable's setting.
  Outcome run_alone(const std::string& scenario, const std::string& prefix = "") const;
  Outcome run_recorded(const std::string& scenario, const std::string& flags, const std::string& prefix = "") const;
  Outcome warpglass(const std::string& arguments, const std::string& prefix = "") const;

  // Expects the program to print and end as it does alone, with validation silent. Returns whether there is a capture
  // to look at: if not, the test has failed, or been skipped for what the device lacks.
  [[nodiscard]] bool record(const std::string& scenario, const std::string& flags, int status = 0);
  // Records times alone and then every buffer, and expects both captures to be whole and to hold the same passes.
  [[nodiscard]] bool record(const std::string& scenario);
  void skip(const std::string& reason) const { GTEST_SKIP() << reason; }

  // Each with its columns joined by "|".
  Rows rows(const std::string& sql) const;
  int64_t number(const std::string& sql) const { return std::stoll(rows(sql).at(0)); }
  // "add 4x1x1", in the order of their ids.
  Rows passes() const;
  // "place|role|buffer|offset|size", in the order of their slots.
  Rows bindings(int pass) const;
  Floats before(int pass, int slot) const { return values(pass, slot, "--before"); }
  Floats after(int pass, int slot) const { return values(pass, slot, ""); }
  Floats values(int pass, int slot, const std::string& flags) const;
  nlohmann::json json(const std::string& arguments, int status) const;
  // Passes of `bump` on slot 0, in order, the first of which finds ramp(start).
  void expect_bumps(const Floats& addends, float start = 0) const;

  static constexpr const char* kCapture = "run.wgcap";
  TempDir dir;

 private:
  Outcome shell(const std::string& prefix, const std::string& command) const;
};

}  // namespace wg
