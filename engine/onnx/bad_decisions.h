// Why a shape that a model's values decide may be one that is refused.
#pragma once

#include "engine/onnx/import.h"

namespace wg {

// A sentence that names the node whose NaN or Inf reaches one of the decisions, or nothing. `is_narrow` says that the
// device's rounding has changed a decision, and so makes a number past fp16's range count too.
std::string describe_bad_decision(const Model& model, bool is_narrow);

}  // namespace wg
