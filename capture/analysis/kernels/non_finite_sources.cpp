#include "capture/analysis/kernels/non_finite_sources.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "capture/analysis/kernels/captured_memory.h"
#include "engine/base/error.h"
#include "engine/emulator/writer_search.h"

namespace wg::capture {
namespace {

using emulator::Ending;
using emulator::kNone;

// About a second's worth.
constexpr uint64_t kFewSteps = 10'000'000;

// The offsets of the first, middle and last of the slot's NaNs and infinities. Without its bytes there are none.
std::vector<uint64_t> telling_offsets(const Reader& reader, const CapturedLaunch::Slot& slot) {
  if (!slot.after || !slot.after->has_bytes || !is_float(slot.after->dtype)) return {};
  const std::vector<std::byte> bytes = read_in_memory_order(reader, *slot.after, slot.order);
  const int64_t count = element_count(slot.after->shape);
  std::vector<uint64_t> offsets;
  const auto add_first = [&](int64_t index, int step) {
    while (index >= 0 && index < count && std::isfinite(load_real(slot.after->dtype, bytes.data(), index)))
      index += step;
    if (index >= 0 && index < count) offsets.push_back(size_in_bytes(slot.after->dtype, index));
  };
  add_first(0, 1);
  if (offsets.empty()) return {};
  add_first(count / 2, 1);
  add_first(count - 1, -1);
  return offsets;
}

// Runs workgroups under the watch, each once, while the budget lasts.
class Tracer {
 public:
  Tracer(CapturedLaunch& captured, uint64_t steps)
      : log(captured),
        watch(captured.program),
        captured_(captured),
        workgroup_(captured.program, captured.launch, {&log, &watch}),
        steps_left_(steps) {}

  // Each says whether the workgroups ran to their end.
  bool run_writer(uint64_t address) {
    const auto writer =
        emulator::find_writer(captured_.program, captured_.launch, address, std::min(steps_left_, kFewSteps));
    if (writer && done_.empty()) watch.focus_on(writer->thread);
    return writer && run(writer->thread.workgroup);
  }

  bool run_all_if_cheap() {
    const uint64_t count = emulator::count_of(captured_.launch.grid);
    for (uint64_t index = 0; index < count; ++index) {
      if (!done_.empty() && last_steps_ > std::min(steps_left_, kFewSteps) / (count - index)) return false;
      if (!run(emulator::id_of(index, captured_.launch.grid))) return false;
    }
    return true;
  }

  WriteLog log;
  emulator::NonFiniteWatch watch;

 private:
  bool run(const emulator::Dim3& id) {
    if (!done_.insert(id).second) return true;
    const Ending ending = workgroup_.run(id, steps_left_);
    last_steps_ = ending.steps + 1;
    steps_left_ -= std::min(steps_left_, last_steps_);
    return ending.kind == Ending::Kind::Finished;
  }

  CapturedLaunch& captured_;
  emulator::Workgroup workgroup_;
  std::set<emulator::Dim3> done_;
  uint64_t steps_left_;
  uint64_t last_steps_ = 0;
};

// A kernel that cannot be emulated only leaves the answer as it was.
template <typename Work>
auto if_it_can_be_emulated(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.cause() != Cause::BadInput) throw;
    return std::nullopt;
  }
}

std::optional<std::vector<NonFiniteSource>> trace_slot(const Reader& reader, Id pass, int64_t slot) {
  CapturedLaunch captured = load_launch(reader, pass);
  const size_t index = captured.index_of(slot);
  Tracer tracer(captured, kFewSteps);
  bool has_answer = tracer.run_all_if_cheap();
  if (!has_answer) {
    for (const uint64_t offset : telling_offsets(reader, captured.slots[index]))
      has_answer |= tracer.run_writer(captured.launch.bindings[index].address + offset);
  }
  if (!has_answer) return std::nullopt;
  return stored_sources(captured, index, tracer.log, tracer.watch);
}

std::optional<std::vector<NonFiniteSource>> trace_with_stand_ins(const Reader& reader, Id pass, int64_t slot,
                                                                 StandIn stand_in) {
  constexpr int64_t kMostStoodInFor = int64_t{512} << 20;
  int64_t bytes = 0;
  for (const Binding& binding : reader.bindings(reader.pass(pass))) bytes += binding.size;
  if (bytes > kMostStoodInFor) return std::nullopt;
  CapturedLaunch captured = load_launch(reader, pass, stand_in);
  Tracer tracer(captured, kFewSteps);
  if (!tracer.run_all_if_cheap()) return std::nullopt;
  return stored_sources(captured, captured.index_of(slot), tracer.log, tracer.watch);
}

std::optional<KernelFinding> trace_fault(const Reader& reader, const Fault& fault) {
  CapturedLaunch captured = load_launch(reader, fault.pass);
  const size_t index = captured.index_of(fault.slot);
  const uint64_t start = captured.launch.bindings[index].address;
  Tracer tracer(captured, emulator::Workgroup::kDefaultStepLimit);
  const auto is_of_kind = [&](const NonFiniteSource& source) {
    return source.how == NonFiniteSource::How::Computed && std::isnan(source.value) == (fault.kind == "nan");
  };
  if (fault.element) {
    const uint64_t address = captured.address_of(fault.slot, *fault.element);
    if (tracer.run_writer(address) && tracer.watch.origin_at(address) != kNone) {
      NonFiniteSource source = source_of(captured, tracer.watch, tracer.watch.origin_at(address));
      source.first_offset = static_cast<int64_t>(address - start);
      if (is_of_kind(source)) return explain(captured, index, source);
    }
  }
  // The element may be a word that holds two, or be summed by many workgroups.
  if (!tracer.run_all_if_cheap()) {
    for (const uint64_t offset : telling_offsets(reader, captured.slots[index])) tracer.run_writer(start + offset);
  }
  const std::vector<NonFiniteSource> sources = stored_sources(captured, index, tracer.log, tracer.watch);
  auto best = std::ranges::find_if(sources, is_of_kind);
  if (best == sources.end())
    best = std::ranges::find_if(sources, [](const NonFiniteSource& one) { return !one.place.opcode.empty(); });
  return best == sources.end() ? std::nullopt : std::optional(explain(captured, index, *best));
}

std::optional<Fault> trace_encoded(const Reader& reader, Id pass, const std::vector<int64_t>& slots) {
  CapturedLaunch captured = load_launch(reader, pass);
  Tracer tracer(captured, kFewSteps);
  tracer.run_all_if_cheap();
  for (const auto& [key, stores] : tracer.watch.computed_stores()) {
    NonFiniteSource source = source_of(captured, tracer.watch, key.first);
    if (!is_accident(source) || tracer.watch.origins()[key.first].lost_at != kNone) continue;
    for (const int64_t slot : slots) {
      const size_t index = captured.index_of(slot);
      const emulator::Binding& binding = captured.launch.bindings[index];
      if (stores.address - binding.address >= binding.size) continue;
      source.count = stores.count;
      source.first_offset = static_cast<int64_t>(stores.address - binding.address);
      Fault fault = explain(captured, index, source).fault;
      fault.detail = fmt::format("It stores them in a format of its own. At {}, {}. {}", describe(source.place),
                                 describe(source), fault.detail);
      return fault;
    }
  }
  return std::nullopt;
}

}  // namespace

// log(0) and x / 0 are usual ways to write a mask, and so is a cast of the largest float.
bool is_accident(const NonFiniteSource& source) {
  const auto is_deliberate = [](double operand) { return operand == 0 || std::abs(operand) > 1e38; };
  if (source.how != NonFiniteSource::How::Computed) return false;
  return std::isnan(source.value) || std::ranges::none_of(source.operands, is_deliberate);
}

std::optional<Fault> find_encoded_fault(const Reader& reader, Id pass, const std::vector<int64_t>& slots) {
  return if_it_can_be_emulated([&] { return trace_encoded(reader, pass, slots); });
}

std::vector<NonFiniteSource> stored_sources(CapturedLaunch& captured, size_t slot, const WriteLog& log,
                                            const emulator::NonFiniteWatch& watch) {
  const std::span<const uint8_t> marks = log.marks(slot);
  const uint64_t start = captured.launch.bindings[slot].address;
  std::vector<NonFiniteSource> sources;
  std::map<std::pair<uint32_t, int>, size_t> places;
  for (uint64_t offset = 0, size = 0; offset < marks.size(); offset += size) {
    DType dtype = log.type_at(slot, offset);
    // A float that is stored as an integer is known by its origin alone.
    if (const uint32_t origin = is_float(dtype) ? kNone : watch.origin_at(start + offset); origin != kNone) {
      if (watch.origins()[origin].how == NonFiniteSource::How::Computed)
        dtype = float_dtype(watch.origins()[origin].type).value_or(dtype);
    }
    size = size_in_bytes(dtype, 1);
    if (!is_float(dtype) || marks[offset] == WriteLog::kUnwritten) continue;
    const std::span<const std::byte> bytes = captured.launch.memory.bytes_at(start + offset, size);
    const double value = bytes.empty() ? 0 : load_real(dtype, bytes.data(), 0);
    if (std::isfinite(value)) continue;
    const uint32_t origin = watch.origin_at(start + offset);
    const auto [place, is_new] =
        places.try_emplace({origin, std::isnan(value) ? 0 : (value > 0 ? 1 : -1)}, sources.size());
    if (is_new) {
      sources.push_back(origin == kNone ? NonFiniteSource{NonFiniteSource::How::Loaded}
                                        : source_of(captured, watch, origin));
      sources.back().value = value;
      sources.back().first_offset = static_cast<int64_t>(offset);
    }
    ++sources[place->second].count;
  }
  return sources;
}

std::optional<std::vector<NonFiniteSource>> non_finite_sources(const Reader& reader, Id pass, int64_t slot) {
  return if_it_can_be_emulated([&] { return trace_slot(reader, pass, slot); });
}

std::optional<std::vector<NonFiniteSource>> non_finite_sources(const Reader& reader, Id pass, int64_t slot,
                                                               StandIn stand_in) {
  return if_it_can_be_emulated([&] { return trace_with_stand_ins(reader, pass, slot, stand_in); });
}

std::optional<KernelFinding> locate_fault(const Reader& reader, const Fault& fault) {
  if ((fault.kind != "nan" && fault.kind != "inf") || fault.moment != Moment::After) return std::nullopt;
  return if_it_can_be_emulated([&] { return trace_fault(reader, fault); });
}

}  // namespace wg::capture
