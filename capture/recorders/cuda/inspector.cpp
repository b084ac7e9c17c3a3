#include "capture/recorders/cuda/inspector.h"

#include <stdexcept>
#include <utility>

#include "capture/recorders/cuda/trial_run.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using nvidia::check;
using spool::Access;

spool::Id lane_of(const CUpti_CallbackData& call, const KernelLaunch& launch, Catalog& catalog) {
  CUdevice device = 0;
  uint32_t stream = 0;
  NV(cuCtxGetDevice)(&device);
  const bool is_per_thread = launch.stream == CU_STREAM_PER_THREAD;  // NOLINT(performance-no-int-to-ptr)
  NV(cuptiGetStreamIdEx)(call.context, is_per_thread ? nullptr : launch.stream, is_per_thread ? 1 : 0, &stream);
  return catalog.stream_lane(device, stream);
}

// What only seems to be a float could be an index or a lock, and a kernel that read it changed could fail.
bool may_be_marked(const spool::SlotValues& values) {
  return values.use.reads == Access::No || values.type_source != spool::TypeSource::Guessed;
}

}  // namespace

Staging& Inspector::staging_of(CUcontext context) {
  std::optional<Staging>& staging = contexts_[context].staging;
  if (!staging) activities_.hide_stream(staging.emplace(context).stream_id());
  return *staging;
}

sass::MemoryUse Inspector::memory_use(const std::string& symbol, CUmodule module, const sass::Arguments& arguments) {
  constexpr size_t kMostKnown = 2048;
  if (known_uses_.size() > kMostKnown) known_uses_.clear();
  const sass::MemoryUse unknown = sass::unknown_memory_use(arguments.slot_count, "its machine code was not found");
  std::optional<sass::MemoryUse> agreed;
  for (const KernelCode& candidate : modules_.candidates(symbol, module)) {
    const auto [known, is_new] = known_uses_.try_emplace({candidate.cubin, symbol, arguments}, unknown);
    if (is_new) {
      if (const std::optional<MachineCode> code = cubin_machine_code(candidate.cubin->content, symbol))
        known->second = sass::find_memory_use(*code, arguments);
    }
    if (agreed && *agreed != known->second)
      return sass::unknown_memory_use(arguments.slot_count, "several kernels of its name differ in what they write");
    agreed = known->second;
  }
  return agreed.value_or(unknown);
}

// Returns whether the finder found anything.
bool Inspector::read_slot(CUcontext context, const Slot& slot, spool::Kept& kept,
                          const std::optional<NonFiniteFinder>& finder) {
  bool has_non_finite = false;
  const auto keep = [&](int64_t offset, std::span<const std::byte> part) {
    const spool::Kept added = spool_.keep(part, slot.binding.offset + offset);
    kept.pieces.insert(kept.pieces.end(), added.pieces.begin(), added.pieces.end());
    if (finder && !has_non_finite) has_non_finite = finder->find(part) < part.size();
  };
  staging_of(context).read(slot.pointer.address, slot.binding.size, slot.binding.offset, keep);
  return has_non_finite;
}

void Inspector::read_before(const CUpti_CallbackData& call, const KernelLaunch& launch, CUfunction function,
                            std::vector<ParameterSpan> spans) {
  const Signature& signature = catalog_.signature(call.symbolName);
  const std::string& arguments = current_.launch.arguments;
  if (spans.empty()) spans.push_back({0, arguments.size()});
  const FoundPointers found = find_pointers(signature, spans, arguments, allocations_);
  const sass::MemoryUse use = memory_use(signature.symbol, module_of(function), found.arguments);
  std::vector<Slot> slots = make_slots(signature, found, use);

  // Work on other streams would show as this kernel's changes.
  check(NV(cuCtxSynchronize)(), "waiting for earlier work");
  std::vector<size_t> marked;
  for (size_t index = 0; index < slots.size(); ++index) {
    spool::SlotValues& values = slots[index].values;
    const auto finder = values.use.writes != Access::No ? NonFiniteFinder::of(values.dtype) : std::nullopt;
    if (!read_slot(call.context, slots[index], values.before, finder)) {
      values.knows_rewrites = finder.has_value();
    } else if (may_be_marked(values)) {
      marked.push_back(index);
    }
  }
  current_.slots = std::move(slots);
  current_.unseen = use.unseen;
  if (!marked.empty() && use.unseen.empty() && !use.prints)
    find_rewrites({launch, spans, arguments, allocations_, staging_of(call.context)}, current_.slots, marked);
}

void Inspector::begin_counting(CUcontext context) {
  Context& own = contexts_[context];
  if (!std::exchange(own.has_tried_counters, true)) own.counters = std::make_unique<nvidia::Counters>();
  if (!own.counters) return;
  own.counters->begin();
  current_.counters = own.counters.get();
}

bool Inspector::before(const CUpti_CallbackData& call, const KernelLaunch& launch, int64_t number,
                       const ExpectedLaunch& expected) {
  const Signature& signature = catalog_.signature(call.symbolName);
  current_ = {.pass = {.number = number,
                       .scope = expected.scope,
                       .correlation = call.correlationId,
                       .disturbed = true,
                       .origin = expected.origin},
              .launch = {.grid = launch.grid, .attributes = describe_attributes(launch)}};
  CUfunction function = nullptr;
  std::vector<ParameterSpan> spans;
  try {
    function = function_of(launch);
    spans = parameter_spans(function);
    current_.pass.lane = lane_of(call, launch, catalog_);
  } catch (const std::runtime_error&) {
    return false;
  }
  const KernelCode code = request_.code ? modules_.code_of(signature.symbol, module_of(function)) : KernelCode{};
  current_.launch.kernel =
      catalog_.kernel(signature, shape_of(function, launch), code, describe_parameters(signature, spans));
  current_.launch.arguments = argument_bytes(launch, spans);
  try {
    if (request_.snapshots) read_before(call, launch, function, spans);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"unread", 1, signature.short_name + ": " + error.what()});
    if (current_.slots.empty()) current_.unseen = error.what();
  }
  try {
    if (request_.counters) begin_counting(call.context);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"counters", 1, error.what()});
  }
  // CUPTI's record could come before the launch is known, or once for each replay, so the pass is written from here.
  activities_.ignore(call.correlationId);
  // If the program ends inside this kernel, the capture can name it.
  spool_.add(spool::Submitted{number, current_.pass.lane, {catalog_.launch(current_.launch)}});
  spool_.flush();
  current_.pass.start_ns = spool::now_ns();
  return true;
}

spool::Counted Inspector::end_counting(const std::string& name) const {
  spool::Counted counted{current_.pass.number};
  if (current_.counters == nullptr) return counted;
  try {
    for (const auto& [counter, value] : current_.counters->end()) counted.counters.push_back({counter, value});
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"counters", 1, name + ": " + error.what()});
  }
  return counted;
}

spool::Values Inspector::read_after(CUcontext context) {
  spool::Values values{.number = current_.pass.number, .unseen = current_.unseen};
  for (Slot& slot : current_.slots) {
    read_slot(context, slot, slot.values.after);
    spool::CodeUse& use = slot.values.use;
    if (use.writes == Access::No && slot.values.after.pieces == slot.values.before.pieces) {
      slot.values.after = {};
    } else if (use.writes == Access::No) {
      // It was written through another pointer, whose tensor is interleaved with this one.
      use.writes = Access::Maybe;
      slot.binding.role = role_of(use);
    }
    current_.launch.bindings.push_back(slot.binding);
    values.slots.push_back(std::move(slot.values));
  }
  return values;
}

void Inspector::after(const CUpti_CallbackData& call, bool launched) {
  const std::string& name = catalog_.signature(call.symbolName).short_name;
  const spool::Counted counted = end_counting(name);
  spool::Pass& pass = current_.pass;
  spool::Values values;
  try {
    if (!launched) throw std::runtime_error("the driver refused the launch");
    check(NV(cuCtxSynchronize)(), "running it");
    pass.duration_ns = spool::now_ns() - pass.start_ns;
    values = read_after(call.context);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"unread", 1, name + ": " + error.what()});
    return spool_.flush();
  }
  values.launch = pass.launch = catalog_.launch(current_.launch);
  if (request_.snapshots) spool_.add(values);
  if (!counted.counters.empty()) spool_.add(counted);
  for (const spool::Counted::Counter& counter : counted.counters) {
    if (counter.name == "duration_ns") pass.duration_ns = static_cast<int64_t>(counter.value);
  }
  spool_.add(pass);
}

}  // namespace wg::cuda_recorder
