// Runs any program with the recorders loaded into it, and writes what they see into a capture.
#pragma once

#include "capture/sources/program/part_options.h"
#include "capture/store/value_options.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct ProgramOptions {
  std::vector<std::string> program;  // with its arguments
  std::string capture_path;
  bool force = false;
  std::vector<std::string> command;  // as typed, to be kept in the capture
  ValueOptions values{.keep = Keep::None};
  // The passes that get snapshots, counted from 1 in each process.
  int64_t first_pass = 1;
  int64_t last_pass = INT64_MAX;
  // For CUDA: the launched kernels' modules, and the hardware counters of the passes that are chosen.
  bool code = false;
  bool counters = false;
  bool sample = false;        // stall samples, which need the code
  bool omits_source = false;  // the text of the user's files
  bool memory = false;        // each allocation
  PartOptions part;
};

struct RecordedProgram {
  int status = 0;            // as a shell reports it
  std::string capture_path;  // the partial path, where the capture is incomplete and an older one was to be replaced
  bool is_hurried = false;   // The user has stopped a long recording of values, and is not kept waiting for its index.
};

// If the capture cannot be written, the program still runs to its end before this throws, and what was committed stays.
// `tell` gets what the user should know at once.
RecordedProgram record_program(const ProgramOptions& options, const Progress& progress,
                               const std::function<void(const std::string&)>& tell);

}  // namespace wg::capture
