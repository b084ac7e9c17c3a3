#include "capture/recorders/vulkan/launch.h"

#include <algorithm>
#include <cstring>

namespace wg::layer {
namespace {

constexpr size_t kMostKnownBytes = size_t{24} << 20;
constexpr size_t kMostElements = 256;

// A launch holds its kernel and resources, so while it is known their addresses stand for them.
class Hasher {
 public:
  explicit Hasher(const Kernel* kernel, std::string_view arguments)
      : hash_(hash_of(arguments.data(), arguments.size(), reinterpret_cast<uintptr_t>(kernel))) {}

  void slot(const Port& port, uint32_t element, const Range& range, int64_t shift, bool can_copy) {
    const uint64_t words[] = {reinterpret_cast<uintptr_t>(&port),
                              reinterpret_cast<uintptr_t>(range.resource.get()),
                              reinterpret_cast<uintptr_t>(range.view.get()),
                              static_cast<uint64_t>(range.offset + shift),
                              static_cast<uint64_t>(range.size),
                              uint64_t{range.layout} << 32 | element << 1 | can_copy};
    hash_ = hash_of(words, sizeof words, hash_);
  }
  void gap(const Gap& gap) { hash_ = hash_of(gap.kind, 1, hash_ + reinterpret_cast<uintptr_t>(&gap)); }
  void changes_late() { hash_ = ~hash_; }
  uint64_t hash() const { return hash_; }

 private:
  uint64_t hash_;
};

class Builder {
 public:
  explicit Builder(Launch& launch) : launch_(launch) {}

  void slot(const Port& port, uint32_t element, Range range, int64_t shift, bool can_copy) {
    range.offset = std::min(range.offset + shift, range.resource->size);
    range.size = std::min(range.size, range.resource->size - range.offset);
    launch_.slots.push_back({&port, element, std::move(range), can_copy});
  }
  void gap(const Gap& gap) {
    launch_.losses.add(gap);
    launch_.is_complete = false;
  }
  void changes_late() {
    launch_.changes_late = true;
    launch_.is_complete = false;
  }

 private:
  Launch& launch_;
};

template <typename Visitor>
void visit_descriptors(const Port& port, const ComputeState& state, Visitor& visitor) {
  const BoundSet* bound = port.set < state.sets.size() ? &state.sets[port.set] : nullptr;
  if (bound == nullptr || !bound->set) return visitor.gap(kUnknownResource);
  const std::scoped_lock lock(bound->set->mutex);
  const SetLayout& layout = bound->set->layout();
  const size_t index = layout.index_of(port.binding);
  if (index == layout.bindings.size()) return visitor.gap(kUnknownResource);
  const SetLayout::Binding& binding = layout.bindings[index];
  if (binding.changes_late()) visitor.changes_late();
  const bool may_be_empty = binding.flags != 0 || binding.count == 0;
  std::span<const Range> elements = bound->set->elements(index);
  if (elements.empty() && !may_be_empty) visitor.gap(kUnknownResource);
  if (port.length != 0 && elements.size() > port.length) elements = elements.first(port.length);
  if (elements.size() > kMostElements) {
    elements = elements.first(kMostElements);
    visitor.gap(kLongArray);
  }
  for (uint32_t element = 0; element < elements.size(); ++element) {
    const Range& range = elements[element];
    if (!range.resource || range.resource->is_destroyed) {
      if (!may_be_empty) visitor.gap(kUnknownResource);
      continue;
    }
    const auto dynamic = static_cast<size_t>(binding.first_dynamic + element);
    const bool is_dynamic = binding.first_dynamic >= 0 && dynamic < bound->dynamic_offsets.size();
    // What a late binding holds now may be gone by the submit, and an image that need not be used may be in any layout.
    const bool is_certain = !binding.changes_late() && (binding.flags == 0 || range.resource->image == VK_NULL_HANDLE);
    visitor.slot(port, element, range, is_dynamic ? bound->dynamic_offsets[dynamic] : 0,
                 is_certain && range.resource->can_copy && (!range.view || range.view->can_copy));
  }
}

template <typename Visitor>
void visit(Kernel& kernel, const ComputeState& state, const Addresses& addresses, Visitor& visitor) {
  const Reflection& reflection = kernel.reflection();
  if (!reflection.is_readable) visitor.gap(kUnknownKernel);
  if (reflection.has_hidden_pointers) visitor.gap(kHiddenPointers);
  if (kernel.has_descriptor_buffers) visitor.gap(kDescriptorBuffers);
  for (const Port& port : reflection.ports) {
    uint64_t address = 0;
    if (!port.is_address) {
      if (!kernel.has_descriptor_buffers) visit_descriptors(port, state, visitor);
    } else if (size_t{port.binding} + sizeof address <= state.push_constants.size()) {
      std::memcpy(&address, &state.push_constants[port.binding], sizeof address);
      const Range range = addresses.find(address);
      if (range.resource) visitor.slot(port, 0, range, 0, range.resource->can_copy);
    }
  }
}

uint64_t key_of(uint64_t hash, const Grid& grid) { return hash_of(grid.data(), sizeof grid, hash); }

std::string place_of(const Slot& slot) {
  const Port& port = *slot.port;
  if (port.is_address) return "push constants +" + std::to_string(port.binding);
  const std::string place = "set " + std::to_string(port.set) + ", binding " + std::to_string(port.binding);
  return port.is_array ? place + "[" + std::to_string(slot.element) + "]" : place;
}

const char* role_of(const Port& port) {
  if (port.is_written) return port.is_read ? "inout" : "output";
  return port.is_uniform ? "uniform" : "input";
}

}  // namespace

std::shared_ptr<Launch> Launches::find(const ComputeState& state, const Grid& grid) {
  const std::shared_ptr<Kernel>& kernel = state.kernel ? state.kernel : unknown_kernel_;
  const uint32_t push_bytes = kernel->reflection().push_bytes;
  const std::string_view arguments = std::string_view(state.push_constants).substr(0, push_bytes);
  Hasher hasher(kernel.get(), arguments);
  visit(*kernel, state, addresses_, hasher);
  if (std::shared_ptr<Launch> known = look_up(hasher.hash(), grid)) return known;

  auto launch = std::make_shared<Launch>();
  launch->kernel = kernel;
  launch->grid = grid;
  launch->arguments = arguments;
  launch->arguments.resize(push_bytes);
  launch->hash = hasher.hash();
  launch->slots.reserve(kernel->reflection().ports.size());
  Builder builder(*launch);
  visit(*kernel, state, addresses_, builder);
  return remember(launch);
}

std::shared_ptr<Launch> Launches::with_grid(const Launch& launch, const Grid& grid) {
  if (std::shared_ptr<Launch> known = look_up(launch.hash, grid)) return known;
  return remember(std::shared_ptr<Launch>(new Launch{launch.kernel, grid, launch.arguments, launch.slots, launch.losses,
                                                     launch.is_complete, launch.changes_late, launch.hash}));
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

Id Launches::describe(Launch& launch) {
  const std::scoped_lock lock(describe_mutex_);
  if (launch.id != 0) return launch.id;
  Session& session = *driver_.session;
  spool::Launch record{.kernel = launch.kernel->id(driver_),
                       .grid = {launch.grid[0], launch.grid[1], launch.grid[2]},
                       .arguments = launch.arguments};
  record.bindings.reserve(launch.slots.size());
  for (const Slot& slot : launch.slots) {
    Resource& resource = *slot.range.resource;
    if (resource.id == 0) {
      resource.id = session.add_numbered(spool::Buffer{.name = resource.name.get(), .size = resource.size});
    }
    record.bindings.push_back(
        {place_of(slot), slot.port->name, role_of(*slot.port), resource.id, slot.range.offset, slot.range.size});
  }
  return launch.id = session.add_numbered(std::move(record));
}

}  // namespace wg::layer
