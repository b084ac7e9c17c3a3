// A device as the layers beneath see it: its functions, its limits, and what the layer has enabled for its own use.
#pragma once

#include <vector>

#include "capture/recorders/vulkan/api.h"
#include "capture/recorders/vulkan/session.h"

namespace wg::layer {

struct Driver {
  Session* session = nullptr;  // null where the device only passes through
  Id id = 0;                   // in the spool
  VkDevice handle = VK_NULL_HANDLE;
  VkPhysicalDevice physical = VK_NULL_HANDLE;
  Calls vk;
  InstanceCalls instance;
  VkResult (*set_loader_data)(VkDevice, void*) = nullptr;

  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::vector<VkQueueFamilyProperties> families;

  uint32_t subgroup_size = 0;  // 0 where the driver does not say

  bool has_robust_images = false;  // The program has asked for defined reads outside images, or may for a pipeline.
  bool has_host_clock = false;
  bool has_host_query_reset = false;
  bool has_pipeline_statistics = false;
  std::vector<std::string_view> hidden_calls;  // of extensions that the program did not ask for
};

}  // namespace wg::layer
