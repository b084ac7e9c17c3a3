// Joins a process's calls of the driver with the work that they start on the device.
#pragma once

#include <map>

#include "capture/recorders/frameworks/cache.h"
#include "capture/sources/program/recording.h"

namespace wg::capture {

class HostCalls {
 public:
  explicit HostCalls(Recording& recording) : recording_(recording) {}

  // A launch waits for its pass, and a copy or a fill gets the scope and stack of its call.
  void add(Event event);
  // The launch of a pass, which the caller writes with that pass. Only a graph's first pass gets it.
  std::optional<Event> take_launch(int64_t correlation);
  // Writes the launches whose passes never came, or came first.
  void finish();

 private:
  struct Caller {
    Id scope = 0;
    Id stack = 0;
  };

  Recording& recording_;
  std::map<int64_t, Event> launches_;  // by correlation, as is the next
  frameworks::Cache<Caller, 16384> callers_;
};

}  // namespace wg::capture
