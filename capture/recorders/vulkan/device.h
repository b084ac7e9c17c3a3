// All that the layer keeps for one device, and the way to it from a handle.
#pragma once

#include "capture/recorders/vulkan/command_buffer.h"
#include "capture/recorders/vulkan/table.h"

namespace wg::layer {

// The order of the members matters: each gives back, when it is destroyed, to those above it.
struct Device : Driver {
  static constexpr size_t kMostUnrecordedKinds = 192;

  explicit Device(Driver driver) : Driver(std::move(driver)) {}

  StagingPool staging{*this};
  QueryPool host_queries{*this, Readback::Host};
  QueryPool copied_queries{*this, Readback::Copied};
  Turns turns{*this};
  Summariser summariser{*this};
  Carrier carrier;

  Addresses addresses;
  DescriptorBuffers descriptor_buffers;
  Table<VkDeviceMemory, Memory> memories;
  Table<VkBuffer, Resource> buffers;
  Table<VkImage, Resource> images;
  Table<VkBufferView, const View> buffer_views;
  Table<VkImageView, const View> image_views;
  Table<VkSampler, const Sampling> samplers;
  Table<VkDescriptorSetLayout, const SetLayout> set_layouts;
  Table<VkPipelineLayout, const PipelineLayout> pipeline_layouts;
  Table<VkDescriptorUpdateTemplate, const UpdateTemplate> templates;
  Table<VkDescriptorPool, DescriptorPool> descriptor_pools;
  Table<VkDescriptorSet, DescriptorSet> sets;
  Table<VkShaderModule, Module> modules;
  Table<VkPipeline, Kernel> kernels;
  Table<ShaderObject, Kernel> shaders;
  Table<VkCommandPool, CommandPool> command_pools;
  Table<VkCommandBuffer, CommandBuffer> command_buffers;
  Table<VkQueue, Queue> queues;
  std::mutex queues_mutex;
  int64_t number = 0;  // among the process's devices, from its first submit; that mutex guards it

  // The next layer's functions for the commands that are only counted, as they come to be used.
  std::atomic<PFN_vkVoidFunction> unrecorded_calls[kMostUnrecordedKinds] = {};

  Launches launches{*this, addresses, descriptor_buffers};
  Collector collector{*this, launches};
};

// The loader gives a device, its queues and its command buffers one key; and another to an instance and its GPUs.
inline const void* key_of(const void* dispatchable) { return *static_cast<const void* const*>(dispatchable); }

void add_device(std::unique_ptr<Device> device);
// It takes no lock.
Device& device_of(const void* dispatchable);
std::unique_ptr<Device> take_device(VkDevice handle);

}  // namespace wg::layer
