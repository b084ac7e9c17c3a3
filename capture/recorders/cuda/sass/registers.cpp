#include "capture/recorders/cuda/sass/registers.h"

namespace wg::cuda_recorder::sass {

const Value& Registers::read(int64_t number, const Predicate& guard) const {
  const auto guarded = guarded_.find(number);
  return guarded != guarded_.end() && guarded->second.guard == guard ? guarded->second.value : values_[number];
}

void Registers::write(int64_t number, const Value& value, const Predicate& guard) {
  const auto earlier = guarded_.extract(number);
  if (test(guard) == true) {
    values_[number] = value;
  } else if (guard.number == Predicate::kUnknown) {
    widen(values_[number], value);
  } else {
    const bool is_else = !earlier.empty() && earlier.mapped().guard == Predicate{guard.number, !guard.is_negated};
    values_[number] = either(is_else ? earlier.mapped().value : values_[number], value);
    guarded_[number] = {guard, value};
  }
}

std::optional<bool> Registers::test(const Predicate& predicate) const {
  if (predicate.number == Predicate::kUnknown) return std::nullopt;
  const std::optional<bool> truth = predicate.number == Predicate::kTrue ? true : predicates_[predicate.number];
  return truth ? std::optional(*truth != predicate.is_negated) : std::nullopt;
}

void Registers::set(int predicate, std::optional<bool> truth) {
  if (predicate == Predicate::kTrue) return;
  predicates_[predicate] = truth;
  std::erase_if(guarded_, [&](const auto& entry) { return entry.second.guard.number == predicate; });
}

void Registers::forget_bits() {
  for (Value& value : values_) value.bits.reset();
  predicates_ = {};
  guarded_.clear();
}

bool Registers::merge(const Registers& other) {
  bool has_changed = false;
  for (size_t i = 0; i < values_.size(); ++i) has_changed |= widen(values_[i], other.values_[i]);
  for (size_t i = 0; i < predicates_.size(); ++i) {
    if (!predicates_[i] || predicates_[i] == other.predicates_[i]) continue;
    predicates_[i].reset();
    has_changed = true;
  }
  for (auto& [number, guarded] : guarded_) has_changed |= widen(guarded.value, other.read(number, guarded.guard));
  for (const auto& [offset, value] : other.stack) {
    const auto [own, is_new] = stack.try_emplace(offset, value);
    has_changed |= is_new || widen(own->second, value);
  }
  return has_changed;
}

}  // namespace wg::cuda_recorder::sass
