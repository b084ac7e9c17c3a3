// Why a pass wrote a NaN or an infinity, as far as its own facts tell.
#pragma once

#include "capture/analysis/values/pass_flow.h"

namespace wg::capture {

enum class Explanation {
  EarlierFault,
  UnexplainedInput,
  Mask,
  Sentinel,  // It does no arithmetic, and stores +Inf as a constant.
  MaskOrOverflow,
  Itself,
};

// Inf - Inf is NaN, but no NaN becomes an infinity.
inline bool can_cause(Special input, Special output) { return output == Special::Nan || input != Special::Nan; }
bool has_cause(const std::vector<SlotRuns>& inputs, Special output);

double share_of_slot(const SlotRuns& runs);

// Whether finite values come close to the largest of their type, as the neighbours of an overflow do.
bool reaches_limit(const SlotFacts& slot);

class Explainer {
 public:
  Explainer(const PassFacts& pass, const PassRole& role, const PassFlow& flow, const ProvenanceMap& origins)
      : pass_(pass), role_(role), flow_(flow), origins_(origins) {}

  Explanation explain(const SlotRuns& written) const;
  // Whether the pass does no arithmetic on what it stores there.
  bool only_moves(const SlotFacts& slot) const;
  // How many more an elementwise pass writes than its inputs' NaNs and infinities can explain. Nothing for another.
  std::optional<int64_t> count_excess(const SlotRuns& written) const;
  // The same for two passes whose inputs hold NaNs and infinities in the same places.
  uint64_t key_of_inputs(const SlotRuns& written) const;
  // Sentences on what the pass itself made.
  std::string describe(const SlotRuns& written) const;

 private:
  Explanation explain_negative_infinity(const SlotRuns& written) const;
  Explanation explain_beside_masks(const SlotRuns& written) const;
  Explanation explain_computed_negative_infinity(const SlotRuns& written) const;

  const PassFacts& pass_;
  const PassRole& role_;
  const PassFlow& flow_;
  const ProvenanceMap& origins_;
};

}  // namespace wg::capture
