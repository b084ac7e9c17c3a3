// What the way in which each process ended says of the capture.
#pragma once

#include "engine/base/process.h"

namespace wg::capture {

// From the best to the worst.
enum class Completeness {
  Complete,
  Stopped,  // on purpose, as a long run often is
  Broken,   // by a crash or a kill, which may have left the device hanging, or by a loss of records
};

struct EndingReport {
  Completeness completeness = Completeness::Complete;
  std::string notice;  // empty for an ordinary end
};

struct EndedProcess {
  int id = 0;
  std::optional<Ending> ending;  // where it is known
  bool is_worker = false;        // of its parent, which runs the same program
  bool had_passes_in_flight = false;
};

EndingReport judge_program(const Ending& program);
// One that had a recorder in it, other than the program itself.
EndingReport judge_process(const EndedProcess& process, const Ending& program);

}  // namespace wg::capture
