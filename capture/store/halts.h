// What each recorded process had launched and not finished: when it ended, or now, if it is stuck and still recorded.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

// Or other work that holds launches up: a copy, a host function, a wait, or a thread's call that waits for other
// ranks. That has no pass and an empty grid.
struct UnfinishedLaunch {
  enum class State {
    Running,
    Unseen,   // The first of its queue that was not seen to finish. A later one may have been running.
    Waiting,  // The first of its queue, which waits for another's work.
    Queued
  };
  Id pass = 0;  // 0 while its process is being recorded, since it may yet finish.
  int64_t queue = 0;
  State state = State::Queued;
  std::string name;
  Extent grid;
  bool is_in_graph = false;
  int64_t correlation = 0;
  Id scope = 0;
  Id stack = 0;
  Id arguments = 0;
  int64_t launched_ns = 0;
  // Of one that is not queued: when all before it had finished, and how many are queued behind it.
  int64_t since_ns = 0;
  int64_t behind = 0;

  bool is_kernel() const { return pass != 0 || grid.x != 0 || grid.y != 0 || grid.z != 0; }
};

struct Halt {
  enum class Cause { Failure, Killed, Exit, Live };
  struct Failure {
    std::string kind;   // "illegal_address", "assertion", "kernel_failure" or "device_lost"
    std::string error;  // In the driver's words.
    std::string call;   // The one in which the program learnt of it, if it did.
    Id device = 0;
    Id stack = 0;  // Of that call.
  };
  // Of the queued launches, only this many are stored.
  static constexpr int64_t kMostQueued = 4096;

  Id id = 0;  // One to a recorder, and so with gaps.
  Id process = 0;
  Cause cause = Cause::Live;
  Failure failure;
  int64_t seen_ns = 0;     // When the recorder last looked at the device.
  int64_t written_ns = 0;  // Unix time.
  int64_t count = 0;       // Of all the unfinished launches.
  // In the order in which they were made.
  std::vector<UnfinishedLaunch> launches;
};

std::string_view name_of(UnfinishedLaunch::State state);
std::string_view name_of(Halt::Cause cause);

// These take a Writer's next_record(). The first replaces the halt with that id, and the second leaves its launches.
void write_halt(Database& database, const Halt& halt);
void prolong_halt(Database& database, Id halt, int64_t seen_ns);
void remove_halt(Database& database, Id halt);

// Their processes, queues and passes exist.
std::vector<Halt> read_halts(const Reader& reader);

}  // namespace wg::capture
