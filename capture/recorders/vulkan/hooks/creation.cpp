#include "capture/recorders/vulkan/hooks/creation.h"

#include <vulkan/vk_layer.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "capture/recorders/vulkan/device.h"

namespace wg::layer {
namespace {

Table<const void*, const Instance>& instances() {
  static auto* table = new Table<const void*, const Instance>;
  return *table;
}

// The loader's own links in a chain, which each layer is meant to advance.
template <typename Link>
Link* loader_link(const void* chain, VkStructureType type, VkLayerFunction function) {
  const Link* link = find_in_chain<Link>(chain, type);
  while (link != nullptr && link->function != function) link = find_in_chain<Link>(link->pNext, type);
  return const_cast<Link*>(link);
}

// An alias exists only where its extension is enabled, while a core name may be given out beyond the program's version.
template <typename Function, typename Find>
void load(Function& function, const char* name, Find find) {
  for (const char* suffix : {"KHR", "EXT", ""}) {
    char full[128];
    std::snprintf(full, sizeof full, "%s%s", name, suffix);
    if (function == nullptr) function = reinterpret_cast<Function>(find(full));
  }
}
#define WG_LOAD(name) load(calls.name, "vk" #name, find);

template <typename Find>
InstanceCalls load_instance_calls(Find find) {
  InstanceCalls calls;
  WG_INSTANCE_CALLS(WG_LOAD)
  return calls;
}

Calls load_device_calls(const Instance& instance, PFN_vkGetDeviceProcAddr next, VkDevice device) {
  const auto find = [&](const char* name) {
    const PFN_vkVoidFunction function = next(device, name);
    // These belong to an extension of the instance, and some loaders give them out only there.
    const bool is_of_instance =
        std::string_view(name).ends_with("LabelEXT") || std::string_view(name) == "vkSetDebugUtilsObjectNameEXT";
    return function == nullptr && is_of_instance ? instance.vk.GetInstanceProcAddr(instance.handle, name) : function;
  };
  Calls calls{.GetDeviceProcAddr = next};
  WG_DEVICE_CALLS(WG_LOAD)
  return calls;
}

bool contains(std::span<const char* const> names, std::string_view name) {
  return std::ranges::any_of(names, [&](const char* other) { return other == name; });
}

size_t size_of_link(VkStructureType type) {
  switch (type) {
    case VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO: return sizeof(VkLayerDeviceCreateInfo);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2: return sizeof(VkPhysicalDeviceFeatures2);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES: return sizeof(VkPhysicalDeviceVulkan11Features);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES: return sizeof(VkPhysicalDeviceVulkan12Features);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES: return sizeof(VkPhysicalDeviceVulkan13Features);
    default: return 0;
  }
}

// The program's description of a device, with what the layer wants added where the device has it.
class DeviceRequest {
 public:
  DeviceRequest(Driver& driver, const VkDeviceCreateInfo& asked)
      : driver_(driver),
        create_(asked),
        names_(asked.ppEnabledExtensionNames, asked.ppEnabledExtensionNames + asked.enabledExtensionCount) {
    uint32_t count = 0;
    driver.instance.EnumerateDeviceExtensionProperties(driver.physical, nullptr, &count, nullptr);
    offered_.resize(count);
    driver.instance.EnumerateDeviceExtensionProperties(driver.physical, nullptr, &count, offered_.data());

    driver.has_host_clock = offers(VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME) && can_read_host_clock() &&
                            enable(VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME, {"vkGetCalibratedTimestampsEXT"});

    // A feature may be named only once, and the program's chain is not ours to change.
    if (const auto* all = find_in_chain<VkPhysicalDeviceVulkan12Features>(
            asked.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)) {
      driver.has_host_query_reset = all->hostQueryReset != VK_FALSE || enable_reset_in_copy();
    } else if (const auto* own = find_in_chain<decltype(reset_)>(asked.pNext, reset_.sType)) {
      driver.has_host_query_reset = own->hostQueryReset != VK_FALSE;
    } else if (enable(VK_EXT_HOST_QUERY_RESET_EXTENSION_NAME, {"vkResetQueryPoolEXT"})) {
      driver.has_host_query_reset = true;
      reset_.pNext = const_cast<void*>(std::exchange(create_.pNext, &reset_));
    }

    const auto* own = find_in_chain<decltype(statistics_)>(asked.pNext, statistics_.sType);
    driver.has_pipeline_statistics =
        (own == nullptr || own->pipelineExecutableInfo != VK_FALSE) &&
        enable(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME,
               {"vkGetPipelineExecutablePropertiesKHR", "vkGetPipelineExecutableStatisticsKHR",
                "vkGetPipelineExecutableInternalRepresentationsKHR"});
    if (driver.has_pipeline_statistics && own == nullptr) {
      statistics_.pNext = const_cast<void*>(std::exchange(create_.pNext, &statistics_));
    }
    create_.ppEnabledExtensionNames = names_.data();
    create_.enabledExtensionCount = names_.size();
  }
  DeviceRequest(const DeviceRequest&) = delete;
  DeviceRequest& operator=(const DeviceRequest&) = delete;

  const VkDeviceCreateInfo* create() const { return &create_; }

 private:
  bool offers(std::string_view name) const {
    return std::ranges::any_of(offered_, [&](const auto& extension) { return extension.extensionName == name; });
  }

  bool enable(const char* name, std::initializer_list<std::string_view> calls) {
    if (contains(names_, name)) return true;
    if (!offers(name)) return false;
    names_.push_back(name);
    driver_.hidden_calls.insert(driver_.hidden_calls.end(), calls);
    return true;
  }

  // Copies the chain as far as Vulkan 1.2's features, if the size of each link is known. Every 1.2 device has this one.
  bool enable_reset_in_copy() {
    for (const auto* link = static_cast<const VkBaseInStructure*>(create_.pNext); link != nullptr; link = link->pNext) {
      const size_t size = size_of_link(link->sType);
      if (size == 0) return false;
      void* copy = std::memcpy(links_.emplace_back(size).data(), link, size);
      if (links_.size() > 1)
        reinterpret_cast<VkBaseOutStructure*>(links_.end()[-2].data())->pNext = static_cast<VkBaseOutStructure*>(copy);
      if (link->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES) continue;
      static_cast<VkPhysicalDeviceVulkan12Features*>(copy)->hostQueryReset = VK_TRUE;
      create_.pNext = links_.front().data();
      return true;
    }
    return false;
  }

  bool can_read_host_clock() const {
    const auto list = driver_.instance.GetPhysicalDeviceCalibrateableTimeDomainsEXT;
    VkTimeDomainEXT domains[16];
    uint32_t count = std::size(domains);
    if (list == nullptr || list(driver_.physical, &count, domains) < 0) return false;
    return std::count(domains, domains + count, VK_TIME_DOMAIN_DEVICE_EXT) > 0 &&
           std::count(domains, domains + count, VK_TIME_DOMAIN_CLOCK_MONOTONIC_EXT) > 0;
  }

  Driver& driver_;
  VkDeviceCreateInfo create_;
  std::vector<const char*> names_;
  std::vector<VkExtensionProperties> offered_;
  std::vector<std::vector<std::byte>> links_;
  VkPhysicalDeviceHostQueryResetFeatures reset_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES, nullptr,
                                                VK_TRUE};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, nullptr, VK_TRUE};
};

Driver describe(const Instance& instance, VkPhysicalDevice physical) {
  Driver driver{.physical = physical, .instance = instance.vk};
  if (instance.session == nullptr) return driver;
  driver.session = instance.session;
  instance.vk.GetPhysicalDeviceProperties(physical, &driver.properties);
  instance.vk.GetPhysicalDeviceMemoryProperties(physical, &driver.memory);
  uint32_t count = 0;
  instance.vk.GetPhysicalDeviceQueueFamilyProperties(physical, &count, nullptr);
  driver.families.resize(count);
  instance.vk.GetPhysicalDeviceQueueFamilyProperties(physical, &count, driver.families.data());
  return driver;
}

bool asks_for_robust_images(const void* chain) {
  const auto* all =
      find_in_chain<VkPhysicalDeviceVulkan13Features>(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES);
  const auto* first = find_in_chain<VkPhysicalDeviceImageRobustnessFeatures>(
      chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_IMAGE_ROBUSTNESS_FEATURES);
  const auto* second = find_in_chain<VkPhysicalDeviceRobustness2FeaturesEXT>(
      chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT);
  const auto* chosen = find_in_chain<VkPhysicalDevicePipelineRobustnessFeaturesEXT>(
      chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_ROBUSTNESS_FEATURES_EXT);
  return (all != nullptr && all->robustImageAccess != VK_FALSE) ||
         (first != nullptr && first->robustImageAccess != VK_FALSE) ||
         (second != nullptr && second->robustImageAccess2 != VK_FALSE) ||
         (chosen != nullptr && chosen->pipelineRobustness != VK_FALSE);
}

void announce(Driver& driver, bool has_subgroups) {
  VkPhysicalDeviceSubgroupProperties subgroups{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceDriverProperties about{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES,
                                         has_subgroups ? &subgroups : nullptr};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &about};
  if (driver.properties.apiVersion >= VK_API_VERSION_1_2 && driver.instance.GetPhysicalDeviceProperties2 != nullptr) {
    driver.instance.GetPhysicalDeviceProperties2(driver.physical, &properties);
  }
  driver.subgroup_size = subgroups.subgroupSize;
  const std::string version = about.driverName[0] == 0 ? "" : std::string(about.driverName) + " " + about.driverInfo;
  driver.id = driver.session->add_numbered(spool::Device{driver.properties.deviceName, "vulkan", version});
  driver.session->spool.flush();
}

}  // namespace

std::shared_ptr<const Instance> instance_of(const void* dispatchable) { return instances().find(key_of(dispatchable)); }

VkResult create_instance(const VkInstanceCreateInfo* asked, const VkAllocationCallbacks* allocator,
                         VkInstance* made) try {
  auto* link = loader_link<VkLayerInstanceCreateInfo>(asked->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO,
                                                      VK_LAYER_LINK_INFO);
  if (link == nullptr) return VK_ERROR_INITIALIZATION_FAILED;
  const PFN_vkGetInstanceProcAddr next = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;

  auto instance = std::make_shared<Instance>();
  instance->session = Session::of_process();
  if (instance->session != nullptr && !instance->session->is_recording()) instance->session = nullptr;
  // The device extensions that the layer enables depend on this one. The loader drops it for a driver that lacks it.
  constexpr const char* kProperties2 = VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME;
  std::vector names(asked->ppEnabledExtensionNames, asked->ppEnabledExtensionNames + asked->enabledExtensionCount);
  if (instance->session != nullptr && !contains(names, kProperties2)) names.push_back(kProperties2);
  VkInstanceCreateInfo create = *asked;
  create.ppEnabledExtensionNames = names.data();
  create.enabledExtensionCount = names.size();

  const auto call = reinterpret_cast<PFN_vkCreateInstance>(next(VK_NULL_HANDLE, "vkCreateInstance"));
  const VkResult result = call(&create, allocator, made);
  if (result != VK_SUCCESS) return result;
  instance->handle = *made;
  if (asked->pApplicationInfo != nullptr) instance->api_version = asked->pApplicationInfo->apiVersion;
  instance->vk = load_instance_calls([&](const char* name) { return next(*made, name); });
  instance->vk.GetInstanceProcAddr = next;
  instances().add(key_of(*made), std::move(instance));
  return result;
} catch (const std::exception&) {
  return VK_ERROR_OUT_OF_HOST_MEMORY;
}

void destroy_instance(VkInstance handle, const VkAllocationCallbacks* allocator) {
  if (handle != VK_NULL_HANDLE) instances().take(key_of(handle))->vk.DestroyInstance(handle, allocator);
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* asked,
                       const VkAllocationCallbacks* allocator, VkDevice* made) try {
  constexpr VkStructureType kType = VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO;
  auto* link = loader_link<VkLayerDeviceCreateInfo>(asked->pNext, kType, VK_LAYER_LINK_INFO);
  const auto* callback = loader_link<VkLayerDeviceCreateInfo>(asked->pNext, kType, VK_LOADER_DATA_CALLBACK);
  const std::shared_ptr<const Instance> instance = instance_of(physical);
  if (link == nullptr || callback == nullptr || !instance) return VK_ERROR_INITIALIZATION_FAILED;
  const VkLayerDeviceLink below = *link->u.pLayerInfo;
  const auto call = [&](const VkDeviceCreateInfo* create) {
    link->u.pLayerInfo = below.pNext;
    const PFN_vkVoidFunction next = below.pfnNextGetInstanceProcAddr(instance->handle, "vkCreateDevice");
    return reinterpret_cast<PFN_vkCreateDevice>(next)(physical, create, allocator, made);
  };

  Driver driver = describe(*instance, physical);
  link->u.pLayerInfo = below.pNext;  // before the request copies it
  VkResult result = driver.session == nullptr ? call(asked) : call(DeviceRequest(driver, *asked).create());
  if (driver.session != nullptr &&
      (result == VK_ERROR_EXTENSION_NOT_PRESENT || result == VK_ERROR_FEATURE_NOT_PRESENT)) {
    driver = describe(*instance, physical);
    result = call(asked);
  }
  if (result != VK_SUCCESS) return result;
  driver.handle = *made;
  driver.has_robust_images = asks_for_robust_images(asked->pNext);
  driver.set_loader_data = callback->u.pfnSetDeviceLoaderData;
  driver.vk = load_device_calls(*instance, below.pfnNextGetDeviceProcAddr, *made);
  driver.has_host_clock &= driver.vk.GetCalibratedTimestampsEXT != nullptr;
  driver.has_host_query_reset &= driver.vk.ResetQueryPool != nullptr;
  driver.has_pipeline_statistics &= driver.vk.GetPipelineExecutableStatisticsKHR != nullptr;
  if (driver.session != nullptr)
    guarded(*driver.session, [&] { announce(driver, instance->api_version >= VK_API_VERSION_1_1); });
  add_device(std::make_unique<Device>(std::move(driver)));
  return result;
} catch (const std::exception&) {
  return VK_ERROR_OUT_OF_HOST_MEMORY;
}

void destroy_device(VkDevice handle, const VkAllocationCallbacks* allocator) {
  if (handle == VK_NULL_HANDLE) return;
  std::unique_ptr<Device> device = take_device(handle);
  const PFN_vkDestroyDevice call = device->vk.DestroyDevice;
  // A forked child has none of the threads that would have to be joined.
  if (device->session != nullptr && !device->session->is_this_process()) std::ignore = device.release();
  device = nullptr;
  call(handle, allocator);
}

}  // namespace wg::layer
