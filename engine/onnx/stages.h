// Works out, while a model is lowered, the values that decide its shapes and branches. Each stage runs only what no
// earlier stage has.
#pragma once

#include <set>

#include "engine/onnx/import.h"

namespace wg {

class Stages {
 public:
  Stages(Model& model, const ImportOptions& options) : model_(model), options_(options) {}

  void notice_once(std::string notice);
  // Whether the value depends on an input.
  bool varies(ValueId id) { return facts_of(id).varies; }
  // Adds to the number of nodes that have yet to read the value. A stage keeps the values that have some.
  void expect_reads(ValueId id, int64_t count) { facts_of(id).reads += count; }

  // Messages say what it decides. It takes no seeded input, unless a matmul or a convolution lies on the way.
  Tensor known_tensor(ValueId id, std::string_view decides = "a shape");
  // For an operator that runs on the host.
  std::vector<Tensor> decide(const std::vector<ValueId>& operands, const Decide& rule);
  // A new input that holds the value and takes its name.
  ValueId cut_at(ValueId id);

 private:
  struct Facts {
    bool varies = false;
    bool is_rounded = false;  // it comes from float arithmetic on an input, which devices round differently
    int64_t reads = 0;        // to come, by nodes and by values that no stage has computed
  };

  Facts& facts_of(ValueId id);
  // The values that have to be computed for the wanted ones. Seeds the inputs that they lack.
  std::set<ValueId> prepare(const std::vector<ValueId>& wanted, std::string_view decides, bool takes_seeds);
  std::vector<Tensor> compute(const std::vector<ValueId>& wanted, const std::set<ValueId>& steps);
  std::vector<Tensor> run_on_device(const std::vector<ValueId>& wanted, const std::set<ValueId>& steps) const;
  std::vector<Tensor> settle(const std::vector<ValueId>& operands, const Decide& rule, std::string_view decides,
                             bool takes_seeds);

  Model& model_;
  const ImportOptions& options_;
  std::vector<Facts> facts_;
  TensorMap known_;
  std::set<ValueId> seeded_;
};

}  // namespace wg
