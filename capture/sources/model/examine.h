// Goes through a run group by group, and finds the faults that show in it.
#pragma once

#include "capture/sources/model/findings.h"
#include "engine/gpu/runner.h"
#include "engine/onnx/import.h"

namespace wg::capture {

// What a run with a probe on everything saw.
struct Seen {
  const std::vector<Probe>& probes;
  const std::vector<TensorStats>& stats;  // by probe
};

// Looks closely only at the groups whose statistics show a NaN or an Inf, or allow a bad index. Given the model, it
// also tries each group on poisoned memory and compares it with the reference, whose values it keeps within the budget.
// `findings` must hold the passes.
void examine(Writer& writer, Runner& runner, const Seen& seen, const Model* model, int64_t budget_bytes,
             ModelFindings& findings, const Progress& progress);

}  // namespace wg::capture
