// A captured pass that is ready to be debugged, and one of its threads.
#pragma once

#include "capture/analysis/kernels/agreement.h"
#include "capture/code/debugger/names.h"
#include "capture/code/debugger/texts.h"

namespace wg::debugger {

class DebuggedPass {
 public:
  // Throws where the pass's code or inputs were not kept, or the emulator lacks something that it needs.
  DebuggedPass(const capture::Reader& reader, capture::Id pass);
  DebuggedPass(const DebuggedPass&) = delete;
  DebuggedPass& operator=(const DebuggedPass&) = delete;

  const emulator::Program& program() const { return captured.program; }
  // Source lines where there are any to show.
  Level best_level() const;

  capture::CapturedLaunch captured;
  Runner runner;
  Names names;
  Texts texts;
};

// The slot, and the element of its snapshot, that an address of global memory lies in.
struct Element {
  const capture::CapturedLaunch::Slot* slot = nullptr;
  int64_t index = 0;
};
std::optional<Element> element_at(const capture::CapturedLaunch& captured, uint64_t address);

struct DebuggedThread {
  Trace trace;
  std::vector<Step> steps;
  std::optional<size_t> first_nan;  // Among the steps, as is the next.
  std::optional<size_t> store;      // Of the element that was asked for.
  capture::Agreement agreement;     // Of all that its workgroup wrote.

  // The instruction that is about to run at a position among the steps.
  size_t index_before(size_t position) const {
    return position < steps.size() ? steps[position].first : trace.instructions.size();
  }
};

struct ThreadChoice {
  std::optional<emulator::ThreadId> thread;            // Left out, the writer of the element, or else the first.
  std::optional<std::pair<int64_t, int64_t>> element;  // A slot, and a flat index.
  std::optional<Level> level;
  size_t most_instructions = kMostInstructions;
};

// Throws where no thread writes the element.
DebuggedThread debug_thread(const capture::Reader& reader, DebuggedPass& pass, const ThreadChoice& choice,
                            const Progress& progress);

// A sentence on why the trace ends, or where the workgroup finished, on whether the device agrees with it.
std::string describe_outcome(const DebuggedPass& pass, const DebuggedThread& debugged);

// The functions that are running, each with its line, the innermost first.
std::vector<std::string> call_stack(const DebuggedPass& pass, const Step& step);

}  // namespace wg::debugger
