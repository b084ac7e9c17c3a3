#include "capture/analysis/diff/value_tally.h"

#include <algorithm>

namespace wg::capture {

bool ValueTally::Ranked::outranks(const Ranked& other) const {
  return std::tuple(is_jump, change.added(), -change.places[kA].pass) >
         std::tuple(other.is_jump, other.change.added(), -other.change.places[kA].pass);
}

void ValueTally::add(const TensorChange& change) {
  ++diff_.compared;
  if (!change.differs()) return;
  ++diff_.differing;
  if (change.evidence == Evidence::Statistics) ++diff_.unmeasured;
  if (!diff_.worst || change.error > diff_.worst->error) diff_.worst = change;
  if (!diff_.first && !change.within(diff_.tolerance)) {
    diff_.first = change;
    room_ = diff_.changes.size() + ValueDiff::kMostListed;
  }
  if (diff_.changes.size() < room_) diff_.changes.push_back(change);
  if (change.error <= diff_.tolerance || change.added() == 0) return;

  // Sound arithmetic can amplify an error a few times over, and a lower bound can be far below the error.
  const double jump = change.evidence == Evidence::Statistics ? 30 : 5;
  const Ranked entry{change, change.error > jump * change.inherited};
  const Pass pass = readers_[kA]->pass(change.places[kA].pass);
  const auto [held, is_new] = ranked_.try_emplace({pass.launch, pass.scope, pass.stack, change.places[kA].slot}, entry);
  if (!is_new && entry.outranks(held->second)) held->second = entry;
}

ValueDiff ValueTally::finish() {
  std::vector<const Ranked*> order;
  order.reserve(ranked_.size());
  for (const auto& entry : ranked_) order.push_back(&entry.second);
  std::ranges::stable_sort(order, [](const Ranked* one, const Ranked* other) { return one->outranks(*other); });
  order.resize(std::min(order.size(), ValueDiff::kMostRanked));
  for (const Ranked* entry : order) diff_.ranked.push_back(entry->change);

  Both<PassSites> sites{PassSites(*readers_[kA]), PassSites(*readers_[kB])};
  const auto locate = [&](TensorChange& change) {
    for (const size_t side : {kA, kB}) {
      if (change.places[side].pass != 0) change.sites[side] = sites[side].of(change.places[side].pass);
    }
  };
  std::ranges::for_each(diff_.ranked, locate);
  for (std::optional<TensorChange>* change : {&diff_.first, &diff_.worst, &diff_.nondeterministic}) {
    if (*change) locate(**change);
  }
  return std::move(diff_);
}

}  // namespace wg::capture
