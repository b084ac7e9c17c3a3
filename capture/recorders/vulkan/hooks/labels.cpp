// Hooks for labels and object names, of VK_EXT_debug_utils and the older VK_EXT_debug_marker.
#include <bit>

#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

template <typename Handle, typename Entry>
void name_in(const Table<Handle, Entry>& table, uint64_t handle, const char* name) {
  if (Entry* entry = table.peek(std::bit_cast<Handle>(handle))) entry->name.set(name);
}

void name_object(Device& device, VkObjectType type, uint64_t handle, const char* name) {
  if (type == kShaderObjectType) return name_in(device.shaders, handle, name);
  switch (type) {
    case VK_OBJECT_TYPE_BUFFER: return name_in(device.buffers, handle, name);
    case VK_OBJECT_TYPE_IMAGE: return name_in(device.images, handle, name);
    case VK_OBJECT_TYPE_PIPELINE: return name_in(device.kernels, handle, name);
    case VK_OBJECT_TYPE_SHADER_MODULE: return name_in(device.modules, handle, name);
    case VK_OBJECT_TYPE_QUEUE: return name_in(device.queues, handle, name);
    default: return;
  }
}

void name_by_utils(Device& device, const VkDebugUtilsObjectNameInfoEXT* info) {
  name_object(device, info->objectType, info->objectHandle, info->pObjectName);
}

// The two extensions number the objects of Vulkan 1.0 alike.
void name_by_marker(Device& device, const VkDebugMarkerObjectNameInfoEXT* info) {
  name_object(device, static_cast<VkObjectType>(info->objectType), info->object, info->pObjectName);
}

void open_label(CommandBuffer& commands, const VkDebugUtilsLabelEXT* label) { commands.open_label(label->pLabelName); }

void open_marker(CommandBuffer& commands, const VkDebugMarkerMarkerInfoEXT* marker) {
  commands.open_label(marker->pMarkerName);
}

void close_label(CommandBuffer& commands) { commands.close_label(); }

void open_queue_label(VkQueue handle, const VkDebugUtilsLabelEXT* label) {
  Device& device = device_of(handle);
  if (Queue* queue = device.queues.peek(handle)) {
    const char* name = label->pLabelName == nullptr ? "" : label->pLabelName;
    guarded(*device.session, [&] { queue->labels.open(*device.session, Labels::kQueue, name); });
  }
  device.vk.QueueBeginDebugUtilsLabelEXT(handle, label);
}

void close_queue_label(VkQueue handle) {
  Device& device = device_of(handle);
  if (Queue* queue = device.queues.peek(handle))
    guarded(*device.session, [&] { queue->labels.close(*device.session, Labels::kQueue); });
  device.vk.QueueEndDebugUtilsLabelEXT(handle);
}

}  // namespace

Hooks label_hooks() {
  return {WG_SHAPED(before, SetDebugUtilsObjectNameEXT, name_by_utils),
          WG_SHAPED(before, DebugMarkerSetObjectNameEXT, name_by_marker),
          WG_SHAPED(command, CmdBeginDebugUtilsLabelEXT, open_label),
          WG_SHAPED(command, CmdEndDebugUtilsLabelEXT, close_label),
          WG_SHAPED(command, CmdDebugMarkerBeginEXT, open_marker),
          WG_SHAPED(command, CmdDebugMarkerEndEXT, close_label),
          WG_HOOK(QueueBeginDebugUtilsLabelEXT, open_queue_label),
          WG_HOOK(QueueEndDebugUtilsLabelEXT, close_queue_label)};
}

}  // namespace wg::layer
