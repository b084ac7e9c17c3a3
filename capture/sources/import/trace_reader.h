// Streams the events of a trace in Chrome's JSON format, one at a time.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Every value is valid UTF-8, and otherwise as it was written. A list or an object is one text: "[392, 2, 1]".
struct TraceEvent {
  // The phase of an entry of "deviceProperties", whose fields are its arguments.
  static constexpr std::string_view kDevice = "device";
  // The phase of what a trace says of itself. The arguments are "host_name" and the fields of "distributedInfo".
  static constexpr std::string_view kHeader = "header";
  // The phase of a count of what another format's reader has left out. The name says what; the arguments are "kind" and
  // "count".
  static constexpr std::string_view kLoss = "loss";
  // The argument of work on a device that gives the "pid" of the process which launched it.
  static constexpr std::string_view kOwner = "launched by";
  static constexpr size_t kLongestText = 65536;

  std::string phase;
  std::string category;
  std::string name;
  std::string process;  // As canonical_id gives it, as are the next three.
  std::string thread;
  std::string id;  // Of "id" or "id2".
  std::string bind_id;
  std::string id_scope;
  std::string binding_point;
  std::string start_us;
  std::string duration_us;
  bool is_id_local = false;  // To the process.
  bool flows_in = false;
  bool flows_out = false;
  bool is_mended = false;  // It was not valid JSON.
  std::vector<std::pair<std::string, std::string>> arguments;
  std::vector<std::string> call_stack;  // The argument of that name, in which Proton lists the enclosing ranges.

  // Of the first of the names that it has, or else empty.
  std::string_view argument(std::initializer_list<std::string_view> names) const {
    for (const std::string_view wanted : names) {
      for (const auto& [key, value] : arguments) {
        if (key == wanted) return value;
      }
    }
    return {};
  }
  // Keeps the memory of its texts.
  void clear();
};

// It may take the event, and leave any other in its place.
using TraceVisitor = std::function<void(TraceEvent&)>;

// Makes it valid UTF-8, of at most so many bytes.
void assign_text(std::string& out, std::string_view text, size_t most_bytes = TraceEvent::kLongestText);

// "7" for 7, 7.0, 7e0 and 0x7. What is no whole number stays as it is.
std::string canonical_id(std::string_view text);
// The leading whole number if it is positive, or else 0.
int64_t whole_number(std::string_view text);

struct NotATrace : Error {
  explicit NotATrace(const Error& error) : Error(error) {}
};

// The file may hold several traces, one after another, or an event to a line, or be rocprofv3's. Throws NotATrace where
// it is none of those. Where it only goes wrong after some events, returns how.
std::optional<std::string> read_trace(const std::string& path, const TraceVisitor& visit, const Progress& progress);

}  // namespace wg::capture
