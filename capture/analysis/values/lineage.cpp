#include "capture/analysis/values/lineage.h"

#include <utility>

namespace wg::capture {
namespace {

using Outcome = SkippedStep::Outcome;
using Reach = Lineage::Reach;

// A scaler halves its scale after each. After this many in a row, the scale is not the cause.
constexpr size_t kMostSkippedSteps = 32;

void keep_first(Id& first, Id pass) {
  if (pass != 0 && (first == 0 || pass < first)) first = pass;
}

// A fill, a trial's output or an input that nothing uses is no result.
bool is_idle(const Holding& holding, const Lineage& lineage) {
  const bool is_given = lineage.source == Lineage::Source::Host || lineage.source == Lineage::Source::Leftover;
  return holding.is_first && (is_given || lineage.role.only_moves || lineage.role.is_trial);
}

bool is_worth_a_stop(const Lineage& lineage) {
  const bool is_skipped = lineage.step && lineage.step->outcome != Outcome::Blamed && !lineage.has_outlived_step;
  return lineage.look == Lineage::Look::Fault && !is_skipped &&
         (lineage.kind != Special::NegativeInf || lineage.has_turned_nan || lineage.is_beside_limit);
}

void settle_holding(const Holding& holding, bool is_in_memory) {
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

std::shared_ptr<Holding> Lineages::start(Lineage lineage, Holding holding) {
  const auto& started = lineages_.emplace_back(std::make_shared<Lineage>(std::move(lineage)));
  if (started->role.is_backward && started->look == Lineage::Look::Fault) since_check_.push_back(started);
  holding.lineages = {started};
  holding.is_first = true;
  const auto& first = holdings_.emplace_back(std::make_shared<Holding>(std::move(holding)));
  if (started->look == Lineage::Look::Fault && started->source != Lineage::Source::Constant) latest_ = first;
  return first;
}

bool Lineages::seems_harmless(const Lineage& lineage) const {
  return lineage.was_ever_dropped || dropped_sites_.contains(lineage.site);
}

std::shared_ptr<Holding> Lineages::hand_on(const Holdings& inputs, Holding holding, const PassRole& role) {
  constexpr size_t kMostLineages = 4;
  std::vector<std::shared_ptr<Lineage>>& merged = holding.lineages;
  for (const std::shared_ptr<Holding>& input : inputs) {
    for (const std::shared_ptr<Lineage>& lineage : input->lineages) {
      if (std::ranges::count(merged, lineage) == 0) merged.push_back(lineage);
      if (input->is_handed_on || holding.writer - input->writer <= lineage->picked_up_by - lineage->stored_by) continue;
      lineage->stored_by = input->writer;
      lineage->picked_up_by = holding.writer;
    }
    input->is_handed_on = true;
  }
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
    lineage->has_outlived_step |= lineage->step != nullptr && role.is_forward;
  }
  merged.resize(kept);
  return holdings_.emplace_back(std::make_shared<Holding>(std::move(holding)));
}

void Lineages::drop(Holding& holding, Id pass, const PassRole& role) {
  keep_first(holding.dropped_by, pass);
  if (!role.selects) keep_first(holding.hidden_by, pass);
  if (!role.selects && role.clamps) keep_first(holding.clamped_by, pass);
  if (holding.is_handed_on || holding.is_scratch) return;
  for (const std::shared_ptr<Lineage>& lineage : holding.lineages) {
    lineage->was_ever_dropped = true;
    dropped_sites_.insert(lineage->site);
  }
}

void Lineages::check_gradients(Id pass) {
  // One check can take several kernels.
  constexpr Id kNear = 8;
  const bool is_same_check = last_check_ != 0 && pass - last_check_ <= kNear;
  last_check_ = pass;
  if (since_check_.empty()) {
    if (!is_same_check) close_steps(Outcome::Excused);
    return;
  }
  const auto& step = open_steps_.emplace_back(std::make_shared<SkippedStep>(SkippedStep{pass}));
  for (const std::weak_ptr<Lineage>& made : std::exchange(since_check_, {})) {
    const std::shared_ptr<Lineage> lineage = made.lock();
    if (!lineage) continue;
    lineage->step = step;
    step->has_fp16_overflow |= lineage->dtype == DType::F16 && lineage->kind != Special::Nan;
  }
  if (open_steps_.size() >= kMostSkippedSteps) close_steps(Outcome::Blamed);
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

void Lineages::close_steps(Outcome outcome) {
  for (const std::shared_ptr<SkippedStep>& step : std::exchange(open_steps_, {})) step->outcome = outcome;
}

void Lineages::settle(bool is_end) {
  std::erase_if(holdings_, [&](const std::shared_ptr<Holding>& holding) {
    const bool is_in_memory = holding.use_count() > (holding == latest_ ? 2 : 1);
    if (!is_end && (is_in_memory || holding == latest_)) return false;
    settle_holding(*holding, is_in_memory);
    return true;
  });
  // A backward pass's wait for the scaler, if there is one, as long as they are few.
  constexpr size_t kMostWaiting = 256;
  std::erase_if(since_check_, [](const std::weak_ptr<Lineage>& made) { return made.expired(); });
  const bool can_wait = since_check_.size() < kMostWaiting;
  std::erase_if(lineages_, [&](const std::shared_ptr<Lineage>& lineage) {
    const bool is_waiting = lineage->step
                                ? lineage->step->outcome == Outcome::Open
                                : can_wait && lineage->role.is_backward && lineage->look == Lineage::Look::Fault;
    if (!is_end && (lineage.use_count() > 1 || is_waiting)) return false;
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
  // The run ended before the scaler had found its scale.
  for (const std::shared_ptr<SkippedStep>& step : open_steps_)
    step->outcome = step->has_fp16_overflow ? Outcome::Excused : Outcome::Blamed;
  settle(true);
}

}  // namespace wg::capture
