// The library's one export, and the look-up of hooks. A call that has none goes straight to the next layer.
#include <vulkan/vk_layer.h>

#include <algorithm>

#include "capture/recorders/vulkan/hooks/creation.h"
#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

using HookTable = std::unordered_map<std::string_view, PFN_vkVoidFunction>;

// It is filled before the loader can ask for anything, and is never destroyed.
const HookTable& hook_table() {
  static const HookTable* table = [] {
    auto all = std::make_unique<HookTable>();
    for (const Hooks& topic : {command_hooks(), descriptor_hooks(), descriptor_buffer_hooks(), label_hooks(),
                               pipeline_hooks(), queue_hooks(), resource_hooks(), transfer_hooks()}) {
      for (const Hook& hook : topic) all->emplace(hook.name, hook.function);
    }
    return all.release();
  }();
  return *table;
}

PFN_vkVoidFunction hooked(Session& session, std::string_view name, PFN_vkVoidFunction next) {
  if (next == nullptr) return nullptr;
  const HookTable& table = hook_table();
  auto found = table.find(name);
  if (found == table.end() && (name.ends_with("KHR") || name.ends_with("EXT"))) {
    found = table.find(name.substr(0, name.size() - 3));
  }
  if (found != table.end()) return found->second;
  PFN_vkVoidFunction counting = nullptr;
  guarded(session, [&] { counting = counting_hook(session, name); });
  return counting != nullptr ? counting : next;
}

template <typename Function>
PFN_vkVoidFunction untyped(Function function) {
  return reinterpret_cast<PFN_vkVoidFunction>(function);
}

PFN_vkVoidFunction get_device_function(VkDevice handle, const char* text) {
  const std::string_view name = text;
  if (name == "vkGetDeviceProcAddr") return untyped(get_device_function);
  if (name == "vkDestroyDevice") return untyped(destroy_device);
  const Device& device = device_of(handle);
  if (std::ranges::count(device.hidden_calls, name) > 0) return nullptr;
  const PFN_vkVoidFunction next = device.vk.GetDeviceProcAddr(handle, text);
  return device.session == nullptr ? next : hooked(*device.session, name, next);
}

PFN_vkVoidFunction get_instance_function(VkInstance handle, const char* text) {
  const std::string_view name = text;
  if (name == "vkGetInstanceProcAddr") return untyped(get_instance_function);
  if (name == "vkCreateInstance") return untyped(create_instance);
  if (name == "vkDestroyInstance") return untyped(destroy_instance);
  if (name == "vkCreateDevice") return untyped(create_device);
  if (name == "vkGetDeviceProcAddr") return untyped(get_device_function);
  if (name == "vkDestroyDevice") return untyped(destroy_device);
  const std::shared_ptr<const Instance> instance = handle == VK_NULL_HANDLE ? nullptr : instance_of(handle);
  if (!instance) return nullptr;
  const PFN_vkVoidFunction next = instance->vk.GetInstanceProcAddr(handle, text);
  return instance->session == nullptr ? next : hooked(*instance->session, name, next);
}

}  // namespace
}  // namespace wg::layer

extern "C" __attribute__((visibility("default"))) VkResult vkNegotiateLoaderLayerInterfaceVersion(
    VkNegotiateLayerInterface* interface) try {
  constexpr uint32_t kVersion = 2;
  if (interface->loaderLayerInterfaceVersion < kVersion) return VK_ERROR_INITIALIZATION_FAILED;
  wg::layer::hook_table();
  interface->loaderLayerInterfaceVersion = kVersion;
  interface->pfnGetInstanceProcAddr = wg::layer::get_instance_function;
  interface->pfnGetDeviceProcAddr = wg::layer::get_device_function;
  interface->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
} catch (const std::exception&) {
  return VK_ERROR_OUT_OF_HOST_MEMORY;
}
