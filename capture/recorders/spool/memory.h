// What a recorder tells of device memory.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace wg::spool {

struct MemoryEvent {
  // The last three state what the pool's live block around the address is for.
  enum class Kind : uint8_t { Allocate, Free, Parameter, Gradient, OptimiserState };
  // Handle is for the driver's memory that has no address.
  enum class Level : uint8_t { Driver, Handle, Framework };

  Kind kind = Kind::Allocate;
  Level level = Level::Driver;
  bool is_in_part = true;
  uint32_t text = 0;  // among its batch's texts, from 1: the library that called the driver, or a parameter's module
  uint64_t address = 0;
  int64_t size = 0;
  int64_t time_ns = 0;
  int64_t device = 0;
  int64_t scope = 0;
  int64_t origin = 0;
  int64_t buffer = 0;
  uint64_t owner = 0;  // of an optimiser's state: the address of its parameter
  static auto fields(auto& r) {
    return std::tie(r.kind, r.level, r.is_in_part, r.text, r.address, r.size, r.time_ns, r.device, r.scope, r.origin,
                    r.buffer, r.owner);
  }
};

// In the order in which they happened.
struct MemoryEvents {
  std::vector<MemoryEvent> events;
  std::vector<std::string> texts;
  static auto fields(auto& r) { return std::tie(r.events, r.texts); }
};

// A request for which there was no memory. An amount that is not known is -1.
struct MemoryRefusal {
  MemoryEvent request;
  int64_t pool_allocated = -1;
  int64_t pool_reserved = -1;
  int64_t device_free = -1;
  int64_t device_total = -1;
  int64_t graph_bytes = 0;  // as capture::Refusal has it
  static auto fields(auto& r) {
    return std::tie(r.request, r.pool_allocated, r.pool_reserved, r.device_free, r.device_total, r.graph_bytes);
  }
};

}  // namespace wg::spool
