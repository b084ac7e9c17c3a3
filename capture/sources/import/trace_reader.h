// Streams the events of a trace in Chrome's JSON format, one at a time.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/progress.h"

namespace wg::capture {

// Every value is as it was written, and a list or an object is one text: "[392, 2, 1]".
struct TraceEvent {
  // For an entry of "deviceProperties", whose fields are its arguments.
  static constexpr std::string_view kDevice = "device";

  std::string phase;
  std::string category;
  std::string name;
  std::string process;
  std::string thread;
  std::string id;
  std::string start_us;
  std::string duration_us;
  std::vector<std::pair<std::string, std::string>> arguments;

  // Of the first of the names that it has, or else empty.
  std::string_view argument(std::initializer_list<std::string_view> names) const;
};

// Throws where the file is no trace. Where it only goes wrong after some events, returns how.
std::optional<std::string> read_trace(const std::string& path, const std::function<void(const TraceEvent&)>& visit,
                                      const Progress& progress);

}  // namespace wg::capture
