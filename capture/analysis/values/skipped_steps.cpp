#include "capture/analysis/values/skipped_steps.h"

#include <algorithm>
#include <utility>

#include "capture/analysis/values/lineage.h"

namespace wg::capture {
namespace {

using Outcome = SkippedStep::Outcome;

bool is_fp16_overflow(const Lineage& lineage) { return lineage.dtype == DType::F16 && lineage.kind != Special::Nan; }

std::vector<std::shared_ptr<Lineage>> take_living(std::vector<std::weak_ptr<Lineage>>& lineages) {
  std::vector<std::shared_ptr<Lineage>> living;
  for (const std::weak_ptr<Lineage>& made : std::exchange(lineages, {})) {
    if (std::shared_ptr<Lineage> lineage = made.lock()) living.push_back(std::move(lineage));
  }
  return living;
}

}  // namespace

void SkippedSteps::add(const std::shared_ptr<Lineage>& lineage) {
  since_check_.push_back(lineage);
  if (last_check_ != 0) return;
  of_this_step_.push_back(lineage);
  has_had_backward_ = true;
  later_passes_ = 0;
}

void SkippedSteps::check_gradients(Id pass) {
  // One check can take several kernels.
  constexpr Id kNear = 8;
  const bool is_same_check = last_check_ != 0 && pass - last_check_ <= kNear;
  last_check_ = pass;
  of_this_step_.clear();
  for (const Inferred& inferred : std::exchange(inferred_, {})) inferred.step->outcome = Outcome::Blamed;
  if (since_check_.empty()) {
    if (!is_same_check) close_checked(Outcome::Excused);
    return;
  }
  const auto& step = checked_.emplace_back(std::make_shared<SkippedStep>(SkippedStep{pass}));
  for (const std::shared_ptr<Lineage>& lineage : take_living(since_check_)) {
    lineage->step = step;
    step->has_fp16_overflow |= is_fp16_overflow(*lineage);
  }
  if (std::ssize(checked_) >= kMostSkippedSteps) close_checked(Outcome::Blamed);
}

void SkippedSteps::note_use(const std::shared_ptr<Lineage>& lineage, const PassRole& role) {
  if (!lineage->role.is_backward || lineage->look != Lineage::Look::Fault) return;
  if (role.is_forward) {
    lineage->has_outlived_step = true;
  } else if (lineage->has_ended_step && last_check_ == 0) {
    // Gradients are summed over several steps, so the one that is skipped or not is still to come.
    if (std::exchange(lineage->step, nullptr)) --skipped_lineages_;
    lineage->has_ended_step = false;
    of_this_step_.push_back(lineage);
    has_had_backward_ = true;
  }
}

void SkippedSteps::follow(const PassRole& role) {
  if (!wants_every_pass()) return;
  if (role.is_forward) {
    if (std::exchange(has_had_backward_, false)) end_step();
    return;
  }
  has_had_backward_ |= role.is_backward;
  later_passes_ = role.is_backward ? 0 : later_passes_ + 1;
}

bool SkippedSteps::wants_every_pass() const { return !of_this_step_.empty() || !inferred_.empty(); }

void SkippedSteps::end_step() {
  const bool is_sound = of_this_step_.empty();
  std::erase_if(inferred_, [&](Inferred& earlier) {
    // A program that only prints a gradient's norm does the same work whatever it reads.
    if (is_sound && (earlier.is_tested || earlier.later_passes < later_passes_)) {
      earlier.step->outcome = Outcome::Excused;
    } else if (++earlier.steps_since >= kMostSkippedSteps - 1) {
      earlier.step->outcome = Outcome::Blamed;
    }
    return earlier.step->outcome != Outcome::Open;
  });
  infer_step();
}

void SkippedSteps::infer_step() {
  const std::vector<std::shared_ptr<Lineage>> made = take_living(of_this_step_);
  Inferred inferred{.step = std::make_shared<SkippedStep>(), .later_passes = later_passes_};
  for (const std::shared_ptr<Lineage>& lineage : made) {
    lineage->has_ended_step = true;
    inferred.step->has_fp16_overflow |= is_fp16_overflow(*lineage);
    inferred.is_tested |= lineage->tested_by != 0;
    if (inferred.step->check == 0)
      inferred.step->check = lineage->reach == Lineage::Reach::Host ? lineage->reached_at : lineage->tested_by;
  }
  if (!inferred.step->has_fp16_overflow || inferred.step->check == 0) return;
  if (std::ranges::any_of(made, &Lineage::is_read_whole)) return;
  for (const std::shared_ptr<Lineage>& lineage : made) lineage->step = inferred.step;
  skipped_lineages_ += std::ssize(made);
  inferred_.push_back(std::move(inferred));
}

bool SkippedSteps::may_excuse(const Lineage& lineage) const {
  // A backward pass's faults wait for the scaler, if there is one, as long as they are few.
  constexpr size_t kMostWaiting = 256;
  if (lineage.step) return lineage.step->outcome == Outcome::Open;
  return since_check_.size() < kMostWaiting && lineage.role.is_backward && lineage.look == Lineage::Look::Fault;
}

void SkippedSteps::forget_expired() {
  for (auto* lineages : {&since_check_, &of_this_step_})
    std::erase_if(*lineages, [](const std::weak_ptr<Lineage>& made) { return made.expired(); });
}

void SkippedSteps::close_checked(Outcome outcome) {
  for (const std::shared_ptr<SkippedStep>& step : std::exchange(checked_, {})) step->outcome = outcome;
}

// The run ended before the scaler had found its scale.
void SkippedSteps::finish() {
  for (const std::shared_ptr<SkippedStep>& step : checked_)
    step->outcome = step->has_fp16_overflow ? Outcome::Excused : Outcome::Blamed;
  // No forward pass shows what became of the last step's, so the program must have skipped one before.
  const bool has_skipped = skipped_lineages_ > 0;
  const bool is_last_sound = has_had_backward_ && of_this_step_.empty();
  if (is_last_sound) end_step();
  if (has_skipped) infer_step();
  for (const Inferred& inferred : inferred_)
    inferred.step->outcome = inferred.is_tested ? Outcome::Excused : Outcome::Blamed;
}

}  // namespace wg::capture
