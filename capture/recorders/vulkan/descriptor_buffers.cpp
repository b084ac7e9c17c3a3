#include "capture/recorders/vulkan/descriptor_buffers.h"

#include <algorithm>
#include <cstring>

namespace wg::layer {

void DescriptorBuffers::add(VkDescriptorType type, std::span<const std::byte> descriptor, Range range) {
  const uint64_t key = hash_of(descriptor.data(), descriptor.size(), type);
  const std::scoped_lock lock(mutex_);
  sizes_[type] = descriptor.size();
  ranges_[key] = std::move(range);
  if (ranges_.size() < next_sweep_) return;
  std::erase_if(ranges_, [](const auto& entry) { return !entry.second.resource || entry.second.resource->is_gone(); });
  constexpr size_t kFewRanges = 1024;
  next_sweep_ = 2 * ranges_.size() + kFewRanges;
}

std::optional<std::vector<Range>> DescriptorBuffers::read(const Range& set, const SetLayout::Binding& binding,
                                                          size_t most) const {
  if (!set.resource || !set.resource->memory) return std::nullopt;
  Memory& memory = *set.resource->memory;
  const std::scoped_lock lock(memory.mapping_mutex, mutex_);
  const int64_t first = set.resource->memory_offset + set.offset + binding.buffer_offset - memory.mapping_offset;
  if (first < 0 || first >= std::ssize(memory.mapping)) return std::nullopt;
  std::vector<Range> elements;
  const auto size = sizes_.find(binding.type);
  if (size == sizes_.end()) return elements;
  std::span<const std::byte> rest = memory.mapping.subspan(first);
  // Memory that a device can see is often uncached, so each byte of it is read once.
  std::vector<std::byte> descriptor(size->second);
  while (elements.size() < std::min<size_t>(most, binding.count) && rest.size() >= descriptor.size()) {
    std::memcpy(descriptor.data(), rest.data(), descriptor.size());
    rest = rest.subspan(descriptor.size());
    const auto found = ranges_.find(hash_of(descriptor.data(), descriptor.size(), binding.type));
    elements.push_back(found == ranges_.end() ? Range{} : found->second);
  }
  return elements;
}

}  // namespace wg::layer
