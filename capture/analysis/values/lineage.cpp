#include "capture/analysis/values/lineage.h"

#include <utility>

namespace wg::capture {
namespace {

using Outcome = SkippedStep::Outcome;
using Reach = Lineage::Reach;

void keep_first(Id& first, Id pass) {
  if (pass != 0 && (first == 0 || pass < first)) first = pass;
}

double share_of(const Holdings& holdings) {
  double share = 0;
  for (const std::shared_ptr<Holding>& holding : holdings) share += holding->share;
  return share;
}

// A fill, a trial's output or an input that nothing uses is no result.
bool is_idle(const Holding& holding, const Lineage& lineage) {
  const bool is_given = lineage.source == Lineage::Source::Host || lineage.source == Lineage::Source::Leftover;
  return holding.is_first && (is_given || lineage.role.only_moves || lineage.role.is_trial);
}

bool is_worth_a_stop(const Lineage& lineage) {
  const bool is_skipped = lineage.step && lineage.step->outcome != Outcome::Blamed && !lineage.has_outlived_step;
  const bool is_caught = lineage.is_tested_overflow() && !lineage.is_used_since_test;
  return lineage.look == Lineage::Look::Fault && !is_skipped && !is_caught &&
         (lineage.kind != Special::NegativeInf || lineage.has_turned_nan || lineage.is_beside_limit);
}

constexpr double kRounding = 1.001;

void note_mask(const Holding& holding, Id pass, double passed_share) {
  for (const std::shared_ptr<Lineage>& lineage : holding.lineages) {
    lineage->masked_in = std::max(lineage->masked_in, pass);
    lineage->passed_share = std::min(lineage->passed_share, passed_share);
  }
}

// The share that a pass which selects has let through, of one input's.
double passed_share_of(const Holdings& inputs, const Holding& holding) {
  if (inputs.size() != 1 || inputs[0]->kind != holding.kind || holding.share == 0 || holding.count >= inputs[0]->count)
    return 1;
  return std::min(holding.share / inputs[0]->share, 1.0);
}

// An elementwise pass that writes more than it read has been told apart already.
bool may_have_made_some(const Holdings& inputs, const Holding& holding, const PassRole& role, bool was_harmless) {
  if (role.only_moves || role.is_cast || holding.is_scratch) return false;
  const double ratio = holding.share / share_of(inputs);
  if (role.is_elementwise) return role.is_fused_elementwise && (ratio * kRounding < 1 || was_harmless);
  return was_harmless || ratio > kRounding || ratio * kRounding < 1;
}

void settle_holding(const Holding& holding, bool is_in_memory) {
  if (holding.read_count > 0 && holding.read_count < holding.count)
    note_mask(holding, holding.first_reader - 1,
              static_cast<double>(holding.read_count) / static_cast<double>(holding.count));
  if (holding.is_handed_on) return;
  if (holding.dropped_by == 0) {
    if (!holding.is_scratch) holding.reach(is_in_memory ? Reach::Result : Reach::Overwritten, false);
    return;
  }
  for (const std::shared_ptr<Lineage>& lineage : holding.lineages) {
    keep_first(lineage->dropped_by, holding.dropped_by);
    if (holding.kind != Special::NegativeInf) keep_first(lineage->hidden_by, holding.hidden_by);
    if (holding.kind == Special::Nan) keep_first(lineage->clamped_by, holding.clamped_by);
  }
}

}  // namespace

void Holding::reach(Reach how, bool is_read) const {
  for (const std::shared_ptr<Lineage>& lineage : lineages) {
    if (!is_read && is_idle(*this, *lineage)) continue;
    lineage->has_turned_nan |= kind == Special::Nan;
    if (how < lineage->reach || (how == lineage->reach && writer > lineage->reached_at)) continue;
    lineage->reach = how;
    lineage->reached_at = writer;
  }
}

void Holding::lie_mapped() const {
  for (const std::shared_ptr<Lineage>& lineage : lineages)
    lineage->lay_mapped |= !is_first || lineage->source == Lineage::Source::Computed;
}

std::shared_ptr<Holding> Lineages::start(Lineage lineage, Holding holding) {
  const auto& started = lineages_.emplace_back(std::make_shared<Lineage>(std::move(lineage)));
  if (started->role.is_backward && started->look == Lineage::Look::Fault) steps_.add(started);
  holding.lineages = {started};
  holding.is_first = true;
  const auto& first = holdings_.emplace_back(std::make_shared<Holding>(std::move(holding)));
  if (started->look == Lineage::Look::Fault && started->source != Lineage::Source::Constant) latest_ = first;
  return first;
}

bool Lineages::seems_harmless(const Lineage& lineage) const {
  return lineage.was_ever_dropped || dropped_sites_.contains(lineage.site);
}

std::shared_ptr<Holding> Lineages::hand_on(const Holdings& inputs, Holding holding, const PassRole& role,
                                           double read_share) {
  constexpr size_t kMostLineages = 4;
  constexpr size_t kMostSuspects = 8;
  std::vector<std::shared_ptr<Lineage>>& merged = holding.lineages;
  for (const std::shared_ptr<Holding>& input : inputs) {
    for (const std::shared_ptr<Lineage>& lineage : input->lineages) {
      if (std::ranges::count(merged, lineage) == 0) merged.push_back(lineage);
      if (input->is_handed_on || holding.writer - input->writer <= lineage->picked_up_by - lineage->stored_by) continue;
      lineage->stored_by = input->writer;
      lineage->picked_up_by = holding.writer;
    }
    input->is_handed_on = true;
    keep_first(input->first_reader, holding.writer);
  }
  // A compiler fuses a mask with whatever comes before it.
  const double passed_share = role.selects || role.is_fused_elementwise ? passed_share_of(inputs, holding) : 1;
  if (passed_share * kRounding < 1) note_mask(holding, holding.writer, passed_share);
  drop_padding(holding, std::min(passed_share, read_share));
  // Where padding that is always dropped meets something new, the new one is the cause.
  const auto is_harmless = [&](const std::shared_ptr<Lineage>& lineage) { return seems_harmless(*lineage); };
  if (!std::ranges::all_of(merged, is_harmless)) std::erase_if(merged, is_harmless);
  // A library's kernel can be given uninitialised memory that it never reads.
  const auto is_leftover = [](const std::shared_ptr<Lineage>& lineage) {
    return lineage->source == Lineage::Source::Leftover && !lineage->has_spread;
  };
  if (!std::ranges::all_of(merged, is_leftover)) std::erase_if(merged, is_leftover);
  std::ranges::stable_sort(merged, {}, [](const std::shared_ptr<Lineage>& lineage) { return lineage->fault.pass; });
  const size_t kept = std::min(merged.size(), kMostLineages);
  // The rest are followed no further, so they must not pass for harmless.
  const Holding untracked{
      {merged.begin() + static_cast<ptrdiff_t>(kept), merged.end()}, holding.kind, {}, holding.writer};
  untracked.reach(Reach::Overwritten, false);
  for (const std::shared_ptr<Lineage>& lineage : merged) {
    lineage->has_spread |= !holding.is_scratch && holding.writer != lineage->fault.pass;
    if (holding.writer == lineage->fault.pass) continue;
    steps_.note_use(lineage, role);
    lineage->is_used_since_test |= !role.is_backward && !role.tests_finiteness;
    const bool was_dropped_here = droppers_.contains({lineage->site, holding.kernel, role.stack});
    if (was_dropped_here) lineage->masked_in = std::max(lineage->masked_in, holding.writer);
    std::vector<Id>& suspects = lineage->suspects;
    if (suspects.size() < kMostSuspects && std::ranges::count(suspects, holding.writer) == 0 &&
        may_have_made_some(inputs, holding, role, was_dropped_here))
      suspects.push_back(holding.writer);
  }
  merged.resize(kept);
  return holdings_.emplace_back(std::make_shared<Holding>(std::move(holding)));
}

void Lineages::drop(Holding& holding, Id pass, Id kernel, const PassRole& role) {
  keep_first(holding.dropped_by, pass);
  if (!role.selects) keep_first(holding.hidden_by, pass);
  if (!role.selects && role.clamps) keep_first(holding.clamped_by, pass);
  if (holding.is_handed_on || holding.is_scratch) return;
  for (const std::shared_ptr<Lineage>& lineage : holding.lineages) {
    lineage->was_ever_dropped = true;
    dropped_sites_.insert(lineage->site);
    droppers_.emplace(lineage->site, kernel, role.stack);
  }
}

// A mask lets fewer through. Where no more pass than were made later among the others, those others were its padding.
void Lineages::drop_padding(Holding& holding, double passed_share) {
  std::vector<std::shared_ptr<Lineage>>& lineages = holding.lineages;
  if (passed_share * kRounding >= 1 || lineages.empty()) return;
  const std::shared_ptr<Lineage> newest = lineages.back();
  if (newest->own_share == 1 || passed_share > newest->own_share * kRounding) return;
  for (const std::shared_ptr<Lineage>& lineage : std::exchange(lineages, {newest})) {
    if (lineage == newest) continue;
    keep_first(lineage->dropped_by, holding.writer);
    dropped_sites_.insert(lineage->site);
  }
}

int64_t Lineages::count_unusual(const SlotSite& site, uint64_t inputs_key, int64_t count, const Holdings& inputs) {
  const auto [last_key, last_count] = std::exchange(usual_counts_[site], {inputs_key, count});
  const auto is_harmless = [&](const std::shared_ptr<Holding>& input) {
    return std::ranges::all_of(input->lineages, [&](const auto& lineage) { return seems_harmless(*lineage); });
  };
  if (last_key != inputs_key || count <= last_count || !std::ranges::all_of(inputs, is_harmless)) return 0;
  usual_counts_[site].second = last_count;
  return count - last_count;
}

bool Lineages::has_reached_host() const {
  return std::ranges::any_of(lineages_, [](const std::shared_ptr<Lineage>& lineage) {
    return is_worth_a_stop(*lineage) && lineage->reach == Reach::Host && !lineage->role.is_backward;
  });
}

bool Lineages::has_lasted(Id kernel, const PassRole& role) {
  for (const std::shared_ptr<Lineage>& lineage : lineages_) {
    lineage->has_left_backward |= !role.is_backward;
    const bool is_back =
        std::get<0>(lineage->site) == kernel && lineage->role.stack == role.stack && lineage->role.scope == role.scope;
    // A scaler checks the gradients only once the backward pass is over.
    if (!is_back || !lineage->has_left_backward || !is_worth_a_stop(*lineage)) continue;
    const auto is_open = [&](const std::shared_ptr<Holding>& holding) {
      return !holding->is_handed_on && holding->dropped_by == 0 && !holding->is_scratch &&
             !is_idle(*holding, *lineage) && std::ranges::count(holding->lineages, lineage) > 0;
    };
    if (lineage->reach != Reach::Nothing || std::ranges::any_of(holdings_, is_open)) return true;
  }
  return false;
}

void Lineages::settle(bool is_end) {
  std::erase_if(holdings_, [&](const std::shared_ptr<Holding>& holding) {
    const bool is_in_memory = holding.use_count() > (holding == latest_ ? 2 : 1);
    if (!is_end && (is_in_memory || holding == latest_)) return false;
    settle_holding(*holding, is_in_memory);
    return true;
  });
  steps_.forget_expired();
  std::erase_if(lineages_, [&](const std::shared_ptr<Lineage>& lineage) {
    if (!is_end && (lineage.use_count() > 1 || steps_.may_excuse(*lineage))) return false;
    judge_(*lineage);
    return true;
  });
}

void Lineages::sweep() {
  constexpr size_t kLeastBetweenSweeps = 256;
  if (holdings_.size() + lineages_.size() < next_sweep_) return;
  settle(false);
  next_sweep_ = 2 * (holdings_.size() + lineages_.size()) + kLeastBetweenSweeps;
}

void Lineages::finish() {
  steps_.finish();
  settle(true);
}

}  // namespace wg::capture
