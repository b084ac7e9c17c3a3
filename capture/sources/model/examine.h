// Goes through a run group by group, and writes the faults that it finds.
#pragma once

#include "capture/store/writer.h"
#include "engine/gpu/runner.h"
#include "engine/onnx/import.h"

namespace wg::capture {

// What a run with a probe on everything saw.
struct Seen {
  const std::vector<Probe>& probes;
  const std::vector<TensorStats>& stats;  // by probe
  const std::vector<Id>& passes;          // by step
};

// Looks closely only at the groups whose statistics show a NaN or an Inf. Given the model, it also tries each group on
// poisoned memory and compares it with the reference, whose values it keeps within the budget. Returns the faulty
// groups.
std::vector<int> examine(Writer& writer, Runner& runner, const Seen& seen, const Model* model, int64_t budget_bytes,
                         const Progress& progress);

}  // namespace wg::capture
