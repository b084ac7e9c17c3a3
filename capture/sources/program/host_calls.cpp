#include "capture/sources/program/host_calls.h"

namespace wg::capture {

void HostCalls::add(Event event) {
  constexpr size_t kMostWaiting = 65536;
  if (event.kind == "launch" && !launches_.contains(event.correlation)) {
    if (launches_.size() == kMostWaiting)
      recording_.add_event(std::move(launches_.extract(launches_.begin()).mapped()));
    const int64_t correlation = event.correlation;
    launches_.emplace_hint(launches_.end(), correlation, std::move(event));
    return;
  }
  if (event.kind == "call") callers_.put(event.correlation, {event.scope, event.stack});
  if (const Caller* caller = callers_.find(event.correlation);
      caller != nullptr && event.scope == 0 && event.stack == 0) {
    event.scope = caller->scope;
    event.stack = caller->stack;
  }
  recording_.add_event(std::move(event));
}

std::optional<Event> HostCalls::take_launch(int64_t correlation) {
  auto found = launches_.extract(correlation);
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

void HostCalls::finish() {
  for (auto& entry : launches_) recording_.add_event(std::move(entry.second));
  launches_.clear();
}

}  // namespace wg::capture
