#include "capture/sources/program/memory_events.h"

namespace wg::capture {

Allocation ProcessMemory::allocation_of(const spool::MemoryEvent& event) {
  using Level = spool::MemoryEvent::Level;
  const LaunchOrigins::Context context =
      origins_.add_to({.scope = labels_.scope_of(event.scope)}, event.origin, LaunchOrigins::For::Event);
  return {.device = devices_[event.device],
          .level = event.level == Level::Framework ? MemoryLevel::Framework : MemoryLevel::Driver,
          .buffer = event.buffer == 0 ? 0 : buffers_.at(event.buffer),
          .address = event.level == Level::Handle ? 0 : static_cast<int64_t>(event.address),
          .size = event.size,
          .start_ns = event.time_ns - recording_.origin_ns(),
          .scope = context.scope,
          .stack = context.stack};
}

void ProcessMemory::take(const spool::MemoryEvents& batch) {
  const std::string none;
  for (const spool::MemoryEvent& event : batch.events) {
    log_.set_keeping(event.is_in_part);
    take(event, event.text == 0 ? none : batch.texts.at(event.text - 1));
  }
  log_.flush();
}

void ProcessMemory::take(const spool::MemoryEvent& event, const std::string& text) {
  using Kind = spool::MemoryEvent::Kind;
  const bool is_handle = event.level == spool::MemoryEvent::Level::Handle;
  const auto address = static_cast<int64_t>(event.address);
  const auto owner = static_cast<int64_t>(event.owner);
  switch (event.kind) {
    case Kind::Allocate:
      return is_handle ? log_.allocate_handle(address, allocation_of(event))
                       : log_.allocate(allocation_of(event), text);
    case Kind::Free: {
      const Allocation freed = allocation_of(event);
      if (is_handle) return log_.free_handle(address, freed.start_ns);
      return log_.free(freed.level, address, freed.size, freed.start_ns);
    }
    case Kind::Parameter: return log_.state_purpose(address, Purpose::kParameters, text, owner);
    case Kind::Gradient: return log_.state_purpose(address, Purpose::kGradients, text, owner);
    case Kind::OptimiserState: return log_.state_purpose(address, Purpose::kOptimiserState, text, owner);
  }
}

void ProcessMemory::take(const spool::MemoryRefusal& refusal) {
  const Allocation request = allocation_of(refusal.request);
  log_.refuse({request.device, request.level, request.size, request.start_ns, request.scope, request.stack,
               refusal.pool_allocated, refusal.pool_reserved, refusal.device_free, refusal.device_total,
               refusal.graph_bytes});
}

}  // namespace wg::capture
