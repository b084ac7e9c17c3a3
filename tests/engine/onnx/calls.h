// Runs single operators through the importer and a device.
#pragma once

#include <gtest/gtest.h>

#include "resources/samples/model_writer.h"

namespace wg {

struct OperatorCall {
  std::string op;  // with its domain in front, if that is not ONNX's own
  std::vector<std::optional<Tensor>> inputs;
  std::map<std::string, Attribute> attributes;
  size_t first_constant = SIZE_MAX;  // the inputs from here on are initializers, and the others are given
};

// The first output of each call, from one model.
std::vector<Tensor> run_calls(const std::vector<OperatorCall>& calls, const std::string& device, int64_t opset = 24);

// Instantiated for the reference and each API; a test skips, with the reason, where that API has no device.
class OperatorCalls : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;
};

}  // namespace wg
