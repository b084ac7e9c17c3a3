#include "capture/analysis/kernels/kernel_findings.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "engine/base/scan.h"

namespace wg::capture {
namespace {

using emulator::Finding;
using emulator::kNone;
using emulator::Space;

KernelThread thread_of(const CapturedLaunch& captured, const emulator::ThreadId& id) {
  KernelThread thread{id.workgroup, id.local};
  for (size_t axis = 0; axis < 3; ++axis)
    thread.global[axis] = int64_t{id.workgroup[axis]} * captured.program.block[axis] + id.local[axis];
  return thread;
}

// As `debug --thread` takes it.
std::string describe(const KernelThread& thread) { return fmt::format("thread {}", fmt::join(thread.global, ",")); }

std::string describe(const KernelAddress& address) {
  if (address.name.empty())
    return fmt::format("{} address {:#x}", address.space, static_cast<uint64_t>(address.offset));
  if (!address.element.empty()) return address.element;
  return fmt::format("byte {} of {}", address.offset, address.name);
}

// Where it lies in one of the slots, if `object` is none.
KernelAddress address_of(const CapturedLaunch& captured, Space space, uint64_t address, uint32_t object) {
  constexpr std::string_view kSpaces[] = {"global", "shared", "private", "parameter"};
  KernelAddress found{.space = std::string(kSpaces[emulator::mode_of(space)]), .offset = static_cast<int64_t>(address)};
  const auto place_in = [&](const auto& range) {
    found.name = range.name.empty() ? fmt::format("a {} variable", found.space) : range.name;
    found.offset = static_cast<int64_t>(address - range.address);
    if (space != Space::Global) found.offset = static_cast<int32_t>(found.offset);
    found.size = static_cast<int64_t>(range.size);
  };
  if (object != kNone && captured.program.objects[object].space == space) {
    const emulator::Object& variable = captured.program.objects[object];
    place_in(variable);
    if (variable.path) found.element = variable.path(found.offset);
    if (variable.binding != kNone) found.slot = captured.launch.bindings[variable.binding].slot;
    return found;
  }
  uint64_t nearest = UINT32_MAX;
  for (const emulator::Binding& binding : captured.launch.bindings) {
    const uint64_t end = binding.address + binding.size;
    const uint64_t gap = address < binding.address ? binding.address - address : std::max(address + 1, end) - end;
    if (space != Space::Global || gap >= nearest) continue;
    nearest = gap;
    place_in(binding);
    found.slot = binding.slot;
  }
  return found;
}

std::string neighbour_at(const Reader& reader, const CapturedLaunch& captured, const Finding& finding,
                         const KernelAddress& address) {
  if (address.offset >= 0 && address.offset < address.size) return "";
  if (finding.space != Space::Global) {
    const uint32_t object = emulator::object_at(captured.program, finding.space, *finding.address);
    return object == kNone ? "" : captured.program.objects[object].name;
  }
  for (const emulator::Binding& binding : captured.launch.bindings) {
    if (*finding.address - binding.address < binding.size) return binding.name;
  }
  if (!address.slot) return "";
  const Binding& binding = captured.slots[captured.index_of(*address.slot)].binding;
  const int64_t offset = binding.offset + address.offset;
  for (const PlannedTensor& tensor : reader.tensors()) {
    const bool is_live = tensor.first_step <= captured.pass.step && captured.pass.step <= tensor.last_step;
    if (is_live && tensor.buffer == binding.buffer && offset >= tensor.offset && offset < tensor.offset + tensor.size)
      return tensor.name;
  }
  return "";
}

std::string_view verb_of(Finding::Use use) { return use == Finding::Use::Read ? "reads" : "writes"; }

void word_missing_wait(const Finding& finding, KernelFinding& told) {
  const CodePlace& other = *told.other_place;
  const std::string work = other.opcode.starts_with("wgmma") ? "product" : "copy";
  const std::string what = told.address ? describe(*told.address) : "a sum";
  told.fault.detail =
      fmt::format("At {}, {} {} {}. ", describe(told.place), describe(told.threads[0]), verb_of(finding.use), what);
  if (finding.lack == Finding::Lack::ProxyFence) {
    told.headline = fmt::format("a store is not fenced before an asynchronous {}", work);
    told.fault.detail +=
        fmt::format("The {} at {} reads it through another proxy, and may not see that.", work, describe(other));
    told.fault.advice = "Put fence.proxy.async after the store.";
    return;
  }
  told.headline = fmt::format("an asynchronous {} is not waited for", work);
  told.fault.detail += fmt::format("The {} that {} began at {} may still be {} it.", work, describe(told.threads[1]),
                                   describe(other), finding.other_use == Finding::Use::Read ? "reading" : "writing");
  told.fault.advice =
      "Wait for its group or its mbarrier first. Where another thread does that, put a barrier after the wait.";
}

void word_race(const Finding& finding, KernelFinding& told) {
  if (finding.lack != Finding::Lack::Order) return word_missing_wait(finding, told);
  const bool spans_workgroups = told.threads[0].workgroup != told.threads[1].workgroup;
  told.headline = fmt::format("two threads race on {}", told.address->name.empty() ? "memory" : told.address->name);
  told.fault.detail =
      fmt::format("At {}, {} {} {}. At {}, {} {} it too, and nothing orders the two.", describe(told.place),
                  describe(told.threads[0]), verb_of(finding.use), describe(*told.address), describe(*told.other_place),
                  describe(told.threads[1]), verb_of(finding.other_use));
  told.fault.advice = spans_workgroups
                          ? "They are in different workgroups: use atomics, separate buffers or a second pass."
                          : "Put a barrier between them, or use atomics.";
}

void word_barrier(KernelFinding& told) {
  told.headline = "not all threads come to a barrier";
  told.fault.detail = fmt::format("At {}, {} waits", describe(told.place), describe(told.threads[0]));
  if (told.other_place) {
    told.fault.detail += fmt::format(", while {} waits at {}.", describe(told.threads[1]), describe(*told.other_place));
  } else if (told.threads.size() > 1) {
    told.fault.detail += fmt::format(", but {} has finished without coming there.", describe(told.threads[1]));
  } else {
    told.fault.detail += " for threads that never come.";
  }
  told.fault.advice = "Move the barrier out of the condition, or keep every thread in the loop.";
}

void word_outer_texel(KernelFinding& told) {
  told.headline = fmt::format("a thread reads outside the image {}", told.address->name);
  told.fault.detail = fmt::format("At {}, {} reads a texel outside it, and uses the value, which is undefined.",
                                  describe(told.place), describe(told.threads[0]));
  told.fault.advice = "Clamp the coordinates, or turn on robustImageAccess.";
}

void word_overrun(const Finding& finding, KernelFinding& told) {
  const KernelAddress& address = *told.address;
  const std::string& name = address.name.empty() ? address.space + " memory" : address.name;
  const bool is_inside = finding.index && address.offset >= 0 && address.offset < address.size;
  told.headline = fmt::format("a thread {} outside {}{}", verb_of(finding.use), is_inside ? "an array in " : "", name);
  std::string& detail = told.fault.detail;
  detail = fmt::format("At {}, {} {} {}", describe(told.place), describe(told.threads[0]), verb_of(finding.use),
                       describe(address));
  if (finding.index) {
    detail += fmt::format(", by index {} into an array of {}.", (*finding.index)[0], (*finding.index)[1]);
  } else if (finding.is_in_gap) {
    detail += ", which its strides leave between two elements.";
  } else {
    if (!address.element.empty()) detail += fmt::format(" at byte {}", address.offset);
    detail += address.name.empty() ? "." : fmt::format(", but {} has {} bytes.", address.name, address.size);
  }
  if (!told.neighbour.empty()) detail += fmt::format(" That is where {} lies.", told.neighbour);
  told.fault.advice = finding.is_in_gap ? "Give the kernel the strides, or make the tensor contiguous."
                                        : "Test the index against the length first.";
  if (finding.kind == Finding::Kind::Unbounded) {
    told.fault.severity = Severity::Warning;
    detail += " Nothing states where the tensor ends, so the two may be one.";
  }
  if (!finding.is_unused) return;
  told.fault.severity = Severity::Warning;
  detail += " The value is not used.";
  if (!finding.is_in_gap)
    told.fault.advice = "Test the index against the length first, or turn on robust buffer access.";
}

void word_uninitialised(const Finding& finding, KernelFinding& told) {
  const std::string_view use =
      finding.other_use == Finding::Use::Write
          ? "stores it"
          : (finding.other_use == Finding::Use::Address ? "makes an address of it" : "branches on it");
  told.headline = "a value is used before anything has set it";
  told.fault.detail =
      fmt::format("At {}, {} reads {} before anything has written it. At {}, {} {}.", describe(told.place),
                  describe(told.threads[0]), told.address ? describe(*told.address) : "a variable",
                  describe(*told.other_place), describe(told.threads[1]), use);
  if (finding.address && finding.space == Space::Global)
    told.fault.detail += " No pass or copy has written that memory since it was allocated.";
  told.fault.advice = "Give it a first value.";
}

KernelFinding start_finding(const CapturedLaunch& captured, std::string kind, emulator::Pc pc,
                            const emulator::ThreadId& thread) {
  return {.fault = {.kind = std::move(kind), .pass = captured.pass.id},
          .place = place_of(captured, pc),
          .threads = {thread_of(captured, thread)}};
}

}  // namespace

CodePlace place_of(const CapturedLaunch& captured, emulator::Pc pc) {
  const emulator::Program& program = captured.program;
  const emulator::Place& place = program.place_of(std::min<size_t>(pc, program.instructions.size() - 1));
  CodePlace found{.line = place.line, .opcode = place.opcode, .assembly = place.assembly};
  if (place.file == kNone || place.line == 0) return found;
  found.file = program.files[place.file].name;
  std::string_view rest = program.files[place.file].text;
  for (uint32_t line = 1; line < place.line && !rest.empty(); ++line) scan::next_line(rest);
  found.text = scan::trimmed(scan::next_line(rest));
  return found;
}

std::string describe(const CodePlace& place) {
  if (place.line == 0) return fmt::format("instruction {} ({})", place.assembly, place.opcode);
  return place.file.empty() ? fmt::format("line {}", place.line)
                            : fmt::format("{}:{}", std::filesystem::path(place.file).filename().string(), place.line);
}

std::string describe(const NonFiniteSource& source) {
  const std::string value = std::isnan(source.value) ? "NaN" : (source.value > 0 ? "Inf" : "-Inf");
  if (source.how != NonFiniteSource::How::Computed) {
    return fmt::format("{} takes {} {}", source.place.opcode,
                       source.how == NonFiniteSource::How::Constant ? "the constant" : "a loaded", value);
  }
  std::string text = source.place.opcode;
  if (!source.operands.empty()) text += fmt::format("({:.7g})", fmt::join(source.operands, ", "));
  text += fmt::format(" gives {} in {}, in {}", value, source.type, describe(source.thread));
  return source.cause ? fmt::format("{}; the infinity was made at {}", text, describe(*source.cause)) : text;
}

bool is_of_image(const CapturedLaunch& captured, const Finding& finding) {
  const uint32_t binding = finding.object == kNone ? kNone : captured.program.objects[finding.object].binding;
  return finding.kind == Finding::Kind::OutOfBounds && binding != kNone && captured.launch.bindings[binding].image;
}

KernelFinding explain(const Reader& reader, const CapturedLaunch& captured, const Finding& finding) {
  constexpr const char* kKinds[] = {"race",          "divergent_barrier", "out_of_bounds",
                                    "uninitialised", "unknown_memory",    "out_of_bounds"};
  KernelFinding told = start_finding(captured, kKinds[emulator::mode_of(finding.kind)], finding.pc, finding.thread);
  told.fault.count = static_cast<int64_t>(finding.count);
  if (finding.other_pc != kNone) told.other_place = place_of(captured, finding.other_pc);
  if (finding.other_thread) told.threads.push_back(thread_of(captured, *finding.other_thread));
  if (finding.address) {
    told.address = address_of(captured, finding.space, *finding.address, finding.object);
    told.fault.tensor = told.address->name;
    told.fault.slot = told.address->slot.value_or(0);
  }
  switch (finding.kind) {
    case Finding::Kind::Race: word_race(finding, told); break;
    case Finding::Kind::DivergentBarrier: word_barrier(told); break;
    case Finding::Kind::Uninitialised: word_uninitialised(finding, told); break;
    default:
      if (is_of_image(captured, finding)) {
        word_outer_texel(told);
        break;
      }
      told.neighbour = neighbour_at(reader, captured, finding, *told.address);
      word_overrun(finding, told);
      break;
  }
  return told;
}

KernelFinding explain(const CapturedLaunch& captured, const emulator::Ending& ending) {
  using Kind = emulator::Ending::Kind;
  const char* kind = ending.kind == Kind::Trap ? "trap" : (ending.kind == Kind::Deadlock ? "deadlock" : "step_limit");
  KernelFinding told = start_finding(captured, kind, ending.pc, ending.thread);
  const std::string where = fmt::format("At {}, {}", describe(told.place), describe(told.threads[0]));
  if (ending.kind == Kind::Trap) {
    told.headline = "a thread traps";
    told.fault.detail = where + " ends the kernel, as a failed assertion does.";
  } else if (ending.kind == Kind::Deadlock || ending.was_polling) {
    told.headline = "a thread waits without end";
    told.fault.detail = where + " waits for what no thread of its workgroup does.";
  } else {
    told.headline = "a loop may have no end";
    told.fault.detail = fmt::format("{} is still running after {} steps of its workgroup.", where, ending.steps - 1);
  }
  // If the device finished the pass, it may only be the emulator that cannot.
  const bool did_finish = captured.pass.duration_ns > 0 || !captured.pass.disturbed;
  told.fault.severity = did_finish ? Severity::Warning : Severity::Fault;
  return told;
}

KernelFinding explain(const CapturedLaunch& captured, size_t slot, const NonFiniteSource& source) {
  const emulator::Binding& binding = captured.launch.bindings[slot];
  const bool is_nan = std::isnan(source.value);
  return {.fault = {.kind = is_nan ? "nan" : "inf",
                    .pass = captured.pass.id,
                    .slot = binding.slot,
                    .tensor = binding.name,
                    .count = source.count,
                    .detail = fmt::format("The first is stored at byte {}.", source.first_offset)},
          .headline = fmt::format("{} is made, and stored in {}", is_nan ? "a NaN" : "an infinity", binding.name),
          .place = source.place,
          .other_place = source.cause,
          .threads = {source.thread},
          .address = KernelAddress{"global", binding.name, binding.slot, source.first_offset,
                                   static_cast<int64_t>(binding.size)},
          .source = source};
}

KernelFinding explain_lost_nan(const CapturedLaunch& captured, const emulator::NonFiniteWatch& watch, uint32_t origin,
                               uint64_t address) {
  const emulator::NonFiniteOrigin& made = watch.origins()[origin];
  KernelFinding told = start_finding(captured, "nan", made.pc, made.thread);
  told.source = source_of(captured, watch, origin);
  told.other_place = place_of(captured, made.lost_at);
  told.address = address_of(captured, Space::Global, address, kNone);
  told.headline = "a NaN is made, and turned into a number";
  told.fault.severity = Severity::Warning;
  told.fault.tensor = told.address->name;
  told.fault.slot = told.address->slot.value_or(0);
  told.fault.detail = fmt::format("At {}, {} drops the NaN, and what comes of it is stored at {}.",
                                  describe(*told.other_place), told.other_place->opcode, describe(*told.address));
  return told;
}

NonFiniteSource source_of(const CapturedLaunch& captured, const emulator::NonFiniteWatch& watch, uint32_t origin) {
  const emulator::NonFiniteOrigin& made = watch.origins()[origin];
  NonFiniteSource source{made.how,      place_of(captured, made.pc),
                         made.value,    std::string(emulator::name_of(made.type)),
                         made.operands, thread_of(captured, made.thread)};
  if (made.cause != kNone && watch.origins()[made.cause].how == NonFiniteSource::How::Computed)
    source.cause = place_of(captured, watch.origins()[made.cause].pc);
  return source;
}

}  // namespace wg::capture
