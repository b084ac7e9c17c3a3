// Hooks that follow descriptor buffers, and the mappings through which the layer reads them.
#include <algorithm>

#include "capture/recorders/spool/placements.h"
#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

void set_mapping(Device& device, VkDeviceMemory handle, VkDeviceSize offset, VkDeviceSize size, const void* bytes) {
  Memory* memory = device.memories.peek(handle);
  if (memory == nullptr) return;
  if (!memory->is_volatile.exchange(true) && device.session->request.snapshots)
    device.session->spool.add(spool::Placement{.memory = spool::memory_key(memory), .is_mapped = true});
  const std::scoped_lock lock(memory->mapping_mutex);
  memory->mapping = {static_cast<const std::byte*>(bytes), size == VK_WHOLE_SIZE ? memory->size - offset : size};
  memory->mapping_offset = static_cast<int64_t>(offset);
}

void map(Device& device, VkDeviceMemory handle, VkDeviceSize offset, VkDeviceSize size, VkMemoryMapFlags,
         void** bytes) {
  set_mapping(device, handle, offset, size, *bytes);
}

void map2(Device& device, const MemoryMapInfo* info, void** bytes) {
  set_mapping(device, info->memory, info->offset, info->size, *bytes);
}

void unmap(Device& device, VkDeviceMemory handle) { set_mapping(device, handle, 0, 0, nullptr); }
void unmap2(Device& device, const MemoryUnmapInfo* info) { unmap(device, info->memory); }

Range buffer_range(const Device& device, const VkDescriptorAddressInfoEXT* info, bool has_texels) {
  Range range = info == nullptr ? Range{} : device.addresses.find(info->address);
  if (!range.resource) return range;
  range.size = std::min<int64_t>(range.size, static_cast<int64_t>(info->range & INT64_MAX));
  if (has_texels)
    range.view = std::make_shared<View>(View{.resource = range.resource,
                                             .offset = range.offset,
                                             .size = range.size,
                                             .texel = texel_of(info->format),
                                             .format = info->format});
  return range;
}

Range described_range(const Device& device, const VkDescriptorGetInfoEXT& info) {
  const auto image = [&](const VkDescriptorImageInfo* view) {
    return view == nullptr ? Range{} : image_range(device, info.type, *view);
  };
  switch (info.type) {
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER: return buffer_range(device, info.data.pStorageBuffer, false);
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER: return buffer_range(device, info.data.pUniformBuffer, false);
    case VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER: return buffer_range(device, info.data.pStorageTexelBuffer, true);
    case VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER: return buffer_range(device, info.data.pUniformTexelBuffer, true);
    case VK_DESCRIPTOR_TYPE_STORAGE_IMAGE: return image(info.data.pStorageImage);
    case VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE: return image(info.data.pSampledImage);
    case VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER: return image(info.data.pCombinedImageSampler);
    default: return {};
  }
}

void get_descriptor(VkDevice handle, const VkDescriptorGetInfoEXT* info, size_t size, void* descriptor) {
  Device& device = device_of(handle);
  device.vk.GetDescriptorEXT(handle, info, size, descriptor);
  guarded(*device.session, [&] {
    device.descriptor_buffers.add(info->type, {static_cast<const std::byte*>(descriptor), size},
                                  described_range(device, *info));
  });
}

void bind_buffers(CommandBuffer& commands, uint32_t count, const VkDescriptorBufferBindingInfoEXT* bindings) {
  commands.state.descriptor_buffers.clear();
  for (const auto& binding : std::span(bindings, count)) commands.state.descriptor_buffers.push_back(binding.address);
}

void set_offsets(CommandBuffer& commands, VkPipelineBindPoint point, VkPipelineLayout handle, uint32_t first,
                 uint32_t count, const uint32_t* buffers, const VkDeviceSize* offsets) {
  if (point != VK_PIPELINE_BIND_POINT_COMPUTE) return;
  const PipelineLayout* layout = commands.device().pipeline_layouts.peek(handle);
  const std::vector<uint64_t>& addresses = commands.state.descriptor_buffers;
  for (uint32_t index = 0; index < count; ++index) {
    const uint32_t number = first + index;
    BoundSet& bound = commands.state.set_at(number) = {};
    if (layout != nullptr && number < layout->sets.size() && buffers[index] < addresses.size()) {
      bound.buffer_layout = layout->sets[number];
      bound.in_buffer = commands.device().addresses.find(addresses[buffers[index]] + offsets[index]);
    }
    if (!commands.bound) continue;
    commands.bound->bind_set(number, [held = commands.hold_layout(handle), number, buffer = buffers[index],
                                      offset = offsets[index]](const Calls& vk, VkCommandBuffer into) {
      vk.CmdSetDescriptorBufferOffsetsEXT(into, VK_PIPELINE_BIND_POINT_COMPUTE, held.handle, number, 1, &buffer,
                                          &offset);
    });
  }
}

void set_offsets2(CommandBuffer& commands, const BufferOffsetsInfo* info) {
  set_offsets(commands, bind_point_of(info->stages), info->layout, info->first, info->count, info->buffers,
              info->offsets);
}

}  // namespace

Hooks descriptor_buffer_hooks() {
  return {WG_SHAPED(after, MapMemory, map),
          WG_SHAPED(after, MapMemory2, map2),
          WG_SHAPED(before, UnmapMemory, unmap),
          WG_SHAPED(before, UnmapMemory2, unmap2),
          WG_HOOK(GetDescriptorEXT, get_descriptor),
          WG_SHAPED(command, CmdBindDescriptorBuffersEXT, bind_buffers),
          WG_SHAPED(command, CmdSetDescriptorBufferOffsetsEXT, set_offsets),
          WG_SHAPED(command, CmdSetDescriptorBufferOffsets2EXT, set_offsets2),
          WG_SHAPED(command, CmdBindDescriptorBufferEmbeddedSamplersEXT, forbid_dispatches),
          WG_SHAPED(command, CmdBindDescriptorBufferEmbeddedSamplers2EXT, forbid_dispatches),
          WG_SHAPED(command, CmdBindResourceHeapEXT, forbid_dispatches),
          WG_SHAPED(command, CmdBindSamplerHeapEXT, forbid_dispatches)};
}

}  // namespace wg::layer
