// A fixture that records a model on each API present.
#pragma once

#include <gmock/gmock.h>

#include "capture/sources/model/record.h"
#include "capture/store/reader.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {

class OnEachApi : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    setenv("WARPGLASS_VALIDATE", "1", 0);
    for (const auto& [api, reason] : list_devices().unavailable) {
      if (api == GetParam()) GTEST_SKIP() << "needs a " << api << " device: " << reason;
    }
  }

  std::vector<Fault> record_faults(Severity least = Severity::Fault) const {
    record_model(options);
    std::vector<Fault> faults = Reader(options.capture_path).faults();
    std::erase_if(faults, [&](const Fault& fault) { return fault.severity < least; });
    return faults;
  }

  std::string node_name(const Fault& fault) const { return Reader(options.capture_path).node(fault.node).name; }

  TempDir dir;
  RecordOptions options{.model_path = WG_SAMPLES "/cnn.onnx",
                        .capture_path = dir / "a.wgcap",
                        .force = true,
                        .device = GetParam(),
                        .runs = 2};
};

inline std::string api_name(const testing::TestParamInfo<const char*>& info) { return info.param; }

}  // namespace wg::capture
