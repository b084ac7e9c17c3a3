// Cuts a faulty model down to few nodes and small inputs that keep its first fault, as a case in ONNX's test layout.
#pragma once

#include "capture/sources/model/record.h"

namespace wg::capture {

struct Shrunk {
  FirstFault fault;
  std::vector<std::string> nodes;
  std::vector<std::pair<std::string, Tensor>> tensors;  // its inputs and weights
  int64_t model_node_count = 0;
  int64_t trials = 0;
  std::string device;
  PlanOptions plan;  // with the globs that still match
};

// Writes model.onnx and test_data_set_0 into the folder, with the reference's outputs. Gives nothing, and writes
// nothing, if the model has no fault. The options' capture is not used.
std::optional<Shrunk> shrink_model(const RecordOptions& options, const std::string& folder, const Progress& progress);

}  // namespace wg::capture
