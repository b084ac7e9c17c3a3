#include "tests/capture/recorders/vulkan/kit/gpu.h"

#include <algorithm>
#include <cstdio>
#include <map>

namespace wg::kit {
namespace {

VkBool32 print_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/, VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                       const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  std::fprintf(stderr, "validation: %s\n", data->pMessage);
  return VK_FALSE;
}

VkPhysicalDeviceProperties properties_of(VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  vkGetPhysicalDeviceProperties(device, &properties);
  return properties;
}

}  // namespace

void check(VkResult result, const char* doing) {
  if (result != VK_SUCCESS) throw std::runtime_error("VkResult " + std::to_string(result) + " while " + doing);
}

Gpu::Gpu(const Needs& needs) {
  create_instance(needs);
  const auto devices = enumerate<VkPhysicalDevice>(vkEnumeratePhysicalDevices, instance);
  if (devices.empty()) throw std::runtime_error("there is no Vulkan device");
  const auto discrete = std::ranges::find_if(devices, [](VkPhysicalDevice one) {
    return properties_of(one).deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  });
  physical = discrete == devices.end() ? devices.front() : *discrete;
  if (properties_of(physical).apiVersion < needs.api) throw Unsupported("the device's Vulkan is too old");
  choose_queues(needs);
  create_device(needs);
}

void Gpu::create_instance(const Needs& needs) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = needs.api};
  const VkDebugUtilsMessengerCreateInfoEXT listen{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
                                                  .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                                                                     VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
                                                  .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
                                                  .pfnUserCallback = print_message};
  const auto synchronisation = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                         .pNext = &listen,
                                         .enabledValidationFeatureCount = 1,
                                         .pEnabledValidationFeatures = &synchronisation};
  // A layer that the program names lies beneath those that its environment names.
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const char* extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pNext = needs.validation ? &features : nullptr,
                                  .pApplicationInfo = &application,
                                  .enabledLayerCount = needs.validation ? 1U : 0U,
                                  .ppEnabledLayerNames = &layer,
                                  .enabledExtensionCount = needs.validation ? 2U : 1U,
                                  .ppEnabledExtensionNames = extensions};
  const VkResult result = vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_LAYER_NOT_PRESENT) throw std::runtime_error("the Vulkan validation layer is not installed");
  check(result, "making an instance");
  cleanup.add([this] { vkDestroyInstance(instance, nullptr); });
  if (!needs.validation) return;
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(WG_EXTENSION(*this, vkCreateDebugUtilsMessengerEXT)(instance, &listen, nullptr, &messenger), "listening");
  cleanup.add([this, messenger] {
    WG_EXTENSION(*this, vkDestroyDebugUtilsMessengerEXT)(instance, messenger, nullptr);
  });
}

void Gpu::choose_queues(const Needs& needs) {
  const auto families = enumerate<VkQueueFamilyProperties>(vkGetPhysicalDeviceQueueFamilyProperties, physical);
  const auto add = [&](uint32_t from, VkQueueFlags wanted, VkQueueFlags unwanted, const char* lack) {
    for (uint32_t family = from; family < families.size(); ++family) {
      if ((families[family].queueFlags & (wanted | unwanted)) == wanted) return queues.push_back({.family = family});
    }
    throw Unsupported(lack);
  };
  add(0, VK_QUEUE_COMPUTE_BIT, 0, "the device cannot compute");
  const uint32_t first = queues.front().family;
  if (needs.second_queue) {
    if (families[first].queueCount < 2) throw Unsupported("the device has one queue in its first family");
    queues.push_back({.family = first});
  }
  if (needs.other_families) {
    add(first + 1, VK_QUEUE_COMPUTE_BIT, 0, "the device has one queue family that computes");
    add(0, VK_QUEUE_TRANSFER_BIT, VK_QUEUE_COMPUTE_BIT, "the device has no queue family that only copies");
  }
}

void Gpu::create_device(const Needs& needs) {
  std::map<uint32_t, uint32_t> counts;
  for (const Queue& queue : queues) ++counts[queue.family];
  const float priorities[] = {1, 1};
  std::vector<VkDeviceQueueCreateInfo> queue_infos;
  for (const auto& [family, count] : counts) {
    queue_infos.push_back({.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                           .queueFamilyIndex = family,
                           .queueCount = count,
                           .pQueuePriorities = priorities});
  }
  VkPhysicalDeviceVulkan13Features newer{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                         .synchronization2 = VK_TRUE};
  const VkPhysicalDeviceVulkan12Features features{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .pNext = needs.synchronization2 ? &newer : needs.features,
      .descriptorBindingStorageBufferUpdateAfterBind = needs.partial_bindings,
      .descriptorBindingPartiallyBound = needs.partial_bindings,
      .timelineSemaphore = needs.timelines,
      .bufferDeviceAddress = needs.addresses};
  const bool has_features = needs.timelines || needs.addresses || needs.partial_bindings || needs.synchronization2 ||
                            needs.features != nullptr;
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = has_features ? &features : nullptr,
                                .queueCreateInfoCount = count_of(queue_infos),
                                .pQueueCreateInfos = queue_infos.data(),
                                .enabledExtensionCount = count_of(needs.extensions),
                                .ppEnabledExtensionNames = needs.extensions.data()};
  const VkResult result = vkCreateDevice(physical, &info, nullptr, &device);
  if (result == VK_ERROR_EXTENSION_NOT_PRESENT) throw Unsupported("the device lacks an extension that this uses");
  if (result == VK_ERROR_FEATURE_NOT_PRESENT) throw Unsupported("the device lacks a feature that this uses");
  check(result, "making a device");
  cleanup.add([this] { vkDestroyDevice(device, nullptr); });

  std::map<uint32_t, uint32_t> taken;
  for (Queue& queue : queues) {
    const VkDeviceQueueInfo2 which{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_INFO_2,
                                   .queueFamilyIndex = queue.family,
                                   .queueIndex = taken[queue.family]++};
    if (needs.timelines) {
      vkGetDeviceQueue2(device, &which, &queue.handle);  // so that both ways are used
    } else {
      vkGetDeviceQueue(device, which.queueFamilyIndex, which.queueIndex, &queue.handle);
    }
  }
}

VkDeviceMemory Gpu::allocate(const VkMemoryRequirements& requirements, VkMemoryPropertyFlags properties,
                             VkMemoryAllocateFlags flags) {
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  const VkMemoryAllocateFlagsInfo extra{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, .flags = flags};
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((requirements.memoryTypeBits >> type & 1) == 0) continue;
    if ((memory.memoryTypes[type].propertyFlags & properties) != properties) continue;
    return make(vkAllocateMemory, vkFreeMemory,
                {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                 .pNext = flags != 0 ? &extra : nullptr,
                 .allocationSize = requirements.size,
                 .memoryTypeIndex = type});
  }
  throw Unsupported("the device has no memory of the kind that this uses");
}

void Gpu::name(VkObjectType type, void* handle, const std::string& text) const {
  if (text.empty()) return;
  const VkDebugUtilsObjectNameInfoEXT info{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                           .objectType = type,
                                           .objectHandle = reinterpret_cast<uint64_t>(handle),
                                           .pObjectName = text.c_str()};
  check(WG_EXTENSION(*this, vkSetDebugUtilsObjectNameEXT)(device, &info), "naming an object");
}

}  // namespace wg::kit
