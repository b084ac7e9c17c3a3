// A shape for each of a model's inputs, and a value for those that the user gives.
#pragma once

#include "engine/onnx/source.h"

namespace wg {

// Adds the folder's files to those named one by one. An input with a default then loses the default if it is given,
// and otherwise stops being an input.
void settle_inputs(Source& source, ImportOptions& options);

// Adds the graph's inputs, and the tensors of those that the user gave. They must have been settled.
void bind_inputs(const std::vector<SourceInput>& inputs, const ImportOptions& options, Model& model);

}  // namespace wg
