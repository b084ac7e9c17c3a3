// A Vulkan instance, with the functions that the engine calls.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <mutex>
#include <string>
#include <vector>

namespace wg::vulkan {

// clang-format off
#define WG_VULKAN_FUNCTIONS(X) \
  X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
  X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdPipelineBarrier) \
  X(CmdPushConstants) X(CmdResetQueryPool) X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) \
  X(CreateComputePipelines) X(CreateDebugUtilsMessengerEXT) X(CreateDescriptorPool) X(CreateDescriptorSetLayout) \
  X(CreateDevice) X(CreatePipelineLayout) X(CreateQueryPool) X(CreateShaderModule) X(DestroyBuffer) \
  X(DestroyCommandPool) X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) \
  X(DestroyDevice) X(DestroyPipeline) X(DestroyPipelineLayout) X(DestroyQueryPool) \
  X(DestroyShaderModule) X(EndCommandBuffer) X(EnumeratePhysicalDevices) X(FreeMemory) X(GetBufferMemoryRequirements) \
  X(GetDeviceQueue) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) \
  X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties) \
  X(GetQueryPoolResults) X(MapMemory) X(QueueSubmit) X(QueueWaitIdle) X(UpdateDescriptorSets) \
  X(EnumerateDeviceExtensionProperties) X(GetBufferDeviceAddress) X(GetDeviceProcAddr) X(CmdDispatchBase) \
  X(CreateImage) X(DestroyImage) X(CreateImageView) X(DestroyImageView) X(CreateBufferView) X(DestroyBufferView) \
  X(CreateSampler) X(DestroySampler) X(GetImageMemoryRequirements) X(BindImageMemory) X(CmdCopyBufferToImage) \
  X(CmdCopyImageToBuffer) X(GetPhysicalDeviceImageFormatProperties)
// clang-format on

constexpr uint32_t kNvidia = 0x10de;  // a vendor's id

// Throws a system failure that says what was being done.
void check(VkResult result, const char* doing);

class Instance {
 public:
  // The process's one instance, which is never destroyed: NVIDIA's driver stops loading after some twenty unloads.
  static Instance& get();

#define WG_DECLARE(name) PFN_vk##name name = nullptr;
  WG_VULKAN_FUNCTIONS(WG_DECLARE)
#undef WG_DECLARE

  // For a function that is newer than the headers. Null if there is none.
  PFN_vkVoidFunction find(const char* name) const;

  // Those of Vulkan 1.2 or later.
  std::vector<VkPhysicalDevice> physical_devices() const;
  // A sentence with the loader's reasons for the drivers that it could not load. Empty if there were none.
  std::string load_failure() const;
  void throw_if_invalid();
  // False if the validation layer is on and older than this version of Vulkan, whose extensions it would call errors.
  bool can_validate(uint32_t version) const { return version <= layer_version_; }

 private:
  Instance();
  static VKAPI_ATTR VkBool32 VKAPI_CALL on_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                   VkDebugUtilsMessageTypeFlagsEXT type,
                                                   const VkDebugUtilsMessengerCallbackDataEXT* data, void* self);

  VkInstance handle_ = VK_NULL_HANDLE;
  uint32_t layer_version_ = UINT32_MAX;
  std::vector<std::string> loader_errors_;
  std::mutex mutex_;
  std::string first_message_;
};

}  // namespace wg::vulkan
