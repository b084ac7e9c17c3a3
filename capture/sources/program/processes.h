// Follows every recorded process of the program, from the arrival of its spool to its end.
#pragma once

#include <list>

#include "capture/sources/program/endings.h"
#include "capture/sources/program/merger.h"
#include "capture/sources/program/recorded_process.h"
#include "capture/sources/program/unrecorded.h"

namespace wg::capture {

class Processes {
 public:
  Processes(Recording& recording, SpoolListener& listener) : recording_(recording), listener_(listener) {}

  // Merges some of the records that are waiting, and returns whether there were any. Once the wait for processes is
  // over, no more spools are taken in.
  bool advance(const Child& child, bool is_over);
  // With --last, writes the capture anew without its old passes, once they are most of it.
  void drop_expired_if_many();
  bool is_any_running() const;
  // Whether any that has ended still has records waiting.
  bool has_backlog() const;
  // Notes in the capture whatever cut it short. The program must have ended.
  Completeness finish(const Child& child, std::vector<Descendant> abandoned);

  int64_t count() const { return count_; }

 private:
  struct Followed {
    Followed(Recording& recording, Arrival arrival, int64_t place);

    RecordedProcess process;
    int64_t ordinal;
    int64_t earlier_signals;  // Those that were served before it began.
    int64_t told_signals = 0;
    std::optional<LastSeconds> recent;  // With --last.
    int64_t dropped_bytes = 0;          // Of its spool, which the capture no longer holds.
    std::optional<Merger> merger;       // Until it has ended.
    std::optional<Halt::Cause> cause;   // From then on.
  };

  void finish_merging(Followed& followed, Halt::Cause cause);
  void note_end(Followed& followed, const Child& child);
  void lose_spool();
  void note_lost_spools(int64_t count);
  void drop_expired();
  // Returns whether there were any.
  bool note_unrecorded();

  Recording& recording_;
  SpoolListener& listener_;
  std::list<Followed> followed_;
  std::list<Followed> finished_;  // With --last, those that have ended.
  std::vector<EndedProcess> ended_;
  UnrecordedProcesses unrecorded_;
  int64_t count_ = 0;
  int64_t lost_spools_ = 0;
  bool are_spools_whole_ = true;
  bool has_searched_since_over_ = false;
};

}  // namespace wg::capture
