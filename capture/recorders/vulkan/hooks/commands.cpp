// Hooks for command pools and buffers, dispatches, and the commands that come between passes.
#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

void add_pool(Device& device, const VkCommandPoolCreateInfo* create, const VkAllocationCallbacks*,
              VkCommandPool* handle) {
  const bool is_protected = (create->flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT) != 0;
  device.command_pools.add(*handle, std::make_shared<CommandPool>(CommandPool{create->queueFamilyIndex, is_protected}));
}

void destroy_pool(Device& device, VkCommandPool handle, const VkAllocationCallbacks*) {
  const std::shared_ptr<CommandPool> pool = device.command_pools.take(handle);
  if (!pool) return;
  for (VkCommandBuffer buffer : pool->buffers) device.command_buffers.take(buffer);
}

void reset_pool(Device& device, VkCommandPool handle, VkCommandPoolResetFlags) {
  const CommandPool* pool = device.command_pools.peek(handle);
  if (pool == nullptr) return;
  for (VkCommandBuffer buffer : pool->buffers) device.command_buffers.peek(buffer)->reset();
}

void add_buffers(Device& device, const VkCommandBufferAllocateInfo* allocate, VkCommandBuffer* handles) {
  CommandPool* pool = device.command_pools.peek(allocate->commandPool);
  if (pool == nullptr) return;
  const bool is_secondary = allocate->level == VK_COMMAND_BUFFER_LEVEL_SECONDARY;
  for (VkCommandBuffer handle : std::span(handles, allocate->commandBufferCount)) {
    device.command_buffers.add(handle, std::make_shared<CommandBuffer>(device, handle, *pool, is_secondary));
    pool->buffers.insert(handle);
  }
}

void free_buffers(Device& device, VkCommandPool from, uint32_t count, const VkCommandBuffer* handles) {
  CommandPool* pool = device.command_pools.peek(from);
  for (VkCommandBuffer handle : std::span(handles, count)) {
    if (pool != nullptr) pool->buffers.erase(handle);
    device.command_buffers.take(handle);
  }
}

VkResult begin(VkCommandBuffer handle, const VkCommandBufferBeginInfo* info) {
  Device& device = device_of(handle);
  const VkResult result = device.vk.BeginCommandBuffer(handle, info);
  if (CommandBuffer* commands = device.command_buffers.peek(handle)) {
    guarded(*device.session, [&] { result == VK_SUCCESS ? commands->begin(*info) : commands->reset(); });
  }
  return result;
}

void end(CommandBuffer& commands) { commands.end(); }
void reset(CommandBuffer& commands, VkCommandBufferResetFlags) { commands.reset(); }

// One at a time, so that the results of each can be moved aside before it runs again.
void execute(VkCommandBuffer handle, uint32_t count, const VkCommandBuffer* secondaries) {
  Device& device = device_of(handle);
  CommandBuffer* commands = recorded(device, handle);
  if (commands == nullptr) return device.vk.CmdExecuteCommands(handle, count, secondaries);
  for (const VkCommandBuffer& secondary : std::span(secondaries, count)) {
    device.vk.CmdExecuteCommands(handle, 1, &secondary);
    const CommandBuffer* inner = device.command_buffers.peek(secondary);
    if (inner != nullptr) guarded(*device.session, [&] { commands->after_secondary(*inner); });
  }
}

template <typename Call>
void record_pass(VkCommandBuffer handle, const CommandBuffer::Workgroups& workgroups, Call call) {
  Device& device = device_of(handle);
  CommandBuffer* commands = recorded(device, handle);
  bool has_begun = false;
  if (commands != nullptr) {
    guarded(*device.session, [&] {
      commands->before_pass(workgroups);
      has_begun = true;
    });
  }
  call(device.vk);
  if (has_begun) guarded(*device.session, [&] { commands->after_pass(); });
}

void dispatch(VkCommandBuffer handle, uint32_t x, uint32_t y, uint32_t z) {
  record_pass(handle, {{x, y, z}}, [&](const Calls& vk) { vk.CmdDispatch(handle, x, y, z); });
}

void dispatch_base(VkCommandBuffer handle, uint32_t base_x, uint32_t base_y, uint32_t base_z, uint32_t x, uint32_t y,
                   uint32_t z) {
  record_pass(handle, {{x, y, z}, {base_x, base_y, base_z}},
              [&](const Calls& vk) { vk.CmdDispatchBase(handle, base_x, base_y, base_z, x, y, z); });
}

void dispatch_indirect(VkCommandBuffer handle, VkBuffer buffer, VkDeviceSize offset) {
  record_pass(handle, {.indirect = CommandBuffer::Indirect{buffer, offset}},
              [&](const Calls& vk) { vk.CmdDispatchIndirect(handle, buffer, offset); });
}

constexpr auto interrupt = [](CommandBuffer& commands, auto...) { commands.interrupt(); };

// Rendering can be left suspended at the end of a command buffer, where the layer may then add nothing.
constexpr auto begin_rendering = [](CommandBuffer& commands, auto...) {
  commands.publish();
  commands.interrupt();
};

}  // namespace

Hooks command_hooks() {
  return {WG_SHAPED(after, CreateCommandPool, add_pool),
          WG_SHAPED(before, DestroyCommandPool, destroy_pool),
          WG_SHAPED(after, ResetCommandPool, reset_pool),
          WG_SHAPED(after, AllocateCommandBuffers, add_buffers),
          WG_SHAPED(before, FreeCommandBuffers, free_buffers),
          WG_HOOK(BeginCommandBuffer, begin),
          WG_SHAPED(command, EndCommandBuffer, end),
          WG_SHAPED(command, ResetCommandBuffer, reset),
          WG_HOOK(CmdExecuteCommands, execute),
          WG_HOOK(CmdDispatch, dispatch),
          WG_HOOK(CmdDispatchBase, dispatch_base),
          WG_HOOK(CmdDispatchIndirect, dispatch_indirect),
          WG_SHAPED(command, CmdBeginQuery, forbid_dispatches),
          WG_SHAPED(command, CmdBeginQueryIndexedEXT, forbid_dispatches),
          WG_SHAPED(command, CmdWaitEvents, interrupt),
          WG_SHAPED(command, CmdWaitEvents2, interrupt),
          WG_SHAPED(command, CmdBeginRenderPass, interrupt),
          WG_SHAPED(command, CmdBeginRenderPass2, interrupt),
          WG_SHAPED(command, CmdBeginRendering, begin_rendering)};
}

}  // namespace wg::layer
