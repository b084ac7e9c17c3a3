#include "capture/recorders/cuda/values/views.h"

#include <algorithm>

#include "capture/recorders/cuda/values/xla_views.h"

namespace wg::cuda_recorder {
namespace {

constexpr auto kMostGuessedBytes = static_cast<uint64_t>(spool::Request::kMostBindingBytes);
constexpr uint64_t kMostVolatileBytes = uint64_t{16} << 20;
constexpr const char* kEncoded = "the kernel stores floats in it in a format of its own";

uint64_t thread_count(const Step& step) {
  const auto volume = [](const spool::Extent& extent) { return static_cast<uint64_t>(extent.x * extent.y * extent.z); };
  return std::min(volume(step.grid), uint64_t{1} << 32) * volume(step.shape.block);
}

// Kernels pack halves into a tensor of integers, or store the bits of floats in one.
void read_integers_as_floats(Slot& slot) {
  Tensor& view = slot.view;
  if (is_float(view.dtype)) return;
  if (slot.floats.is_encoded) slot.unread = kEncoded;
  if (slot.floats.dtype.empty()) return;
  const Tensor flat = flat_tensor(view.address, view.bytes(), slot.floats.dtype);
  // A workspace of bytes holds all sorts of things.
  if (view.width == 1 && flat.width > 1 && !slot.floats.is_sure) return;
  const std::optional<Layout> layout = layout_of(view);
  if (flat.width == view.width) {
    view.dtype = flat.dtype;
  } else if (layout && layout->count * view.width == view.bytes() && flat.bytes() == view.bytes() &&
             !flat.dtype.empty()) {
    view = flat;
  } else {
    slot.unread = "the kernel stores floats in it that do not line up with its integers";
    return;
  }
  slot.type_source = slot.floats.is_sure ? TypeSource::Inferred : TypeSource::Guessed;
}

// The largest that starts at the pointer, or else one that holds it.
bool take_one_of(Slot& slot, std::span<const Tensor> tensors) {
  const Tensor* best = nullptr;
  for (const Tensor& tensor : tensors) {
    if (tensor.address == slot.pointer && (best == nullptr || tensor.bytes() > best->bytes())) best = &tensor;
  }
  for (const Tensor& tensor : best == nullptr ? tensors : std::span<const Tensor>()) {
    const bool is_around = tensor.address >= slot.region.start && tensor.address < slot.pointer;
    if (is_around && slot.pointer < tensor.end() && (best == nullptr || tensor.address > best->address)) best = &tensor;
  }
  return best != nullptr && take_view(slot, *best);
}

// A tensor of the operator that no argument points to. The kernel may find its address in memory.
std::optional<Slot> slot_in_memory(uint64_t address, const ViewSources& sources) {
  const std::optional<Allocations::Place> place = sources.allocations.find(address);
  if (!place) return std::nullopt;
  return Slot{.location = {.kind = capture::Location::Kind::Memory},
              .pointer = address,
              .place = *place,
              .region = sources.memory.region_of(address, *place)};
}

void add_other_tensors(Step& step, std::span<const Tensor> tensors, const ViewSources& sources) {
  for (const Tensor& tensor : tensors) {
    const auto is_taken = [&](const Slot& slot) { return slot.view.address == tensor.address; };
    if (std::ranges::any_of(step.slots, is_taken)) continue;
    std::optional<Slot> slot = slot_in_memory(tensor.address, sources);
    if (slot && take_view(*slot, tensor)) step.slots.push_back(std::move(*slot));
  }
}

// Several pointers may lead into one tensor.
void merge_equal_slots(std::vector<Slot>& slots) {
  for (size_t index = 1; index < slots.size(); ++index) {
    const Slot& later = slots[index];
    const auto is_equal = [&](const Slot& slot) {
      return slot.view.address == later.view.address && slot.view.bytes() == later.view.bytes();
    };
    const auto first = std::find_if(slots.begin(), slots.end(), is_equal);
    if (&*first == &later) continue;
    const spool::CodeUse use = first->use;
    if (later.is_written() && !first->is_written()) {
      const capture::Location location = first->location;
      *first = later;
      first->location = location;
    }
    first->use.reads = std::max(use.reads, later.use.reads);
    first->use.writes = std::max(use.writes, later.use.writes);
    if (later.is_written() && !later.use.only_copies) first->use.only_copies = first->use.has_traced_stores = false;
    slots.erase(slots.begin() + static_cast<ptrdiff_t>(index--));
  }
}

// Up to the next pointer of the launch, or else to the end of the block or the allocation.
void guess_view(const Step& step, Pointer& pointer, std::span<const Pointer> all, const KnownTensors& known) {
  Slot& slot = pointer.slot;
  const Region& region = slot.region;
  uint64_t end = region.end;
  for (const Pointer& other : all) {
    if (other.slot.pointer > slot.pointer) end = std::min(end, other.slot.pointer);
  }
  const bool is_whole = slot.pointer == region.start && end == region.end && !region.is_pool;
  uint64_t bytes = end - slot.pointer;
  const uint64_t most = region.is_volatile ? kMostVolatileBytes : kMostGuessedBytes;
  // A thread seldom takes more than this.
  const uint64_t likely = std::max<uint64_t>(thread_count(step) * 64, 1 << 20);
  if (bytes > most && (!is_whole || bytes / 64 > likely)) {
    bytes = std::min(most, likely);
    slot.unread = "its end is not known, and it may reach past the bytes that were read";
  }
  std::string_view dtype = pointer.dtype;
  const KnownTensors::Entry* last = known.at(region, slot.pointer);
  // What is read has the type in which it was written.
  if (last != nullptr && last->type_source > slot.type_source && slot.use.reads != Access::No) {
    dtype = last->view.dtype;
    slot.type_source = TypeSource::Inferred;
  }
  slot.view = flat_tensor(slot.pointer, bytes, dtype);
  slot.extent_source = is_whole && slot.unread == nullptr ? TypeSource::Inferred : TypeSource::Guessed;
  if (slot.floats.is_encoded && !(is_float(dtype) && slot.type_source == TypeSource::Stated)) slot.unread = kEncoded;
}

// The host may have copied a table of addresses into one of the kernel's inputs.
void follow_tables(Step& step, std::vector<Pointer>& pointers, const ViewSources& sources) {
  constexpr size_t kMostPointers = 256;
  bool has_table = false;
  for (size_t index = 0; index < pointers.size(); ++index) {
    for (const uint64_t address :
         sources.memory.pointees_of(pointers[index].slot.region, pointers[index].slot.pointer)) {
      if (pointers.size() == kMostPointers) return;
      std::optional<Slot> slot = slot_in_memory(address, sources);
      if (!slot) continue;
      has_table = true;
      pointers[index].dtype = "u64";
      pointers[index].slot.type_source = TypeSource::Inferred;
      if (std::ranges::none_of(pointers, [&](const Pointer& other) { return other.slot.pointer == address; }))
        pointers.push_back({std::move(*slot), step.kernel->signature.dtype});
    }
  }
  if (has_table && step.is_unseen_loaded) step.unseen.clear();
}

// A cache of many gigabytes would be read whole for each few rows that are written.
void skip_if_barely_touched(Slot& slot, const Step& step) {
  constexpr uint64_t kMostBytesPerThread = uint64_t{64} << 10;
  const std::optional<Layout> layout = layout_of(slot.view);
  if (!layout) {
    slot.unread = "its elements lie along too many axes with gaps between them";
  } else if (const uint64_t bytes = layout->count * slot.view.width;
             bytes > 4 * kMostGuessedBytes && bytes / kMostBytesPerThread > thread_count(step)) {
    slot.unread = "it is larger than 1 GiB, and the kernel has too few threads to touch much of it";
  } else {
    return;
  }
  slot.is_skipped = true;
}

// Floats are often moved as unsigned integers of their width, so such a map does not state the type.
bool take_mapped_view(Pointer& pointer, Tensor mapped, const KnownTensors& known) {
  Slot& slot = pointer.slot;
  if (!mapped.dtype.starts_with('u')) return take_view(slot, mapped);
  const KnownTensors::Entry* last = slot.use.reads == Access::Yes ? known.at(slot.region, slot.pointer) : nullptr;
  if (last != nullptr && is_float(last->view.dtype) && last->view.width == mapped.width) {
    mapped.dtype = last->view.dtype;
    return take_view(slot, mapped, std::min(last->type_source, TypeSource::Inferred));
  }
  const Tensor element = flat_tensor(0, 8, pointer.dtype);
  if (!is_float(pointer.dtype) || element.width != mapped.width) return take_view(slot, mapped, TypeSource::Guessed);
  mapped.dtype = element.dtype;
  return take_view(slot, mapped, slot.type_source);
}

bool take_stated_view(const Step& step, Pointer& pointer, const Descriptions& described, const ViewSources& sources) {
  Slot& slot = pointer.slot;
  const frameworks::LaunchTensors& torch = described.torch;
  if (take_one_of(slot, torch.arguments) || take_one_of(slot, torch.inputs)) return true;
  // A fresh block is more likely to be this operator's output than a part of an outer one's input.
  if (!(slot.region.is_fresh && slot.is_written()) && take_one_of(slot, torch.outer_inputs)) return true;
  if (torch.call) return false;
  if (const Tensor* mapped = pointer.is_tensor_map ? sources.memory.tensor_map_at(slot.pointer) : nullptr)
    return take_mapped_view(pointer, *mapped, sources.known);
  const std::optional<Tensor> array = cupy_array_at(step, pointer);
  const bool is_named = step.kernel->signature.name.rfind("__") != std::string::npos;
  return array && take_view(slot, *array, is_named ? TypeSource::Stated : slot.type_source);
}

}  // namespace

bool fits(const Tensor& tensor, const Slot& slot) {
  return tensor.address >= std::max(slot.region.start, slot.place.start) && tensor.end() <= slot.region.end &&
         tensor.address % tensor.width == 0;
}

bool take_view(Slot& slot, const Tensor& tensor, TypeSource type_source, TypeSource extent_source) {
  if (!fits(tensor, slot)) return false;
  slot.view = tensor;
  slot.type_source = type_source;
  slot.extent_source = extent_source;
  slot.is_unknown = false;
  read_integers_as_floats(slot);
  return true;
}

Descriptions describe_this_launch() {
  return {frameworks::tensors_of_this_thread(), frameworks::current_xla_operation()};
}

void find_views(Step& step, std::vector<Pointer> pointers, const Descriptions& described, const ViewSources& sources) {
  const frameworks::LaunchTensors& torch = described.torch;
  const bool is_built_in = torch.call && torch.call->is_built_in;
  for (Pointer& pointer : pointers) {
    Slot& slot = pointer.slot;
    slot.region = sources.memory.region_of(slot.pointer, slot.place);
    // The frameworks' own kernels keep to their tensors' types.
    if (is_built_in || (described.xla && !described.xla->casts_bits)) {
      slot.floats = {};
    } else if (const KnownTensors::Entry* last =
                   slot.is_written() ? nullptr : sources.known.at(slot.region, slot.pointer);
               last != nullptr && last->type_source == TypeSource::Inferred && is_float(last->view.dtype)) {
      slot.floats = {last->view.dtype, true};
    }
  }
  for (Pointer& pointer : pointers) pointer.slot.is_unknown = true;
  if (!described.xla || !take_fusion_views(step, pointers, *described.xla)) {
    if (!step.unseen.empty() && !torch.call && !step.kernel->is_collective) follow_tables(step, pointers, sources);
    for (Pointer& pointer : pointers) pointer.slot.is_unknown = !take_stated_view(step, pointer, described, sources);
    if (described.xla) take_result_views(pointers, described.xla->results, sources.known);
  }
  if (described.xla) add_purposes(step, *described.xla);

  bool has_unknown = false;
  for (Pointer& pointer : pointers) {
    Slot& slot = pointer.slot;
    if (!slot.is_unknown) continue;
    if (torch.call && (is_built_in || torch.arguments.empty())) {
      const uint64_t start = slot.region.is_block ? slot.region.start : slot.pointer;
      // Until the operator returns, this serves as the guess.
      const bool is_like_inputs = slot.type_source == TypeSource::Guessed && !torch.inputs.empty() &&
                                  is_float(pointer.dtype) && is_float(torch.inputs.front().dtype);
      slot.view =
          flat_tensor(start, slot.region.end - start, is_like_inputs ? torch.inputs.front().dtype : pointer.dtype);
      has_unknown = true;
    } else {
      if (step.kernel->is_collective && slot.type_source == TypeSource::Guessed) pointer.dtype.clear();
      guess_view(step, pointer, pointers, sources.known);
      slot.is_unknown = false;
    }
  }
  step.slots.reserve(pointers.size());
  for (Pointer& pointer : pointers) step.slots.push_back(std::move(pointer.slot));
  if (is_built_in && !step.unseen.empty()) {
    add_other_tensors(step, torch.inputs, sources);
    step.unseen.clear();
    step.lacks_outputs = true;
  }
  if (is_built_in || has_unknown) step.call = torch.call;
  merge_equal_slots(step.slots);
  for (Slot& slot : step.slots) {
    if (!slot.is_unknown) skip_if_barely_touched(slot, step);
  }
}

void finish_views(Step& step, const ViewSources& sources) {
  if (!step.call) return;
  const bool has_ended = step.call->has_ended;
  for (Slot& slot : step.slots) {
    if (!slot.is_unknown) continue;
    const bool is_output = has_ended && take_one_of(slot, step.call->outputs);
    slot.is_unknown = false;
    // An operator of a library may keep tensors of its own, such as a cache.
    const bool may_be_tensor =
        slot.region.is_block && (!step.call->is_built_in || (!has_ended && slot.region.is_fresh));
    if (!is_output) {
      slot.is_scratch = !may_be_tensor;
      slot.is_provisional = may_be_tensor && !has_ended;
      slot.extent_source = slot.region.is_block ? TypeSource::Inferred : TypeSource::Guessed;
    }
    if (slot.is_scratch) slot.view = flat_tensor(slot.view.address, slot.view.bytes(), "u8");
    skip_if_barely_touched(slot, step);
  }
  // Such an address is left over among the arguments, or is that of a workspace which this launch does not need.
  std::erase_if(step.slots, [](const Slot& slot) {
    return slot.is_scratch && slot.use.reads != Access::Yes && slot.use.writes != Access::Yes;
  });
  if (step.lacks_outputs && has_ended) add_other_tensors(step, step.call->outputs, sources);
  merge_equal_slots(step.slots);
  if (std::ranges::none_of(step.slots, &Slot::is_provisional)) step.call.reset();
}

void revise_views(Step& step) {
  if (!step.call || !step.call->has_ended) return;
  for (Slot& slot : step.slots) {
    if (!slot.is_provisional) continue;
    const Tensor measured = slot.view;
    if (take_one_of(slot, step.call->outputs)) {
      const std::optional<Layout> layout = layout_of(slot.view);
      if (layout && is_same_layout(*layout, layout_of(measured).value_or(Layout()))) continue;
      if (is_float(slot.view.dtype)) slot.unread = "it was measured before its operator had told its type";
    } else if (!step.call->is_built_in) {
      continue;
    }
    slot.is_scratch = slot.unread == nullptr;
    slot.before = slot.after = nullptr;
    if (slot.view.dtype.empty()) slot.view = flat_tensor(slot.view.address, slot.view.bytes(), "u8");
  }
}

}  // namespace wg::cuda_recorder
