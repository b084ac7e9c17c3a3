#include "capture/sources/program/live_memory.h"

#include <algorithm>

namespace wg::capture {
namespace {

using EventKind = spool::MemoryEvent::Kind;
using EventLevel = spool::MemoryEvent::Level;

// A handle takes no room among addresses.
uint64_t end_address_of(const spool::MemoryEvent& event) {
  return event.address + (event.level == EventLevel::Handle ? 1 : std::max<int64_t>(event.size, 1));
}

}  // namespace

LiveMemory::ByAddress::iterator LiveMemory::first_ending_after(ByAddress& live, uint64_t address) {
  const auto next = live.upper_bound(address);
  const bool is_inside = next != live.begin() && end_address_of(std::prev(next)->second.allocation.event) > address;
  return is_inside ? std::prev(next) : next;
}

void LiveMemory::take(const spool::MemoryEvents& batch) {
  for (const spool::MemoryEvent& event : batch.events) {
    if (event.kind == EventKind::Free) {
      ByAddress& live = live_at(event.level);
      live.erase(live.lower_bound(event.address), live.lower_bound(end_address_of(event)));
      continue;
    }
    Told told{event, event.text == 0 ? "" : batch.texts.at(event.text - 1)};
    event.kind == EventKind::Allocate ? allocate(std::move(told)) : state_purpose(std::move(told));
  }
}

void LiveMemory::allocate(Told told) {
  const spool::MemoryEvent event = told.event;
  if (event.size <= 0) return;
  ByAddress& live = live_at(event.level);
  live.erase(first_ending_after(live, event.address), live.lower_bound(end_address_of(event)));
  live[event.address] = {std::move(told)};
  if (event.level != EventLevel::Framework) return;
  ByAddress& segments = live_at(EventLevel::Driver);
  for (auto each = first_ending_after(segments, event.address);
       each != segments.end() && each->first < end_address_of(event); ++each)
    each->second.is_pooled = true;
}

void LiveMemory::state_purpose(Told told) {
  ByAddress& blocks = live_at(EventLevel::Framework);
  const auto block = first_ending_after(blocks, told.event.address);
  if (block == blocks.end() || block->first > told.event.address) return;
  // A weight that two modules share stays with the first.
  if (Told& known = block->second.purposes[told.event.kind]; known.text.empty()) known = std::move(told);
}

spool::MemoryEvents LiveMemory::events() const {
  std::vector<const Live*> all;
  for (const ByAddress& live : live_) {
    for (const auto& entry : live) all.push_back(&entry.second);
  }
  std::ranges::stable_sort(all, {}, [](const Live* one) { return one->allocation.event.time_ns; });
  spool::MemoryEvents batch;
  const auto add = [&](spool::MemoryEvent event, const std::string& text) {
    if (!text.empty()) batch.texts.push_back(text);
    event.text = text.empty() ? 0 : static_cast<uint32_t>(batch.texts.size());
    event.is_in_part = false;
    batch.events.push_back(event);
  };
  for (const Live* live : all) {
    const spool::MemoryEvent& event = live->allocation.event;
    add(event, live->allocation.text);
    if (!live->is_pooled) continue;
    // A segment is known to be a pool's by a block that once lay in it.
    for (const EventKind kind : {EventKind::Allocate, EventKind::Free}) {
      add({.kind = kind,
           .level = EventLevel::Framework,
           .address = event.address,
           .size = 1,
           .time_ns = event.time_ns,
           .device = event.device},
          "");
    }
  }
  // The other two take their modules from parameters.
  for (const EventKind kind : {EventKind::Parameter, EventKind::Gradient, EventKind::OptimiserState}) {
    for (const Live* live : all) {
      if (const auto found = live->purposes.find(kind); found != live->purposes.end())
        add(found->second.event, found->second.text);
    }
  }
  return batch;
}

}  // namespace wg::capture
