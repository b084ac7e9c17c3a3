// What a span of a trace stands for, by the conventions of the profilers that write them.
#pragma once

#include "capture/sources/import/trace_reader.h"

namespace wg::capture {

enum class Role : int64_t {
  Operator,
  Range,       // Named by the user.
  Plain,       // Of no known category.
  Frame,       // Of Python.
  DeviceNote,  // A range or a wait on a device's lane. It is shown, and holds no work of its own.
  Event,       // A copy, a fill, or a call of the runtime.
  Kernel,
  // These are points in time, and no spans.
  FlowStart,
  FlowEnd,        // It binds to the span around it.
  FlowEndBefore,  // It binds to the next span that begins.
};

struct SpanKind {
  Role role = Role::Plain;
  std::string_view name;  // An event's kind or a kernel's API. It may point into the event.

  bool is_on_device() const;
};

SpanKind kind_of(const TraceEvent& span);

// Whether a process or a thread of this name is a device or one of its streams.
bool names_device(std::string_view process_name);
bool names_stream(std::string_view thread_name);

}  // namespace wg::capture
