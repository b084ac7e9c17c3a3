// Follows NaNs and infinities from the pass that makes them through all that is computed from them, to see whether they
// reach anything.
#pragma once

#include <optional>
#include <set>

#include "capture/analysis/memory/range_map.h"
#include "capture/analysis/values/skipped_steps.h"
#include "capture/store/specials.h"

namespace wg::capture {

// A slot of a kernel at one place in the program: the kernel, the stack and the slot. A loop comes by it again and
// again.
using SlotSite = std::tuple<Id, Id, int64_t>;

// The values of one kind that one pass made in one slot, with all that follow from them.
struct Lineage {
  enum class Source {
    Computed,
    Constant,  // A fill, such as a poison.
    Host,
    Leftover,  // Nothing was seen to write them, as in memory from torch.empty.
  };
  // What the maker's own facts say of an infinity.
  enum class Look { Fault, Unsure, Mask };
  enum class Reach {
    Nothing,
    Overwritten,  // Something that holds them was replaced before any pass read it.
    Result,       // The same, but it was left in memory, or was turned into integers.
    Host,
  };

  Fault fault;  // As it is listed if it proves to be one.
  SlotSite site;
  Special kind = Special::Nan;
  DType dtype = DType::F32;
  Source source = Source::Computed;
  Look look = Look::Fault;
  bool is_beside_limit = false;  // Finite values beside it come near the type's limit.
  bool is_searched = true;       // The maker has no other gap in coverage.
  PassRole role;

  Reach reach = Reach::Nothing;
  Id reached_at = 0;              // The pass that wrote what reached so far.
  bool has_turned_nan = false;    // Among what reaches anything.
  bool lay_mapped = false;        // Between submits, some lay in memory that the host can read unseen.
  bool was_ever_dropped = false;  // Some pass read them, and wrote only finite values.
  // Of the passes after which none go on: the first, the first that is not meant to leave values out, and a clamp.
  Id dropped_by = 0;
  Id hidden_by = 0;
  Id clamped_by = 0;
  // The longest that they lay in memory: from the pass that stored them to the one that picked them up.
  Id stored_by = 0;
  Id picked_up_by = 0;
  bool has_spread = false;
  std::vector<Fault> spreads;
  // Where a pass made them beside others that it was given: their share of all in its output.
  double own_share = 1;
  // The last pass that masked out a part of them, or that has masked out others from the same place. So they may be
  // padding. `passed_share` is the least share of them that such a pass let through.
  Id masked_in = 0;
  double passed_share = 1;
  std::vector<Id> suspects;  // The first passes whose counts do not show that they made none of their own.

  std::shared_ptr<SkippedStep> step;
  Id tested_by = 0;                 // A pass such as isfinite.
  bool is_used_since_test = false;  // Outside the backward pass.
  bool is_read_whole = false;       // The host read more of them than a sum or a norm.
  bool has_ended_step = false;      // A forward pass has begun since they were last used.
  bool has_left_backward = false;   // The backward pass that made them has ended.
  bool has_outlived_step = false;   // A later forward pass met them.

  // As a loss scaler's: in fp16, in a backward pass, and looked for by a kernel.
  bool is_tested_overflow() const {
    return role.is_backward && dtype == DType::F16 && kind != Special::Nan && tested_by != 0 && !has_outlived_step &&
           !is_read_whole;
  }
};

// The values of one kind in one written tensor. It lives as long as memory holds any of them.
struct Holding {
  std::vector<std::shared_ptr<Lineage>> lineages;  // Those that it may follow from, the oldest first.
  Special kind = Special::Nan;
  MemoryRange tensor;
  Id writer = 0;
  Id kernel = 0;
  Id scope = 0;
  bool is_first = false;    // Where they were made or first seen.
  bool is_scratch = false;  // An operator's working memory, or a side output, such as attention's log of sums.
  bool may_be_padding = false;
  double share = 0;  // Of the tensor's elements.
  int64_t count = 0;
  std::optional<uint64_t> hash;  // Of the tensor, where it was measured.

  bool is_handed_on = false;
  int64_t read_count = 0;  // By the passes that handed them on. It is less than `count` where those read slices.
  Id first_reader = 0;
  Id dropped_by = 0;  // These three are as in a Lineage.
  Id hidden_by = 0;
  Id clamped_by = 0;

  void reach(Lineage::Reach how, bool is_read) const;
  void lie_mapped() const;
};

using Holdings = std::vector<std::shared_ptr<Holding>>;

class Lineages {
 public:
  // Each is given to `judge` once nothing more can become of it.
  explicit Lineages(std::function<void(const Lineage&)> judge) : judge_(std::move(judge)) {}

  // These return the holding, filled in.
  std::shared_ptr<Holding> start(Lineage lineage, Holding holding);
  // `read_share` is the share of the inputs' NaNs and infinities that lie in what the pass reads.
  std::shared_ptr<Holding> hand_on(const Holdings& inputs, Holding holding, const PassRole& role, double read_share);
  // The pass read them, and wrote only finite floats.
  void drop(Holding& holding, Id pass, Id kernel, const PassRole& role);
  // How many more the pass writes than when it last read the same ones, if those were dropped in the end.
  int64_t count_unusual(const SlotSite& site, uint64_t inputs_key, int64_t count, const Holdings& inputs);

  SkippedSteps& steps() { return steps_; }

  // What was last made, for values that an unseen copy may have carried. It stays open.
  const std::shared_ptr<Holding>& latest() const { return latest_; }

  // For stopping a program at its fault. The second is asked before each pass: whether the pass made something the last
  // time round that no pass has dropped since.
  bool has_reached_host() const;
  bool has_lasted(Id kernel, const PassRole& role);

  // Judges those that memory no longer holds, now and then. After that, it judges the rest.
  void sweep();
  void finish();

 private:
  void settle(bool is_end);
  void drop_padding(Holding& holding, double passed_share);
  bool seems_harmless(const Lineage& lineage) const;

  std::function<void(const Lineage&)> judge_;
  Holdings holdings_;
  std::vector<std::shared_ptr<Lineage>> lineages_;
  std::shared_ptr<Holding> latest_;
  size_t next_sweep_ = 0;
  std::set<SlotSite> dropped_sites_;
  std::set<std::tuple<SlotSite, Id, Id>> droppers_;  // Those sites, each with the kernel and the stack that dropped.
  std::map<SlotSite, std::pair<uint64_t, int64_t>> usual_counts_;  // Each with the key of its inputs.
  SkippedSteps steps_;
};

}  // namespace wg::capture
