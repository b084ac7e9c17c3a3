// The functions that the layer puts in front of the next layer's, by topic, and the shapes that most of them share.
#pragma once

#include "capture/recorders/vulkan/device.h"

namespace wg::layer {

struct Hook {
  std::string_view name;
  PFN_vkVoidFunction function;
};

using Hooks = std::vector<Hook>;

Hooks command_hooks();
Hooks descriptor_hooks();
Hooks label_hooks();
Hooks pipeline_hooks();
Hooks queue_hooks();
Hooks resource_hooks();
Hooks transfer_hooks();
// For a command that has none of those and gives the device work, one that counts it as a loss. Otherwise null.
PFN_vkVoidFunction counting_hook(Session& session, std::string_view name);

// The inner cast checks the function's type, and fills in the argument types of the shapes below.
#define WG_HOOK(name, ...) \
  Hook { "vk" #name, reinterpret_cast<PFN_vkVoidFunction>(static_cast<decltype(Calls::name)>(__VA_ARGS__)) }
#define WG_SHAPED(shape, name, note) WG_HOOK(name, shape<&Calls::name, note>)

// note(device, arguments...), and then the call. An object is forgotten before the driver can reuse its handle.
template <auto kCall, auto kNote, typename Result, typename... Arguments>
Result before(VkDevice handle, Arguments... arguments) {
  Device& device = device_of(handle);
  guarded(*device.session, [&] { kNote(device, arguments...); });
  return (device.vk.*kCall)(handle, arguments...);
}

// The call, and if it succeeds, note(device, arguments...).
template <auto kCall, auto kNote, typename... Arguments>
VkResult after(VkDevice handle, Arguments... arguments) {
  Device& device = device_of(handle);
  const VkResult result = (device.vk.*kCall)(handle, arguments...);
  if (result == VK_SUCCESS) guarded(*device.session, [&] { kNote(device, arguments...); });
  return result;
}

// A note for `before`, that drops an object from one of the device's tables.
template <auto kTable>
inline constexpr auto forget =
    [](Device& device, auto handle, const VkAllocationCallbacks*) { (device.*kTable).take(handle); };

// Null unless the layer is recording it.
inline CommandBuffer* recorded(Device& device, VkCommandBuffer handle) {
  CommandBuffer* commands = device.command_buffers.peek(handle);
  return commands != nullptr && commands->recording() ? commands : nullptr;
}

// note(command buffer, arguments...), and then the command.
template <auto kCall, auto kNote, typename Result, typename... Arguments>
Result command(VkCommandBuffer handle, Arguments... arguments) {
  Device& device = device_of(handle);
  if (CommandBuffer* commands = recorded(device, handle)) {
    guarded(*device.session, [&] { kNote(*commands, arguments...); });
  }
  return (device.vk.*kCall)(handle, arguments...);
}

}  // namespace wg::layer
