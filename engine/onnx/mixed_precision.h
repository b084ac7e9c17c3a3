// Writes a copy of a model in which some nodes are fp16. Its inputs, outputs, names and metadata stay as they are.
#pragma once

#include <set>
#include <string>

namespace wg {

bool has_fp16_form(const std::string& op);

// A node goes by the name of any of its outputs. Only those of the model's own graph count.
struct MixedPrecision {
  std::set<std::string> fp16_nodes;
  std::set<std::string> f32_tensors;
};

// Weights go into the file, or past 1 GiB into one beside it, with ".data" added to its name.
void write_mixed_precision(const std::string& model_path, const MixedPrecision& choice, const std::string& path);

}  // namespace wg
