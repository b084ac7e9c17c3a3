// Runs one captured pass again on its captured inputs, and an edit of its kernel beside it.
#pragma once

#include "capture/code/stages.h"
#include "capture/sources/replay/verdict.h"

namespace wg::capture {

struct ReplayOptions {
  Id pass = 0;
  std::string device;  // Empty for the best one of the kernel's API.
  // These four make an edit. With no source, it is the captured kernel on another grid.
  std::string source;
  std::optional<Extent> grid;
  std::optional<Extent> block;          // On CUDA.
  std::optional<int64_t> shared_bytes;  // On CUDA, the dynamic shared memory.
  std::vector<std::string> expected;    // "FILE.npy" or "SLOT=FILE.npy".
  std::optional<double> tolerance;
  PreprocessorFlags source_flags;
};

struct Replay {
  struct Version {
    Extent grid;
    Extent workgroup;
    std::vector<Code> code;
    std::vector<int64_t> times_ns;
    Outcome outcome;
    std::vector<SlotVerdict> verdicts;  // The original's against the capture, and the edit's against the original.

    int64_t median_ns() const;
    int64_t spread_ns() const;  // Between the quartiles.
  };

  Scene scene;
  DeviceInfo device;
  std::vector<Diagnostic> diagnostics;  // Of the edit.
  bool compiles = true;                 // If not, nothing has run.
  Version original;
  std::optional<Version> edited;
  std::vector<Expectation> expectations;
  std::vector<SlotVerdict> against_expectations;  // Of the edit or, where there is none, of the original.
  // The user gave a tolerance and no expectation, and so asks that the edit stay near the original.
  bool holds_edit_to_original = false;
  std::vector<std::string> notices;
};

// `progress` is called before each run of a kernel, so a long silence is a kernel that hangs.
Replay replay_pass(const Reader& reader, const ReplayOptions& options, const Progress& progress);

// What is wrong with the edit or, where there is none, with the replay: "mismatch", "unwritten" and "overrun". Beside
// an edit, what is wrong with the original is a warning. They name no pass.
std::vector<Fault> faults_of(const Replay& replay);
// Where the edit writes other values than the original, and that is no fault. Their kind is "difference".
std::vector<Fault> differences_of(const Replay& replay);
// Sentences on the times, and on the values where they are right.
std::vector<std::string> summarise(const Replay& replay);

}  // namespace wg::capture
