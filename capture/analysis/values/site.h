// Where and when in the user's program a pass ran, as faults, origins and diffs name it.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

class IterationNumbers;

// Each part is empty where it is unknown.
struct PassSite {
  std::string scope;   // "model.layers.3.mlp › aten::sqrt"
  std::string source;  // "model.py:41". In a backward pass, the forward line.
  std::optional<int64_t> iteration;
  bool is_backward = false;
  size_t depth = 0;  // How many scopes lie around it.
};

// "model.layers.3.mlp › aten::sqrt, model.py:41, iteration 7".
std::string describe(const PassSite& site);

bool is_backward(const Scope& scope);

// Of what is no pass, and so is in no iteration.
PassSite site_of(const Reader& reader, Id scope, Id stack);

// For one thread.
class PassSites {
 public:
  explicit PassSites(const Reader& reader) : reader_(reader) {}

  // A node tells the place within a fused group.
  PassSite of(Id pass, Id node = 0);
  std::optional<int64_t> iteration_of(const Pass& pass);

 private:
  const Reader& reader_;
  std::shared_ptr<const IterationNumbers> iterations_;  // Found when first needed.
};

}  // namespace wg::capture
