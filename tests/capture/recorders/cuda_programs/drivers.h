// The fixtures of the tests that record the programs of scenarios/.
#pragma once

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {

class CudaRecordingTest : public RecordingTest {
 protected:
  // For the programs that this test starts.
  void set_variable(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    replaced_.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }

  void use_stand_ins() {
    set_variable("CUDA_HOME", WG_FAKE_CUDA_HOME);
    set_variable("LD_LIBRARY_PATH", WG_FAKE_CUDA_HOME "/lib");
  }

  void TearDown() override {
    for (const auto& [name, value] : replaced_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  nlohmann::json check(int status) const { return json(std::string("check ") + kCapture, status); }

 private:
  std::map<std::string, std::optional<std::string>> replaced_;
};

// What only the stand-ins can be made to do.
class CudaStandIns : public CudaRecordingTest {
 protected:
  void SetUp() override { use_stand_ins(); }
};

// Each of these runs on the stand-ins and on the real driver, which keeps the stand-ins true.
class CudaPrograms : public CudaRecordingTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "stand_in") use_stand_ins();
  }
};

}  // namespace wg
