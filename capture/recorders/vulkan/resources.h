// The program's buffers and images, the views of them, and the device addresses at which buffers lie.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "capture/recorders/vulkan/formats.h"
#include "capture/recorders/vulkan/lifetime.h"
#include "capture/recorders/vulkan/name.h"
#include "capture/recorders/vulkan/session.h"

namespace wg::layer {

struct Memory {
  Lifetime lifetime;
  bool is_programs_own = false;  // imported from a host pointer, so the layer cannot keep it from being freed
  uint64_t size = 0;
  std::atomic<bool> is_volatile = false;  // It has been mapped, or is shared, so it can change between any commands.

  // Where the program has mapped it, for reading descriptor buffers.
  std::mutex mapping_mutex;
  std::span<const std::byte> mapping;
  int64_t mapping_offset = 0;
};

// An image is shown as a buffer that holds its planes, levels and layers in that order, with no gaps.
struct Resource {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkImage image = VK_NULL_HANDLE;
  int64_t size = 0;
  bool can_copy = false;
  Lifetime lifetime;
  Name name;
  std::once_flag id_once;
  Id id = 0;  // once it is in the spool

  // Of a buffer. Others may share the memory.
  std::shared_ptr<Memory> memory;  // null for a sparse one
  int64_t memory_offset = 0;
  uint64_t address = 0;
  bool is_storage = false;  // A kernel of the layer's can read it.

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
  VkFormat format = VK_FORMAT_UNDEFINED;  // also where it has several levels or swaps channels
};

VkExtent3D extent_of(const Resource& image, int plane, uint32_t level);
std::shared_ptr<Resource> describe_image(const VkImageCreateInfo& create);
View describe_view(std::shared_ptr<Resource> image, const VkImageViewCreateInfo& create);

// A sampler that treats every axis and every scale alike, as those of compute kernels do.
struct Sampling {
  bool is_known = false;
  uint8_t filter = 0;
  uint8_t wrap = 0;
  uint8_t border = 0;
  bool is_unnormalized = false;

  bool operator==(const Sampling&) const = default;
  uint64_t key() const { return is_known | filter << 1 | wrap << 2 | border << 5 | is_unnormalized << 8; }
};

Sampling describe_sampler(const VkSamplerCreateInfo& create);

// What a descriptor or a device address leads to.
struct Range {
  std::shared_ptr<Resource> resource;
  std::shared_ptr<const View> view;
  int64_t offset = 0;
  int64_t size = 0;
  VkImageLayout layout = VK_IMAGE_LAYOUT_UNDEFINED;
  Sampling sampling;

  bool operator==(const Range&) const = default;
};

inline Range range_of(const std::shared_ptr<const View>& view, VkImageLayout layout, const Sampling& sampling = {}) {
  return view ? Range{view->resource, view, view->offset, view->size, layout, sampling} : Range{};
}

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
