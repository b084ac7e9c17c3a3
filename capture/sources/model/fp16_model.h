// Makes an fp32 model fp16 but for the nodes that need fp32, on the evidence of one set of inputs.
#pragma once

#include "engine/check/fp16_search.h"
#include "engine/onnx/import.h"

namespace wg::capture {

struct Fp16Options {
  std::string model_path;
  std::string output_path;
  bool force = false;
  ImportOptions import;
  double tolerance = 1e-2;
  std::vector<std::string> keep_fp32;  // globs of nodes
};

struct KeptNode {
  std::string name;
  std::string op;
  std::string reason;  // "range", "headroom", "position", "accuracy", "asked", "operator" or "nested"
};

struct Fp16Model {
  std::vector<KeptNode> kept;  // the nodes on floats that stay fp32
  int64_t fp16_count = 0;
  int64_t trials = 0;
  double error = 0;  // the written file's largest relative L2 error in an output, with each tensor rounded to its type
  std::vector<std::string> notices;
};

Fp16Model write_fp16_model(const Fp16Options& options, const Progress& progress);

}  // namespace wg::capture
