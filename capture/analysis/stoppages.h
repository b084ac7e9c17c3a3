// What the device was doing when it failed, when its program ended or was killed, or while it is stuck.
#pragma once

#include "capture/analysis/values/site.h"
#include "capture/store/halts.h"

namespace wg::capture {

// The launch at the front of a queue, or of a branch of a graph.
struct FrontLaunch {
  UnfinishedLaunch launch;
  std::string queue;
  bool is_on_host = false;  // A thread's call that waits for other ranks.
  PassSite site;
  std::vector<std::pair<std::string, std::string>> arguments;
  int64_t running_ns = 0;  // At least. 0 where that is unknown.
  std::string status;      // "was running on stream 7, in a graph, with 200 launches queued behind it"
};

struct Stoppage {
  // A failure's kind, "hang", or "in_flight" for work that was only cut short or is slow so far.
  std::string kind;
  Severity severity = Severity::Fault;
  std::string title;
  std::string detail;  // Sentences, as is the advice.
  std::string advice;
  Id process = 0;
  Halt::Cause cause = Halt::Cause::Live;
  std::string error;  // In the driver's words.
  int64_t unfinished_count = 0;
  // The likeliest to be the cause comes first.
  std::vector<FrontLaunch> fronts;
};

// One for each process with unfinished work or a failed device. Failures come first, and then the longest hangs.
std::vector<Stoppage> find_stoppages(const Reader& reader);

bool is_stoppage_kind(std::string_view kind);

// Its status, scope, line and arguments, in sentences.
std::string describe(const FrontLaunch& front);

}  // namespace wg::capture
