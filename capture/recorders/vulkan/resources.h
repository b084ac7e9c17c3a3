// The program's buffers and images, the views of them, and the device addresses at which buffers lie.
#pragma once

#include <map>
#include <memory>

#include "capture/recorders/vulkan/formats.h"
#include "capture/recorders/vulkan/lifetime.h"
#include "capture/recorders/vulkan/name.h"
#include "capture/recorders/vulkan/session.h"

namespace wg::layer {

struct Memory {
  Lifetime lifetime;
  bool is_programs_own = false;  // imported from a host pointer, so the layer cannot keep it from being freed
};

// An image is shown as a buffer that holds its planes, levels and layers in that order, with no gaps.
struct Resource {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkImage image = VK_NULL_HANDLE;
  int64_t size = 0;
  bool can_copy = false;
  Lifetime lifetime;
  Name name;
  Id id = 0;  // once it is in the spool; Launches guards it

  // Of a buffer. Others may share the memory.
  std::shared_ptr<Memory> memory;  // null for a sparse one
  int64_t memory_offset = 0;
  uint64_t address = 0;

  // Of an image.
  VkImageCreateFlags flags = 0;
  VkFormat format = VK_FORMAT_UNDEFINED;
  VkExtent3D extent{};
  uint32_t levels = 0;
  uint32_t layers = 0;

  bool is_gone() const { return lifetime.is_ended() || (memory && memory->lifetime.is_ended()); }
};

// A view of a buffer's texels, or of the first level that an image view holds.
struct View {
  std::shared_ptr<Resource> resource;
  int64_t offset = 0;
  int64_t size = 0;
  Texel texel;
  VkImageSubresourceLayers subresource{};
  VkExtent3D extent{};
  bool can_copy = true;
};

VkExtent3D extent_of(const Resource& image, int plane, uint32_t level);
std::shared_ptr<Resource> describe_image(const VkImageCreateInfo& create);
View describe_view(std::shared_ptr<Resource> image, const VkImageViewCreateInfo& create);

// What a descriptor or a device address leads to.
struct Range {
  std::shared_ptr<Resource> resource;
  std::shared_ptr<const View> view;
  int64_t offset = 0;
  int64_t size = 0;
  VkImageLayout layout = VK_IMAGE_LAYOUT_UNDEFINED;

  bool operator==(const Range&) const = default;
};

class Addresses {
 public:
  void add(const std::shared_ptr<Resource>& buffer, uint64_t address);
  void remove(const Resource& buffer);
  // From the address to the end of its buffer, or with no resource.
  Range find(uint64_t address) const;
  // In the order of their addresses.
  std::vector<std::shared_ptr<Resource>> buffers() const;

 private:
  mutable std::mutex mutex_;
  std::multimap<uint64_t, std::shared_ptr<Resource>> buffers_;  // by their first address
  uint64_t longest_ = 0;
};

}  // namespace wg::layer
