// Runs a model and records it: its latency, its passes' times and its values, each from runs of their own.
#pragma once

#include <optional>

#include "capture/store/value_options.h"
#include "engine/gpu/runner.h"
#include "engine/onnx/import.h"

namespace wg::capture {

struct FirstFault {
  std::string kind;
  std::string node;                // empty for a fault of a kernel
  std::vector<std::string> group;  // the nodes that its kernel works on
};

struct RecordOptions {
  std::string model_path;
  std::string capture_path;
  bool force = false;
  std::vector<std::string> command;  // as typed, to be kept in the capture
  std::string device;                // empty for the best one
  ImportOptions import;
  PlanOptions plan;
  TuneOptions tuning;
  std::optional<int64_t> runs;  // of each kind; by default 20, or fewer of a slow model
  bool needs_outputs = true;    // With 0 runs, they take a run of their own.
  ValueOptions values;
  bool check = false;              // compares every group with the reference
  bool counters = false;           // of the passes that values.only chooses
  bool is_self_contained = false;  // holds large weights itself, too
  ProgramEdit edit;
  FirstFault* first_fault = nullptr;  // is filled in, and left with no kind if there is none
};

struct Recorded {
  std::vector<Tensor> outputs;  // the model's
  bool is_faulty = false;
};

// Bad input is refused before the capture is touched, and stopping through `progress`
// leaves one that is marked incomplete.
Recorded record_model(const RecordOptions& options, const Progress& progress = no_progress,
                      const std::function<void(const std::string&)>& notice = {});

}  // namespace wg::capture
