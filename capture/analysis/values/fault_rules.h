// Decides which of the NaNs and infinities around recorded passes are faults, and whose.
#pragma once

#include <set>

#include "capture/analysis/values/provenance.h"

namespace wg::capture {

struct PassVerdict {
  // A slot of which the facts do not say whether it is sound.
  struct Doubt {
    const SlotFacts* slot = nullptr;  // Among the pass's facts.
    std::string reason;               // A clause.
  };
  std::vector<Fault> faults;  // With the warnings and the notes.
  std::vector<Doubt> doubts;

  bool has_fault() const { return std::ranges::count(faults, Severity::Fault, &Fault::severity) > 0; }
};

// What the rules carry from one pass to the next.
struct RuleMemory {
  ProvenanceMap origins;
  bool has_found_fault = false;
  // By kernel, slot and kind: a loop gets each warning once.
  std::set<std::tuple<Id, int64_t, Special>> warned;
};

class FaultRules {
 public:
  static constexpr int64_t kMostListed = 1000;  // Of each severity.

  // Passes come in order. Those that hold no special element can be left out.
  PassVerdict examine(const PassFacts& pass);
  // How many were left out of the verdicts, past kMostListed.
  int64_t unlisted(Severity severity) const;

 private:
  RuleMemory memory_;
  std::map<Severity, int64_t> counts_;
};

}  // namespace wg::capture
