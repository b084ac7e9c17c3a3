// Tells the training steps that a loss scaler skips after an overflow in their backward pass.
#pragma once

#include <memory>
#include <vector>

#include "capture/analysis/values/pass_role.h"

namespace wg::capture {

struct Lineage;

// A scaler halves its scale after each. After this many in a row, the scale is not the cause.
inline constexpr int64_t kMostSkippedSteps = 32;

// A training step in whose backward pass something overflowed, and which a loss scaler then checked.
struct SkippedStep {
  enum class Outcome { Open, Excused, Blamed };
  Id check = 0;  // The scaler's pass.
  bool has_fp16_overflow = false;
  Outcome outcome = Outcome::Open;
};

// PyTorch's scaler is known by its kernel. Any other is known by what the program does: it looks for the overflow, runs
// the next forward pass without it, and comes to a backward pass that has none.
class SkippedSteps {
 public:
  // For a fault of a backward pass.
  void add(const std::shared_ptr<Lineage>& lineage);
  void check_gradients(Id pass);
  // A pass computes with the lineage's values.
  void note_use(const std::shared_ptr<Lineage>& lineage, const PassRole& role);

  // Takes each pass in order while wants_every_pass(), and may take the others too.
  void follow(const PassRole& role);
  bool wants_every_pass() const;

  // Whether a scaler may yet excuse it.
  bool may_excuse(const Lineage& lineage) const;
  void forget_expired();
  void finish();

 private:
  // One that no kernel of PyTorch's scaler has checked.
  struct Inferred {
    std::shared_ptr<SkippedStep> step;
    bool is_tested = false;    // By a kernel. If not, the host only read a number that follows from the overflow.
    int64_t later_passes = 0;  // From its backward pass to the next forward pass.
    int64_t steps_since = 0;
  };

  void end_step();
  void infer_step();
  void close_checked(SkippedStep::Outcome outcome);

  std::vector<std::weak_ptr<Lineage>> since_check_;  // Those of the backward pass since PyTorch's scaler last looked.
  std::vector<std::shared_ptr<SkippedStep>> checked_;
  Id last_check_ = 0;

  std::vector<std::weak_ptr<Lineage>> of_this_step_;
  std::vector<Inferred> inferred_;
  bool has_had_backward_ = false;
  int64_t later_passes_ = 0;
  int64_t skipped_lineages_ = 0;
};

}  // namespace wg::capture
