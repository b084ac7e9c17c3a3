// Reduces a process's allocations and frees to those that are still live.
#pragma once

#include <array>
#include <map>

#include "capture/recorders/spool/memory.h"

namespace wg::capture {

// It follows them as an AllocationLog does.
class LiveMemory {
 public:
  void take(const spool::MemoryEvents& batch);
  // Events outside the recorded part, which leave the same allocations live as all that were taken.
  spool::MemoryEvents events() const;

 private:
  struct Told {
    spool::MemoryEvent event;
    std::string text;
  };
  struct Live {
    Told allocation;
    std::map<spool::MemoryEvent::Kind, Told> purposes;
    bool is_pooled = false;
  };
  using ByAddress = std::map<uint64_t, Live>;

  static ByAddress::iterator first_ending_after(ByAddress& live, uint64_t address);
  ByAddress& live_at(spool::MemoryEvent::Level level) { return live_.at(static_cast<size_t>(level)); }
  void allocate(Told told);
  void state_purpose(Told told);

  std::array<ByAddress, 3> live_;  // By level.
};

}  // namespace wg::capture
