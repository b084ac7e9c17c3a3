// Follows VK_EXT_descriptor_buffer. A descriptor's bytes mean something only to the driver, so the layer notes what it
// gave them out for, and looks for them in the program's mapped memory.
#pragma once

#include <unordered_map>

#include "capture/recorders/vulkan/descriptors.h"
#include "capture/recorders/vulkan/driver.h"

namespace wg::layer {

// For one device, and any number of threads.
class DescriptorBuffers {
 public:
  // `range` has no resource where the layer does not know it.
  void add(VkDescriptorType type, std::span<const std::byte> descriptor, Range range);
  // The first `most` elements of a binding of the set at `set`. Nothing where the host cannot see that memory.
  std::optional<std::vector<Range>> read(const Range& set, const SetLayout::Binding& binding, size_t most) const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<VkDescriptorType, size_t> sizes_;
  std::unordered_map<uint64_t, Range> ranges_;  // by the hash of a descriptor and its type
  size_t next_sweep_ = 0;                       // a count of ranges
};

}  // namespace wg::layer
