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
Hooks descriptor_buffer_hooks();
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

// The driver is told once the layer's own copies no longer read the object.
template <auto kCall, typename Handle>
void destroy_when_free(Device& device, Lifetime* lifetime, Handle handle, const VkAllocationCallbacks* allocator) {
  const auto destroy = [call = device.vk.*kCall, owner = device.handle, handle,
                        callbacks = allocator != nullptr ? std::optional(*allocator) : std::nullopt] {
    call(owner, handle, callbacks ? &*callbacks : nullptr);
  };
  lifetime == nullptr ? destroy() : guarded(*device.session, [&] { lifetime->end(destroy); });
}

inline Sampling sampling_of(const Device& device, VkSampler handle) {
  const std::shared_ptr<const Sampling> sampling = device.samplers.find(handle);
  return sampling ? *sampling : Sampling();
}

inline Range image_range(const Device& device, VkDescriptorType type, const VkDescriptorImageInfo& info) {
  const bool has_sampler = type == VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
  return range_of(device.image_views.find(info.imageView), info.imageLayout,
                  has_sampler ? sampling_of(device, info.sampler) : Sampling());
}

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

// A note for `command`, after which the layer adds no dispatch of its own to the command buffer.
inline constexpr auto forbid_dispatches = [](CommandBuffer& commands, auto...) { commands.forbid_dispatches(); };

}  // namespace wg::layer
