// A logical Vulkan device with one compute queue, and the making of buffers and command buffers on it.
#pragma once

#include "engine/gpu/cleanup.h"
#include "engine/gpu/foreign.h"
#include "engine/gpu/vulkan/instance.h"

namespace wg::vulkan {

class Context {
 public:
  // Without `needs`, it has only the features of the engine's own kernels.
  explicit Context(int index, const ForeignNeeds* needs = nullptr);

  Instance& vk = Instance::get();
  VkDevice device = VK_NULL_HANDLE;
  DeviceInfo info;
  Target target;
  VkPhysicalDeviceLimits limits{};
  bool has_addresses = false;

  // Makes an object that lasts as long as `owner`.
  template <typename Info, typename Handle>
  Handle make(Cleanup& owner, VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
              void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& description,
              const char* doing) {
    Handle handle = VK_NULL_HANDLE;
    check(create(device, &description, nullptr, &handle), doing);
    owner.add([this, destroy, handle] { destroy(device, handle, nullptr); });
    return handle;
  }

  // In the device's own memory or, given `mapped`, in cached host memory.
  VkBuffer make_buffer(Cleanup& owner, int64_t size, void** mapped = nullptr);
  // Throws if the device has no such images.
  VkImage make_image(Cleanup& owner, const VkImageCreateInfo& create);
  VkCommandBuffer make_commands(Cleanup& owner);

  // What is recorded between these sees all earlier work, and the host sees what it copies.
  void begin(VkCommandBuffer commands) const;
  void end(VkCommandBuffer commands) const;
  void barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to) const;
  void submit_and_wait(VkCommandBuffer commands);

  VkQueryPool make_queries(Cleanup& owner, uint32_t count);
  // Each from the first.
  std::vector<int64_t> read_times_ns(VkQueryPool queries, uint32_t count) const;
  VkPipeline make_pipeline(Cleanup& owner, VkPipelineLayout layout, const std::string& spirv, const char* entry,
                           const VkSpecializationInfo* constants = nullptr, VkPipelineCreateFlags flags = 0);

  // Throws if the kernel uses a feature that the device lacks.
  void require_features(const KernelSource& source) const;

 private:
  // VK_MAX_MEMORY_TYPES where none has the flags.
  uint32_t find_memory_type(const VkMemoryRequirements& needs, VkMemoryPropertyFlags flags) const;

  VkPhysicalDevice physical_ = VK_NULL_HANDLE;
  uint32_t family_ = 0;
  uint64_t tick_mask_ = 0;
  bool sets_subgroup_size_ = false;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::vector<std::string> missing_extensions_;  // of GLSL
  Cleanup cleanup_;
};

}  // namespace wg::vulkan
