// --from and --to: a part of a model's graph.
#pragma once

#include <set>

#include "engine/onnx/source.h"

namespace wg {

// A name is a node's, or else a tensor's. The part ends with the outputs of the nodes in `to`, and starts with the
// inputs of those in `from`. Where --input gives one of those, it becomes an input of the model; the others are
// returned, to be computed. The model must be flat.
std::set<std::string> cut_model(Source& source, const ImportOptions& options);

// Those of the outputs that a run with these options gives.
std::vector<std::string> output_names(const std::string& model_path, const ImportOptions& options);

}  // namespace wg
