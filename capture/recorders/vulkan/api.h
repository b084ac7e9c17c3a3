// The Vulkan calls that the layer makes or hooks, including a few that are newer than the oldest headers it builds
// with.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <span>

namespace wg::layer {

// Vulkan 1.4 and VK_KHR_maintenance5 and 6. They have names of ours, so that newer headers do not clash with them.
constexpr auto kPipelineFlags2 = static_cast<VkStructureType>(1000470005);
constexpr auto kBufferUsage2 = static_cast<VkStructureType>(1000470006);

struct Flags2Info {
  VkStructureType sType;
  const void* pNext;
  uint64_t flags;
};

struct BindSetsInfo {
  VkBaseInStructure header;
  VkShaderStageFlags stages;
  VkPipelineLayout layout;
  uint32_t first;
  uint32_t count;
  const VkDescriptorSet* sets;
  uint32_t offset_count;
  const uint32_t* offsets;
};

struct PushConstantsInfo {
  VkBaseInStructure header;
  VkPipelineLayout layout;
  VkShaderStageFlags stages;
  uint32_t offset;
  uint32_t size;
  const void* values;
};

struct PushSetInfo {
  VkBaseInStructure header;
  VkShaderStageFlags stages;
  VkPipelineLayout layout;
  uint32_t set;
  uint32_t count;
  const VkWriteDescriptorSet* writes;
};

struct PushTemplateInfo {
  VkBaseInStructure header;
  VkDescriptorUpdateTemplate update;
  VkPipelineLayout layout;
  uint32_t set;
  const void* data;
};

struct BufferOffsetsInfo {
  VkBaseInStructure header;
  VkShaderStageFlags stages;
  VkPipelineLayout layout;
  uint32_t first;
  uint32_t count;
  const uint32_t* buffers;
  const VkDeviceSize* offsets;
};

struct MemoryMapInfo {
  VkBaseInStructure header;
  VkFlags flags;
  VkDeviceMemory memory;
  VkDeviceSize offset;
  VkDeviceSize size;
};

struct MemoryUnmapInfo {
  VkBaseInStructure header;
  VkFlags flags;
  VkDeviceMemory memory;
};

// VK_EXT_shader_object.
using ShaderObject = struct OpaqueShader*;
constexpr auto kShaderObjectType = static_cast<VkObjectType>(1000482000);
constexpr uint32_t kShaderCodeIsSpirv = 1;
constexpr VkFlags kShaderUsesHeaps = 0x400;

struct ShaderInfo {
  VkBaseInStructure header;
  VkFlags flags;
  VkShaderStageFlagBits stage;
  VkShaderStageFlags next_stage;
  uint32_t code_type;
  size_t code_bytes;
  const void* code;
  const char* entry;
  uint32_t set_count;
  const VkDescriptorSetLayout* sets;
  uint32_t push_range_count;
  const VkPushConstantRange* push_ranges;
  const VkSpecializationInfo* specialisation;
};

// VK_EXT_descriptor_heap.
constexpr uint64_t kPipelineUsesHeaps = uint64_t{1} << 36;

struct PushDataInfo {
  VkBaseInStructure header;
  uint32_t offset;
  const void* values;
  size_t size;
};

using PFN_vkCmdPushDataEXT = void (*)(VkCommandBuffer, const PushDataInfo*);
using PFN_vkCmdBindDescriptorSets2 = void (*)(VkCommandBuffer, const BindSetsInfo*);
using PFN_vkCmdPushConstants2 = void (*)(VkCommandBuffer, const PushConstantsInfo*);
using PFN_vkCmdPushDescriptorSet = PFN_vkCmdPushDescriptorSetKHR;
using PFN_vkCmdPushDescriptorSet2 = void (*)(VkCommandBuffer, const PushSetInfo*);
using PFN_vkCmdPushDescriptorSetWithTemplate = PFN_vkCmdPushDescriptorSetWithTemplateKHR;
using PFN_vkCmdPushDescriptorSetWithTemplate2 = void (*)(VkCommandBuffer, const PushTemplateInfo*);
using PFN_vkCmdBindShadersEXT = void (*)(VkCommandBuffer, uint32_t, const VkShaderStageFlagBits*, const ShaderObject*);
using PFN_vkCreateShadersEXT = VkResult (*)(VkDevice, uint32_t, const ShaderInfo*, const VkAllocationCallbacks*,
                                            ShaderObject*);
using PFN_vkDestroyShaderEXT = void (*)(VkDevice, ShaderObject, const VkAllocationCallbacks*);
using PFN_vkMapMemory2 = VkResult (*)(VkDevice, const MemoryMapInfo*, void**);
using PFN_vkUnmapMemory2 = VkResult (*)(VkDevice, const MemoryUnmapInfo*);
using PFN_vkCmdSetDescriptorBufferOffsets2EXT = void (*)(VkCommandBuffer, const BufferOffsetsInfo*);
using PFN_vkCmdBindDescriptorBufferEmbeddedSamplers2EXT = void (*)(VkCommandBuffer, const void*);
using PFN_vkCmdBindResourceHeapEXT = void (*)(VkCommandBuffer, const void*);
using PFN_vkCmdBindSamplerHeapEXT = void (*)(VkCommandBuffer, const void*);

// A core name stands for its KHR and EXT aliases too.
// clang-format off
#define WG_DEVICE_CALLS(X)                                                                                             \
  X(GetDeviceProcAddr) X(DestroyDevice) X(GetDeviceQueue) X(GetDeviceQueue2) X(GetCalibratedTimestampsEXT)             \
  X(QueueSubmit) X(QueueSubmit2) X(QueueWaitIdle) X(DeviceWaitIdle) X(WaitSemaphores) X(GetSemaphoreCounterValue)      \
  X(CreateFence) X(DestroyFence) X(ResetFences) X(GetFenceStatus) X(WaitForFences) X(DestroySemaphore)                 \
  X(CreateQueryPool) X(DestroyQueryPool) X(ResetQueryPool) X(GetQueryPoolResults)                                      \
  X(CmdResetQueryPool) X(CmdWriteTimestamp) X(CmdCopyQueryPoolResults)                                                 \
  X(AllocateMemory) X(FreeMemory) X(MapMemory) X(InvalidateMappedMemoryRanges)                                         \
  X(CreateBuffer) X(DestroyBuffer) X(BindBufferMemory) X(BindBufferMemory2) X(GetBufferDeviceAddress)                  \
  X(GetBufferMemoryRequirements) X(GetDeviceBufferMemoryRequirements) X(CreateBufferView) X(DestroyBufferView)         \
  X(CreateImage) X(DestroyImage) X(GetDeviceImageMemoryRequirements) X(CreateImageView) X(DestroyImageView)            \
  X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreatePipelineLayout) X(DestroyPipelineLayout)          \
  X(AllocateDescriptorSets) X(FreeDescriptorSets) X(ResetDescriptorPool) X(DestroyDescriptorPool)                      \
  X(UpdateDescriptorSets) X(UpdateDescriptorSetWithTemplate)                                                           \
  X(CreateDescriptorUpdateTemplate) X(DestroyDescriptorUpdateTemplate)                                                 \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)                            \
  X(GetPipelineExecutablePropertiesKHR) X(GetPipelineExecutableStatisticsKHR)                                          \
  X(GetPipelineExecutableInternalRepresentationsKHR)                                                                   \
  X(CreateCommandPool) X(DestroyCommandPool) X(ResetCommandPool) X(AllocateCommandBuffers) X(FreeCommandBuffers)       \
  X(BeginCommandBuffer) X(EndCommandBuffer) X(ResetCommandBuffer) X(CmdExecuteCommands)                                \
  X(CmdBindPipeline) X(CmdBindShadersEXT) X(CmdBindDescriptorSets) X(CmdBindDescriptorSets2)                           \
  X(CmdPushConstants) X(CmdPushConstants2) X(CmdPushDescriptorSet) X(CmdPushDescriptorSet2)                            \
  X(CmdPushDescriptorSetWithTemplate) X(CmdPushDescriptorSetWithTemplate2)                                             \
  X(CmdDispatch) X(CmdDispatchBase) X(CmdDispatchIndirect) X(CmdPipelineBarrier) X(CmdWaitEvents) X(CmdWaitEvents2)    \
  X(CmdCopyBuffer) X(CmdCopyBuffer2) X(CmdCopyImage) X(CmdCopyImage2) X(CmdUpdateBuffer) X(CmdFillBuffer)              \
  X(CmdCopyBufferToImage) X(CmdCopyBufferToImage2) X(CmdCopyImageToBuffer) X(CmdCopyImageToBuffer2)                    \
  X(CmdClearColorImage) X(CmdBlitImage) X(CmdBlitImage2) X(CmdPushDataEXT) X(CreateSemaphore)                          \
  X(CmdBeginRenderPass) X(CmdBeginRenderPass2) X(CmdBeginRendering)                                                    \
  X(CreateShadersEXT) X(DestroyShaderEXT) X(CreateDescriptorPool) X(CmdBeginQuery) X(CmdBeginQueryIndexedEXT)          \
  X(MapMemory2) X(UnmapMemory) X(UnmapMemory2) X(GetDescriptorEXT) X(GetDescriptorSetLayoutBindingOffsetEXT)           \
  X(CmdBindDescriptorBuffersEXT) X(CmdSetDescriptorBufferOffsetsEXT) X(CmdSetDescriptorBufferOffsets2EXT)              \
  X(CmdBindDescriptorBufferEmbeddedSamplersEXT) X(CmdBindDescriptorBufferEmbeddedSamplers2EXT)                         \
  X(CmdBindResourceHeapEXT) X(CmdBindSamplerHeapEXT) X(CreateSampler) X(DestroySampler)                                \
  X(SetDebugUtilsObjectNameEXT) X(CmdBeginDebugUtilsLabelEXT) X(CmdEndDebugUtilsLabelEXT)                              \
  X(QueueBeginDebugUtilsLabelEXT) X(QueueEndDebugUtilsLabelEXT)                                                        \
  X(DebugMarkerSetObjectNameEXT) X(CmdDebugMarkerBeginEXT) X(CmdDebugMarkerEndEXT)

#define WG_INSTANCE_CALLS(X)                                                                                           \
  X(GetInstanceProcAddr) X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceProperties)       \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties)       \
  X(GetPhysicalDeviceImageFormatProperties) X(GetPhysicalDeviceCalibrateableTimeDomainsEXT)
// clang-format on

// The next layer's functions; null where it has none.
#define WG_MEMBER(name) PFN_vk##name name = nullptr;
struct Calls {
  WG_DEVICE_CALLS(WG_MEMBER)
};
struct InstanceCalls {
  WG_INSTANCE_CALLS(WG_MEMBER)
};
#undef WG_MEMBER

template <typename Structure>
const Structure* find_in_chain(const void* chain, VkStructureType type) {
  const auto* link = static_cast<const VkBaseInStructure*>(chain);
  while (link != nullptr && link->sType != type) link = link->pNext;
  return reinterpret_cast<const Structure*>(link);
}

inline VkPipelineBindPoint bind_point_of(VkShaderStageFlags stages) {
  return (stages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 ? VK_PIPELINE_BIND_POINT_COMPUTE : VK_PIPELINE_BIND_POINT_GRAPHICS;
}

inline void memory_barrier(const Calls& vk, VkCommandBuffer commands, VkPipelineStageFlags from, VkAccessFlags written,
                           VkPipelineStageFlags to, VkAccessFlags accessed) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, accessed};
  vk.CmdPipelineBarrier(commands, from, to, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

}  // namespace wg::layer
