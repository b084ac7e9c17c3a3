#include "app/desktop/empty_views.h"

namespace wg {

QString why_empty(const QString& view, const OpenCapture& capture) {
  const bool has_values = !capture.passes_with_values.empty();
  const bool has_bindings = capture.has_bindings;
  const auto unless = [](bool has_data, const char* reason) { return has_data ? QString() : reason; };
  if (view == "Summary" || view == "Compare") return {};
  if (view == "Ranks") {
    const auto is_rank = [](const capture::Process& process) { return process.rank.has_value(); };
    return unless(std::ranges::any_of(capture.reader.processes(), is_rank),
                  "This capture is not of a distributed job.");
  }
  if (view == "Memory")
    return unless(has_bindings || capture.has_allocations,
                  "No buffers or allocations were recorded. --memory records them.");
  if (view == "Faults" && !capture.faults.empty()) return {};
  if (capture.timing.steps.empty()) return "This capture has no passes. Summary says why.";
  if (view == "Source")
    return unless(capture.has_stacks, "This capture does not say which lines its passes came from.");
  if (view == "Graph" || view == "Trace" || view == "Tuning" || view == "Tiles")
    return unless(capture.has_tensors(), "This needs a model's graph of tensors.");
  if (view == "Tensor" || view == "Origin")
    return unless(has_values, "No values were kept. --buffers stats or --buffers all keeps them.");
  if (view == "Code" || view == "Replay") return unless(capture.has_code, "No code was kept. --code keeps it.");
  if (view == "Debug")
    return unless(capture.has_code && has_values,
                  "A thread is stepped from its code and its inputs: --code --buffers all.");
  if (view == "Roofline") {
    return unless(capture.has_tensors() || capture.has_operators || capture.has_counters,
                  "No bytes or FLOPs are known. --counters reads them.");
  }
  if (view == "Faults") {
    if (capture.could_emulate() && !capture.has_tensors()) return {};
    return capture.coverage.has_looked ? "No fault was found." : "No values were kept to look for faults in.";
  }
  if (view == "Errors")
    return unless(!capture.comparisons.all().empty(), "No errors were taken. run --check takes them.");
  if (view == "Bindings") return unless(has_bindings, "No bindings were recorded.");
  return {};
}

}  // namespace wg
