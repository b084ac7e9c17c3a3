#include "capture/recorders/vulkan/launch.h"

#include <algorithm>
#include <cstring>

#include "capture/recorders/spool/placements.h"

namespace wg::layer {
namespace {

using spirv::Port;

// A launch that is forgotten costs only a second record in the spool, so a step counter cannot make this grow.
constexpr size_t kMostKnownBytes = size_t{3} << 20;
constexpr size_t kMostElements = 256;

// A launch holds its kernel and resources, so while it is known their addresses stand for them.
class Hasher {
 public:
  Hasher(const Kernel* kernel, std::string_view arguments, const Grid& base)
      : hash_(hash_of(arguments.data(), arguments.size(),
                      hash_of(base.data(), sizeof base, reinterpret_cast<uintptr_t>(kernel)))) {}
  explicit Hasher(uint64_t hash) : hash_(hash) {}

  // The slot's range comes apart from it, which saves copying its shared pointers.
  void slot(const Slot& slot, const Range& range, int64_t shift) {
    const uint64_t words[] = {
        reinterpret_cast<uintptr_t>(slot.port),
        reinterpret_cast<uintptr_t>(range.resource.get()),
        reinterpret_cast<uintptr_t>(range.view.get()),
        static_cast<uint64_t>(range.offset + shift),
        static_cast<uint64_t>(range.size),
        range.sampling.key(),
        uint64_t{range.layout} << 32 | slot.element << 3 | slot.is_read << 2 | slot.is_optional << 1 | slot.can_copy};
    hash_ = hash_of(words, sizeof words, hash_);
  }
  void gap(const Gap& gap, bool hides_writes) {
    hash_ = hash_of(gap.kind, 1, hash_ + reinterpret_cast<uintptr_t>(&gap) + hides_writes);
  }
  void changes_late() { hash_ = ~hash_; }
  void unknown_address() {}
  uint64_t hash() const { return hash_; }

 private:
  uint64_t hash_;
};

class Builder {
 public:
  explicit Builder(Launch& launch) : launch_(launch) {}

  void slot(const Slot& slot, Range range, int64_t shift) {
    range.offset = std::min(range.offset + shift, range.resource->size);
    range.size = std::min(range.size, range.resource->size - range.offset);
    launch_.slots.emplace_back(slot).range = std::move(range);
  }
  void gap(const Gap& gap, bool hides_writes) {
    launch_.losses.add(gap);
    if (hides_writes) launch_.unseen = &gap;
  }
  void changes_late() { launch_.changes_late = true; }
  void unknown_address() { launch_.has_unknown_address = true; }

 private:
  Launch& launch_;
};

template <typename Visitor>
void visit_elements(const Port& port, const BoundSet& bound, const SetLayout::Binding& binding,
                    std::span<const Range> elements, Visitor& visitor) {
  const auto gap = [&](const Gap& kind) { visitor.gap(kind, port.is_written); };
  // A descriptor buffer need hold only what the kernel comes to use.
  const bool is_optional = binding.flags != 0 || binding.count == 0 || (bound.buffer_layout && port.is_array);
  if (elements.empty() && !is_optional) gap(kUnknownResource);
  if (port.length != 0 && elements.size() > port.length) elements = elements.first(port.length);
  if (elements.size() > kMostElements) {
    elements = elements.first(kMostElements);
    gap(kLongArray);
  }
  for (uint32_t element = 0; element < elements.size(); ++element) {
    Range with_sampler;
    const bool is_immutable = element < binding.samplers.size();
    if (is_immutable) (with_sampler = elements[element]).sampling = binding.samplers[element];
    const Range& range = is_immutable ? with_sampler : elements[element];
    if (!range.resource || range.resource->is_gone()) {
      if (!is_optional) gap(kUnknownResource);
      continue;
    }
    const auto dynamic = static_cast<size_t>(binding.first_dynamic + element);
    const bool is_dynamic = binding.first_dynamic >= 0 && dynamic < bound.dynamic_offsets.size();
    const bool can_copy = range.resource->can_copy && (!range.view || range.view->can_copy);
    visitor.slot({&port, {}, element, port.is_read, can_copy, is_optional}, range,
                 is_dynamic ? bound.dynamic_offsets[dynamic] : 0);
  }
}

template <typename Visitor>
void visit_descriptors(const Port& port, const ComputeState& state, const DescriptorBuffers& buffers,
                       Visitor& visitor) {
  const BoundSet* bound = port.set < state.sets.size() ? &state.sets[port.set] : nullptr;
  if (bound == nullptr || !(bound->set || bound->buffer_layout)) return visitor.gap(kUnknownResource, port.is_written);
  const auto lock = bound->set ? std::unique_lock(bound->set->mutex) : std::unique_lock<std::mutex>();
  const SetLayout& layout = bound->set ? bound->set->layout() : *bound->buffer_layout;
  const size_t index = layout.index_of(port.binding);
  if (index == layout.bindings.size()) return visitor.gap(kUnknownResource, port.is_written);
  const SetLayout::Binding& binding = layout.bindings[index];
  if (binding.changes_late() || bound->buffer_layout) visitor.changes_late();
  if (bound->set) return visit_elements(port, *bound, binding, bound->set->elements(index), visitor);
  const auto elements = buffers.read(bound->in_buffer, binding, port.length == 1 ? 1 : kMostElements + 1);
  if (!elements) return visitor.gap(kUnmappedDescriptors, port.is_written);
  visit_elements(port, *bound, binding, *elements, visitor);
}

template <typename Visitor>
void visit_address(const Port& port, std::string_view push_constants, const Addresses& addresses, Visitor& visitor) {
  uint64_t address = 0;
  if (size_t{port.binding} + sizeof address > push_constants.size()) return;
  std::memcpy(&address, &push_constants[port.binding], sizeof address);
  const Range range = addresses.find(address);
  if (range.resource) return visitor.slot({&port, {}, 0, port.is_read, range.resource->can_copy, true}, range, 0);
  if (address != 0) visitor.unknown_address();
}

template <typename Visitor>
void visit(Kernel& kernel, const ComputeState& state, const Addresses& addresses, const DescriptorBuffers& buffers,
           Visitor& visitor) {
  const spirv::Reflection& reflection = kernel.reflection();
  if (reflection.function == 0) visitor.gap(kUnknownKernel, true);
  if (kernel.uses_heaps) visitor.gap(kHeaps, true);
  for (const Port& port : reflection.ports) {
    if (port.kind == Port::Kind::Descriptor && !kernel.uses_heaps) visit_descriptors(port, state, buffers, visitor);
    if (port.kind == Port::Kind::PushedAddress) visit_address(port, state.push_constants, addresses, visitor);
  }
}

std::shared_ptr<Launch> copy_of(const Launch& launch) {
  return std::shared_ptr<Launch>(new Launch{launch.kernel, launch.grid, launch.base, launch.arguments, launch.slots,
                                            launch.losses, launch.unseen, launch.has_unknown_address,
                                            launch.changes_late, launch.hash});
}

uint64_t key_of(uint64_t hash, const Grid& grid) { return hash_of(grid.data(), sizeof grid, hash); }

capture::Location location_of(const Slot& slot) {
  using Kind = capture::Location::Kind;
  const Port& port = *slot.port;
  if (port.kind == Port::Kind::LoadedAddress) return {.kind = Kind::Memory};
  if (port.kind == Port::Kind::PushedAddress) return {.kind = Kind::PushConstant, .offset = port.binding};
  return {Kind::Descriptor, port.set, port.binding, port.is_array ? slot.element : capture::Location::kNone};
}

const char* role_of(const Slot& slot) {
  if (slot.port->is_written) return slot.is_read ? "inout" : "output";
  return slot.port->is_uniform ? "uniform" : "input";
}

// What a kernel can learn of a slot besides its bytes, for running it again.
void add_attributes(const Slot& slot, size_t number, std::vector<spool::Property>& attributes) {
  const auto add = [&](const char* name, int64_t value) {
    attributes.push_back({name + std::to_string(number), value});
  };
  const Range& range = slot.range;
  if (slot.port->kind != Port::Kind::Descriptor)
    add("address_", static_cast<int64_t>(range.resource->address) + range.offset);
  if (!range.view || range.view->format == VK_FORMAT_UNDEFINED) return;
  add("format_", range.view->format);
  if (range.view->extent.width == 0) return;
  add("width_", range.view->extent.width);
  add("height_", range.view->extent.height);
  add("depth_", int64_t{range.view->extent.depth} * range.view->subresource.layerCount);
  if (!range.sampling.is_known) return;
  add("filter_", range.sampling.filter);
  add("wrap_", range.sampling.wrap);
  add("border_", range.sampling.border);
  add("unnormalized_", range.sampling.is_unnormalized);
}

}  // namespace

bool Launch::is_complete() const {
  return unseen == nullptr && !has_unknown_address && !changes_late &&
         !kernel->reflection().writes_through_loaded_address();
}

std::shared_ptr<Launch> Launches::find(const ComputeState& state, const Grid& grid, const Grid& base) {
  const std::shared_ptr<Kernel>& kernel = state.kernel ? state.kernel : unknown_kernel_;
  const uint32_t push_bytes = kernel->reflection().push_bytes;
  const std::string_view arguments = std::string_view(state.push_constants).substr(0, push_bytes);
  Hasher hasher(kernel.get(), arguments, base);
  visit(*kernel, state, addresses_, descriptor_buffers_, hasher);
  if (std::shared_ptr<Launch> known = look_up(hasher.hash(), grid)) return known;

  auto launch = std::make_shared<Launch>();
  launch->kernel = kernel;
  launch->grid = grid;
  launch->base = base;
  launch->arguments = arguments;
  launch->arguments.resize(push_bytes);
  launch->hash = hasher.hash();
  launch->slots.reserve(kernel->reflection().ports.size());
  Builder builder(*launch);
  visit(*kernel, state, addresses_, descriptor_buffers_, builder);
  return remember(launch);
}

std::shared_ptr<Launch> Launches::with_grid(const Launch& launch, const Grid& grid) {
  if (std::shared_ptr<Launch> known = look_up(launch.hash, grid)) return known;
  const std::shared_ptr<Launch> other = copy_of(launch);
  other->grid = grid;
  return remember(other);
}

std::shared_ptr<Launch> Launches::with_slots(const Launch& launch, std::vector<Slot> slots) {
  Hasher hasher(launch.hash + 1);
  for (const Slot& slot : slots) hasher.slot(slot, slot.range, 0);
  if (std::shared_ptr<Launch> known = look_up(hasher.hash(), launch.grid)) return known;
  const std::shared_ptr<Launch> other = copy_of(launch);
  other->slots = std::move(slots);
  other->hash = hasher.hash();
  return remember(other);
}

std::shared_ptr<Launch> Launches::brought_up_to_date(const Launch& launch) {
  const auto is_gone = [](const Slot& slot) { return slot.is_optional && slot.range.resource->is_gone(); };
  if (!launch.has_unknown_address && std::ranges::none_of(launch.slots, is_gone)) return nullptr;
  Launch now;
  for (const Slot& slot : launch.slots) {
    if (slot.port->kind == Port::Kind::Descriptor && !is_gone(slot)) now.slots.push_back(slot);
  }
  Builder builder(now);
  for (const Port& port : launch.kernel->reflection().ports) {
    if (port.kind == Port::Kind::PushedAddress) visit_address(port, launch.arguments, addresses_, builder);
  }
  if (std::ranges::equal(now.slots, launch.slots, {}, &Slot::range, &Slot::range)) return nullptr;
  return with_slots(launch, std::move(now.slots));
}

std::shared_ptr<Launch> Launches::look_up(uint64_t hash, const Grid& grid) {
  const uint64_t key = key_of(hash, grid);
  const std::scoped_lock lock(mutex_);
  const auto found = known_.find(key);
  return found == known_.end() ? nullptr : found->second;
}

std::shared_ptr<Launch> Launches::remember(const std::shared_ptr<Launch>& launch) {
  const std::scoped_lock lock(mutex_);
  if (known_bytes_ > kMostKnownBytes) {
    known_.clear();
    known_bytes_ = 0;
  }
  constexpr size_t kOverheadBytes = 96;
  known_bytes_ += sizeof(Launch) + kOverheadBytes + launch->arguments.size() + launch->slots.capacity() * sizeof(Slot);
  const uint64_t key = key_of(launch->hash, launch->grid);
  return known_.try_emplace(key, launch).first->second;
}

void Launches::retire(const Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  known_bytes_ += sizeof kernel + (kernel.module ? std::span(kernel.module->spirv).size_bytes() : 0);
}

Id Launches::id(Resource& resource) {
  std::call_once(resource.id_once, [&] {
    resource.id = driver_.session->add_numbered(spool::Buffer{.name = resource.name.get(), .size = resource.size});
    if (!driver_.session->request.snapshots) return;
    const Memory* memory = resource.memory.get();
    driver_.session->spool.add(spool::Placement{.memory = spool::memory_key(memory),
                                                .is_mapped = memory != nullptr && memory->is_volatile,
                                                .buffer = resource.id,
                                                .offset = resource.memory_offset});
  });
  return resource.id;
}

Id Launches::describe(Launch& launch) {
  const std::scoped_lock lock(describe_mutex_);
  if (launch.id != 0) return launch.id;
  Session& session = *driver_.session;
  spool::Launch record{.kernel = launch.kernel->id(driver_),
                       .grid = {launch.grid[0], launch.grid[1], launch.grid[2]},
                       .arguments = launch.arguments};
  if (launch.base != Grid{})
    record.attributes = {{"base_x", launch.base[0]}, {"base_y", launch.base[1]}, {"base_z", launch.base[2]}};
  record.bindings.reserve(launch.slots.size());
  for (const Slot& slot : launch.slots) {
    add_attributes(slot, record.bindings.size(), record.attributes);
    record.bindings.push_back({location_of(slot), slot.port->name, role_of(slot), id(*slot.range.resource),
                               slot.range.offset, slot.range.size});
  }
  return launch.id = session.add_numbered(std::move(record));
}

}  // namespace wg::layer
