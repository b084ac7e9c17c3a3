#include "capture/analysis/values/fault_rules.h"

#include "capture/analysis/values/pass_examiner.h"

namespace wg::capture {

FaultRules::FaultRules(Judge judge, bool sees_all_writes, bool sees_all_copies)
    : judge_(std::move(judge)),
      memory_{.lineages = Lineages([this](const Lineage& lineage) { judge_(lineage, memory_); }),
              .sees_all_writes = sees_all_writes,
              .sees_all_copies = sees_all_copies} {}

// The first of an operator's passes stands for them all.
bool FaultRules::repeats_last_pass(const PassFacts& pass) {
  std::vector<Id> values;
  for (const SlotFacts& slot : pass.slots) {
    if (slot.is_shared && slot.after) values.push_back(slot.after->value.id);
  }
  const bool is_repeat = !values.empty() && values == shared_values_ && pass.pass == shared_pass_ + 1;
  shared_pass_ = pass.pass;
  shared_values_ = std::move(values);
  return is_repeat;
}

void FaultRules::add_unread_copy(const MemoryRange& source, const MemoryRange& target) {
  constexpr size_t kMostUnread = 1024;
  forget_unread_copies(source);
  Holdings holdings;
  for (const Special kind : kNonFinite) memory_.origins.add_holdings(source, kind, holdings);
  if (holdings.empty()) return;
  if (unread_copies_.size() == kMostUnread) settle_oldest_copy();
  unread_copies_.push_back({target, std::move(holdings)});
}

void FaultRules::forget_unread_copies(const MemoryRange& used) {
  std::erase_if(unread_copies_, [&](const UnreadCopy& copy) { return copy.target.overlaps(used); });
}

// It is a result, even if a pass has dropped the values that it was copied from.
void FaultRules::settle_oldest_copy() {
  for (const std::shared_ptr<Holding>& holding : unread_copies_.front().holdings) {
    if (!holding->is_scratch) holding->reach(Lineage::Reach::Result, false);
  }
  unread_copies_.pop_front();
}

PassVerdict FaultRules::examine(const PassFacts& pass, const PassRole& role) {
  for (const SlotFacts& slot : pass.slots) forget_unread_copies(range_of(slot.binding));
  const auto is_touched = [&](const SlotFacts& slot) {
    return (slot.before && !slot.before->runs.empty()) || (slot.after && !slot.after->runs.empty()) ||
           matters(range_of(slot.binding));
  };
  memory_.lineages.steps().follow(role);
  if (!role.checks_scaled_gradients && std::ranges::none_of(pass.slots, is_touched)) return {};
  if (repeats_last_pass(pass) && !role.checks_scaled_gradients) return {};
  const PassVerdict verdict = examine_pass(pass, role, memory_);
  memory_.lineages.sweep();
  return verdict;
}

void FaultRules::follow(const Transfer& transfer) {
  const MemoryRange source{transfer.is_fill ? 0 : transfer.from_buffer, transfer.from_offset,
                           transfer.from_offset + transfer.size};
  const MemoryRange target{transfer.to_buffer, transfer.to_offset, transfer.to_offset + transfer.size};
  memory_.sees_copies = true;
  if (target.buffer == 0) {
    memory_.sees_host_reads = true;
    unread_copies_.clear();
    Holdings read;
    for (const Special kind : kNonFinite) memory_.origins.add_holdings(source, kind, read);
    for (const std::shared_ptr<Holding>& holding : read) {
      holding->reach(Lineage::Reach::Host, true);
      for (const std::shared_ptr<Lineage>& lineage : holding->lineages)
        lineage->is_read_whole |= transfer.size > static_cast<int64_t>(sizeof(double));
    }
    return;
  }
  if (source.buffer != 0 && !memory_.sees_host_reads) add_unread_copy(source, target);
  memory_.origins.copy(source, target);
  memory_.padded.copy(source, target);
  if (source.buffer == 0 && !transfer.is_fill) {
    memory_.from_host.set(target, true);
  } else {
    memory_.from_host.copy(source, target);
  }
}

void FaultRules::expose(const MemoryRange& range) {
  Holdings holdings;
  for (const Special kind : kNonFinite) memory_.origins.add_holdings(range, kind, holdings);
  for (const std::shared_ptr<Holding>& holding : holdings) holding->lie_mapped();
}

bool FaultRules::matters(const MemoryRange& range) const {
  return memory_.origins.any_over(range) || memory_.padded.any_over(range);
}

bool FaultRules::matters_anywhere() const { return !memory_.origins.empty(); }

FaultLog FaultRules::finish() {
  while (!unread_copies_.empty()) settle_oldest_copy();
  memory_.lineages.finish();
  return std::move(memory_.log);
}

}  // namespace wg::capture
