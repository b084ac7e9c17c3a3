#include "capture/code/debugger/debugged_pass.h"

#include <fmt/format.h>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::debugger {

using namespace emulator;
using capture::CapturedLaunch;

namespace {

// PTX does not say what its pointers point to, but the capture does.
void type_the_buffers(CapturedLaunch& captured) {
  for (Object& object : captured.program.objects) {
    if (object.binding >= captured.slots.size()) continue;
    const CapturedLaunch::Slot& slot = captured.slots[object.binding];
    const std::optional<capture::Value>& value = slot.after ? slot.after : slot.before;
    for (const Type type : {Type::E4M3, Type::E5M2, Type::F16, Type::BF16, Type::F32, Type::F64}) {
      if (value && capture::float_dtype(type) == value->dtype) object.element = type;
    }
  }
}

CapturedLaunch load_runnable(const capture::Reader& reader, capture::Id pass) {
  CapturedLaunch captured = capture::load_launch(reader, pass);
  if (!captured.program.unsupported.empty())
    throw bad_input("the emulator cannot run pass {}: it lacks {}", pass,
                    fmt::join(captured.program.unsupported, ", "));
  if (captured.stage == "ptx") type_the_buffers(captured);
  return captured;
}

// It compares before the run's writes are undone.
class Comparer final : public capture::WriteLog {
 public:
  Comparer(const capture::Reader& reader, CapturedLaunch& captured)
      : WriteLog(captured), reader_(reader), launch_(captured) {}

  void finish(Workgroup& /*workgroup*/) override {
    agreement = capture::compare_outputs(reader_, launch_, *this, false);
  }

  capture::Agreement agreement;

 private:
  const capture::Reader& reader_;
  CapturedLaunch& launch_;
};

std::string describe(const capture::Agreement& agreement) {
  using Verdict = capture::Agreement::Verdict;
  if (agreement.verdict == Verdict::NotCompared)
    return "Its workgroup stores nothing that can be compared with the device's output.";
  if (agreement.verdict == Verdict::Differs)
    return fmt::format("The emulation differs from the device: {}.", agreement.detail);
  return fmt::format("The emulation agrees with the device{} in the {} that the workgroup stores.",
                     agreement.verdict == Verdict::WithinRounding ? ", within rounding," : "",
                     counted(agreement.elements, "element", "elements"));
}

}  // namespace

DebuggedPass::DebuggedPass(const capture::Reader& reader, capture::Id pass)
    : captured(load_runnable(reader, pass)),
      runner(captured.program, captured.launch),
      names(captured.program, captured.stage == "ptx"),
      texts(captured.program, captured.stage, captured.code) {}

Level DebuggedPass::best_level() const {
  return has_source_lines(program()) && texts.has_any_source() ? Level::Source : Level::Assembly;
}

std::optional<Element> element_at(const CapturedLaunch& captured, uint64_t address) {
  std::optional<Element> found;
  for (size_t i = 0; i < captured.slots.size(); ++i) {
    const CapturedLaunch::Slot& slot = captured.slots[i];
    const std::optional<capture::Value>& value = slot.after ? slot.after : slot.before;
    const uint64_t offset = address - captured.launch.bindings[i].address;
    if (!value || offset >= static_cast<uint64_t>(value->size()) || (found && !slot.after)) continue;
    const int64_t in_memory = static_cast<int64_t>(offset) / size_in_bytes(value->dtype, 1);
    const int64_t length = slot.order.length;
    const int64_t inner = slot.order.inner;
    const int64_t outer = in_memory / (length * inner);
    found = {&slot, (outer * length + in_memory % length) * inner + in_memory / length % inner};
  }
  return found;
}

DebuggedThread debug_thread(const capture::Reader& reader, DebuggedPass& pass, const ThreadChoice& choice,
                            const Progress& progress) {
  std::optional<ThreadId> chosen = choice.thread;
  std::optional<uint64_t> address;
  if (choice.element) {
    const auto [slot, element] = *choice.element;
    address = pass.captured.address_of(slot, element);
    if (!chosen) chosen = pass.runner.writer_of(*address);
    if (!chosen)
      throw bad_input("no thread of pass {} writes element {} of slot {}", pass.captured.pass.id, element, slot);
  }
  Comparer comparer(reader, pass.captured);
  DebuggedThread thread{
      record_trace(pass.runner, chosen.value_or(ThreadId()), choice.most_instructions, progress, comparer)};
  thread.steps = cut_into_steps(pass.program(), thread.trace, choice.level.value_or(pass.best_level()));
  if (thread.trace.ending.kind == Ending::Kind::Finished) thread.agreement = comparer.agreement;
  if (const auto index = first_nan(pass.program(), thread.trace)) thread.first_nan = step_holding(thread.steps, *index);
  if (const auto index = address ? last_store(thread.trace, *address) : std::nullopt)
    thread.store = step_holding(thread.steps, *index);
  return thread;
}

std::string describe_outcome(const DebuggedPass& pass, const DebuggedThread& debugged) {
  const Trace& trace = debugged.trace;
  if (trace.ending.kind == Ending::Kind::Finished) return describe(debugged.agreement);
  if (trace.ending.kind == Ending::Kind::Stopped)
    return fmt::format("Only the thread's first {} instructions are kept.", trace.instructions.size());
  const Place& place = pass.program().place_of(trace.ending.pc);
  const std::string line = pass.texts.describe(
      place.file != kNone && place.line != 0 ? Line{place.file, place.line} : Line{Line::kAssembly, place.assembly});
  const std::string thread = format_position(pass.runner.position_of(trace.ending.thread));
  if (trace.ending.kind == Ending::Kind::Trap) return fmt::format("Thread {} traps at {}.", thread, line);
  if (trace.ending.kind == Ending::Kind::Deadlock) return fmt::format("Thread {} waits for ever at {}.", thread, line);
  return fmt::format("The workgroup was stopped at the step limit, with thread {} at {}.", thread, line);
}

std::vector<std::string> call_stack(const DebuggedPass& pass, const Step& step) {
  const Program& program = pass.program();
  std::vector<std::string> frames;
  for (uint32_t at = step.place; at != kNone;) {
    const Place& place = program.places[at];
    const Call& call = program.calls[place.call];
    const std::string function = call.function.empty() ? pass.captured.launch.entry : call.function;
    frames.push_back(place.file == kNone
                         ? function
                         : fmt::format("{} at {}", function, pass.texts.describe({place.file, place.line})));
    at = call.caller;
  }
  return frames;
}

}  // namespace wg::debugger
