// What one pass does with the NaNs and infinities that memory holds: it hands them on, drops them or overwrites them.
#pragma once

#include "capture/analysis/values/fault_rules.h"
#include "capture/analysis/values/pass_flow.h"

namespace wg::capture {

// The methods are called in the order in which they stand here.
class Fates {
 public:
  Fates(const PassFacts& pass, const PassRole& role, const PassFlow& flow, RuleMemory& memory);

  void forget_overwritten();

  // The inputs that best explain an output of that kind: those of the same kind, or else infinities.
  Holdings causes_of(Special output) const;
  // The inputs of that kind which may be masks, and may be overflows.
  Holdings masks_of(Special output) const;
  std::shared_ptr<Holding> hand_on(const Holdings& causes, Holding holding);
  // The pass leaves them out, and makes others.
  void drop_beside_new(Holding& holding);
  // Such as the log of sums beside attention's result, which is padded and may never be read.
  bool is_side_output(const SlotFacts& slot) const;

  // For those that were not handed on.
  void settle_inputs();

 private:
  struct Input {
    const SlotFacts* slot = nullptr;
    std::shared_ptr<Holding> holding;
    bool is_intended = false;
    DType dtype = DType::F32;  // Of the floats, whichever type the slot has.
    int64_t count = 0;
    bool is_handed_on = false;
  };

  void forget_in(const SlotFacts& slot);
  void fill_unmeasured(Special kind);
  void carry_bits(const Input& input);
  bool writes_floats_without(Special kind) const;
  bool writes_only_numbers() const;
  bool follows_same_faults(const Holding& holding) const;

  const PassFacts& pass_;
  const PassRole& role_;
  const PassFlow& flow_;
  RuleMemory& memory_;
  std::vector<Input> inputs_;
  Holdings read_beside_;  // The pass reads their tensors, but not the part where they lie.
};

}  // namespace wg::capture
