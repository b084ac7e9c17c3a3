// The making of instances and devices, where the layer joins the chain and enables what it needs for itself.
#pragma once

#include <memory>

#include "capture/recorders/vulkan/driver.h"

namespace wg::layer {

struct Instance {
  Session* session = nullptr;  // null where it only passes through
  VkInstance handle = VK_NULL_HANDLE;
  uint32_t api_version = 0;  // that the program asked for
  InstanceCalls vk;
};

// From an instance or one of its physical devices.
std::shared_ptr<const Instance> instance_of(const void* dispatchable);

VkResult create_instance(const VkInstanceCreateInfo* asked, const VkAllocationCallbacks* allocator, VkInstance* made);
void destroy_instance(VkInstance handle, const VkAllocationCallbacks* allocator);
VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* asked,
                       const VkAllocationCallbacks* allocator, VkDevice* made);
void destroy_device(VkDevice handle, const VkAllocationCallbacks* allocator);

}  // namespace wg::layer
