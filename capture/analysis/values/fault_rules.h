// Goes through a recording's passes in order, and finds where each NaN and infinity is made and where it goes.
#pragma once

#include <deque>

#include "capture/analysis/values/fault_log.h"
#include "capture/analysis/values/provenance.h"

namespace wg::capture {

// What can be said of a pass before anything later is known.
struct PassVerdict {
  bool makes_fault = false;  // It is one, if it reaches anything.
  bool has_doubt = false;
  bool wants_bytes = false;  // Its kernel's first of either. They tell a mask from an overflow, and serve for replay.

  bool has_fault() const { return makes_fault; }
};

// What the rules carry from one pass to the next.
struct RuleMemory {
  FaultLog log;
  ProvenanceMap origins;
  Lineages lineages;
  // The whole of each tensor that may be padded with NaN.
  RangeMap<std::weak_ptr<Holding>> padded;
  RangeMap<bool> from_host;
  bool sees_all_writes = false;  // From the program's start.
  bool sees_copies = false;
  bool sees_host_reads = false;
  bool sees_all_copies = false;  // Nothing but the host moves values unseen.
  bool has_warned_of_limit = false;
  std::set<Id> kept_kernels;  // Those that have wanted their bytes.
};

class FaultRules {
 public:
  // It is given each lineage once nothing more can become of it, with what the rules know by then.
  using Judge = std::function<void(const Lineage&, RuleMemory&)>;

  explicit FaultRules(
      Judge judge = [](const Lineage&, RuleMemory&) {}, bool sees_all_writes = false, bool sees_all_copies = false);
  FaultRules(const FaultRules&) = delete;
  FaultRules& operator=(const FaultRules&) = delete;

  // Passes and transfers come in order. A pass can be left out if it holds no special element, has no binding that
  // matters(), and is no loss scaler's check. Its role may still be wanted by lineages().steps().
  PassVerdict examine(const PassFacts& pass, const PassRole& role = {});
  void follow(const Transfer& transfer);
  // The host may read the range now, through a mapping.
  void expose(const MemoryRange& range);
  bool matters(const MemoryRange& range) const;
  bool matters_anywhere() const;

  Lineages& lineages() { return memory_.lineages; }
  FaultLog finish();

 private:
  // Where the host's reads are not recorded, a copy that nothing reads on the device is there for the host.
  struct UnreadCopy {
    MemoryRange target;
    Holdings holdings;
  };

  bool repeats_last_pass(const PassFacts& pass);
  void add_unread_copy(const MemoryRange& source, const MemoryRange& target);
  void forget_unread_copies(const MemoryRange& used);
  void settle_oldest_copy();

  Judge judge_;
  RuleMemory memory_;
  std::deque<UnreadCopy> unread_copies_;
  // The last pass that shares its snapshots with others of its operator, and their values.
  Id shared_pass_ = 0;
  std::vector<Id> shared_values_;
};

}  // namespace wg::capture
