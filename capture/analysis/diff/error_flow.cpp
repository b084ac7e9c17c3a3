#include "capture/analysis/diff/error_flow.h"

namespace wg::capture {
namespace {

Drift drift_of(const ValueError& error) { return {error.error, error.differs()}; }

}  // namespace

void ErrorFlow::go_to(Id pass) {
  constexpr Id kBatch = 1024;
  // What comes before the first comparison has no error to hand on.
  if (pass_ == 0) pass_ = pass - 1;
  while (pass_ < pass) {
    finish_pass();
    if (ahead_.empty()) {
      ahead_ = reader_.passes(pass_ + 1, pass_ + kBatch);
      std::ranges::reverse(ahead_);
    }
    if (ahead_.empty()) return;
    pass_ = ahead_.back().id;
    bindings_ = reader_.bindings(ahead_.back());
    ahead_.pop_back();
    while (const std::optional<Transfer> transfer = transfers_.next_until(pass_)) follow(*transfer);
  }
}

void ErrorFlow::follow(const Transfer& transfer) {
  const MemoryRange target{transfer.to_buffer, transfer.to_offset, transfer.to_offset + transfer.size};
  if (transfer.is_fill) return memory_.set(target, {});
  memory_.copy({transfer.from_buffer, transfer.from_offset, transfer.from_offset + transfer.size}, target);
}

Drift ErrorFlow::held_at(const Binding& binding) const {
  if (const auto compared = inputs_.find(binding.slot); compared != inputs_.end()) return compared->second;
  Drift held{.is_whole = memory_.any_over(range_of(binding))};
  memory_.for_each_over(range_of(binding),
                        [&](const MemoryRange& /*stretch*/, const Drift& drift) { held.add(drift); });
  return held;
}

Drift ErrorFlow::held_at(int64_t slot) const {
  const auto binding = std::ranges::find(bindings_, slot, &Binding::slot);
  return binding == bindings_.end() ? Drift{.is_whole = false} : held_at(*binding);
}

Drift ErrorFlow::given() const {
  Drift all;
  for (const Binding& binding : bindings_) {
    if (binding.role != "output") all.add(held_at(binding));
  }
  return all;
}

void ErrorFlow::set_input(int64_t slot, const ValueError& error) { inputs_[slot] = drift_of(error); }

void ErrorFlow::set_output(int64_t slot, const ValueError& error) {
  Drift& drift = outputs_[slot] = drift_of(error);
  // A lower bound says nothing against the error that came in.
  if (error.evidence == Evidence::Statistics) drift.error = std::max(drift.error, given().error);
}

void ErrorFlow::finish_pass() {
  Drift handed_on = given();
  handed_on.is_whole = false;
  for (const Binding& binding : bindings_) {
    const std::map<int64_t, Drift>& compared = binding.written ? outputs_ : inputs_;
    if (const auto drift = compared.find(binding.slot); drift != compared.end()) {
      memory_.set(range_of(binding), drift->second);
    } else if (binding.written) {
      memory_.set(range_of(binding), handed_on);
    }
  }
  bindings_.clear();
  inputs_.clear();
  outputs_.clear();
}

}  // namespace wg::capture
