#include "capture/store/allocation_log.h"

#include <algorithm>

#include "capture/store/addresses.h"
#include "capture/store/database.h"
#include "capture/store/writer.h"

namespace wg::capture {

AllocationLog::LiveMap::iterator AllocationLog::first_ending_after(LiveMap& live, int64_t address) {
  const auto next = live.upper_bound(address);
  if (next == live.begin()) return next;
  const auto before = std::prev(next);
  return before->first + before->second.allocation.size > address ? before : next;
}

int64_t AllocationLog::next_time(int64_t time_ns) { return latest_ns_ = std::max(time_ns, latest_ns_ + 1); }

void AllocationLog::allocate(Allocation allocation, const std::string& library) {
  if (allocation.size <= 0) return;
  LiveMap& live = live_at(allocation.level);
  for (auto old = first_ending_after(live, allocation.address);
       old != live.end() && old->first < allocation.address + allocation.size;)
    old = end(live, old, allocation.start_ns);
  if (allocation.level == MemoryLevel::Framework) place_in_pool(allocation);
  begin(live, allocation.address, allocation, {.library = library});
}

void AllocationLog::allocate_handle(int64_t handle, Allocation allocation) {
  free_handle(handle, allocation.start_ns);
  begin(handles_, handle, allocation, {});
}

void AllocationLog::begin(LiveMap& live, int64_t key, Allocation allocation, const Purpose& purpose) {
  allocation.start_ns = next_time(allocation.start_ns);
  if (allocation.level == MemoryLevel::Driver && allocation.buffer == 0) {
    allocation.buffer = writer_.add_buffer({0, "memory " + std::to_string(++buffer_count_), allocation.size});
    set_buffer_address(writer_.next_record(), allocation.buffer, allocation.address);
  }
  Live& added = live[key] = {allocation};
  if (purpose != Purpose()) set_purpose(added, purpose);
  unwritten_.emplace_hint(unwritten_.end(), allocation.start_ns, Unwritten{&added});
}

void AllocationLog::place_in_pool(Allocation& block) {
  for (auto entry = first_ending_after(driver_, block.address);
       entry != driver_.end() && entry->first < block.address + block.size; ++entry) {
    Allocation& segment = entry->second.allocation;
    if (block.buffer == 0) block.buffer = segment.buffer;
    if (!std::exchange(segment.is_pooled, true) && segment.id != 0)
      writer_.next_record().write("UPDATE allocation SET pooled = 1 WHERE id = ?", segment.id);
  }
}

void AllocationLog::free(MemoryLevel level, int64_t address, int64_t size, int64_t time_ns) {
  LiveMap& live = live_at(level);
  for (auto entry = live.lower_bound(address);
       entry != live.end() && entry->first - address < std::max<int64_t>(size, 1);)
    entry = end(live, entry, time_ns);
}

void AllocationLog::free_handle(int64_t handle, int64_t time_ns) {
  if (const auto entry = handles_.find(handle); entry != handles_.end()) end(handles_, entry, time_ns);
}

AllocationLog::LiveMap::iterator AllocationLog::end(LiveMap& live, LiveMap::iterator entry, int64_t time_ns) {
  Allocation& allocation = entry->second.allocation;
  allocation.end_ns = next_time(time_ns);
  if (allocation.id != 0) {
    writer_.next_record().write("UPDATE allocation SET end_ns = ? WHERE id = ?", allocation.end_ns, allocation.id);
  } else if (allocation.start_ns <= kept_until_ns_) {
    unwritten_[allocation.start_ns] = {nullptr, allocation};
  } else {
    unwritten_.erase(allocation.start_ns);
  }
  return live.erase(entry);
}

void AllocationLog::refuse(Refusal refusal) {
  refusal.time_ns = next_time(refusal.time_ns);
  kept_until_ns_ = std::max(kept_until_ns_, refusal.time_ns);
  flush();
  add_refusal(writer_.next_record(), refusal);
}

void AllocationLog::state_purpose(int64_t address, const std::string& kind, const std::string& module, int64_t owner) {
  const auto block_at = [&](int64_t wanted) {
    const auto entry = first_ending_after(blocks_, wanted);
    return entry != blocks_.end() && entry->first <= wanted ? &entry->second : nullptr;
  };
  Live* block = block_at(address);
  if (block == nullptr) return;
  Purpose purpose{kind, module};
  const Live* named = owner != 0 ? block_at(owner) : block;
  if (module.empty() && named != nullptr && named->purpose != nullptr) purpose.module = named->purpose->module;
  // A weight that two modules share stays with the first.
  if (block->purpose != nullptr && block->purpose->kind == kind && !block->purpose->module.empty()) return;
  set_purpose(*block, purpose);
}

void AllocationLog::set_purpose(Live& live, const Purpose& purpose) {
  const auto [known, is_new] = purposes_.try_emplace(purpose);
  if (is_new) {
    known->second = writer_.next_record().write("INSERT INTO purpose VALUES (NULL, ?, ?, ?)", purpose.kind,
                                                purpose.module, purpose.library);
  }
  live.purpose = &known->first;
  if (std::exchange(live.allocation.purpose, known->second) != known->second && live.allocation.id != 0)
    writer_.next_record().write("UPDATE allocation SET purpose = ? WHERE id = ?", known->second, live.allocation.id);
}

void AllocationLog::set_keeping(bool is_keeping) {
  kept_until_ns_ = is_keeping ? INT64_MAX : std::min(kept_until_ns_, latest_ns_);
}

Id AllocationLog::insert(const Allocation& allocation) {
  return writer_.next_record().write(
      "INSERT INTO allocation VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, nullif(?, 9223372036854775807), ?, ?, ?)",
      allocation.device, static_cast<int64_t>(allocation.level), allocation.is_pooled, allocation.buffer,
      allocation.address, allocation.size, allocation.start_ns, allocation.end_ns, allocation.scope, allocation.stack,
      allocation.purpose);
}

void AllocationLog::flush() {
  for (; !unwritten_.empty() && unwritten_.begin()->first <= kept_until_ns_; unwritten_.erase(unwritten_.begin())) {
    Unwritten& next = unwritten_.begin()->second;
    Allocation& allocation = next.live != nullptr ? next.live->allocation : next.ended;
    allocation.id = insert(allocation);
  }
}

}  // namespace wg::capture
