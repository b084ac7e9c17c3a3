// Applies the fault rules while a program is recorded, to tell when it has a fault that is worth stopping for.
#pragma once

#include "capture/analysis/values/fault_rules.h"
#include "capture/store/writer.h"

namespace wg::capture {

class FaultWatch {
 public:
  explicit FaultWatch(Writer& writer) : writer_(writer) {}

  // In the order in which they are written.
  void examine(const PassFacts& pass, Id scope, Id stack);
  void follow(const Transfer& transfer);

  // Whether a NaN or an infinity has reached the host, or has lasted until the program came back to where it was made.
  // Padding and a loss scaler's skipped step do neither.
  bool has_fault() const { return has_fault_; }

 private:
  PassRole role_at(Id kernel, Id scope, Id stack);

  Writer& writer_;
  FaultRules rules_;
  std::map<std::tuple<Id, Id, Id>, PassRole> roles_;
  int64_t xla_trials_left_ = 0;
  bool has_fault_ = false;
};

}  // namespace wg::capture
