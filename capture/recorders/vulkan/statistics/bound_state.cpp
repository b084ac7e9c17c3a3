#include "capture/recorders/vulkan/statistics/bound_state.h"

#include <algorithm>

namespace wg::layer {
namespace {

// 0 for a type that is written through a chained structure.
size_t info_bytes(VkDescriptorType type) {
  switch (type) {
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER:
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER: return sizeof(VkDescriptorBufferInfo);
    case VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER:
    case VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER: return sizeof(VkBufferView);
    case VK_DESCRIPTOR_TYPE_SAMPLER:
    case VK_DESCRIPTOR_TYPE_STORAGE_IMAGE:
    case VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE:
    case VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER: return sizeof(VkDescriptorImageInfo);
    default: return 0;
  }
}

}  // namespace

BoundState::Set& BoundState::renew_set(uint32_t number) {
  const auto found = std::ranges::find(sets_, number, &Set::number);
  if (found == sets_.end()) return sets_.emplace_back(Set{.number = number});
  std::rotate(found, found + 1, sets_.end());
  return sets_.back();
}

void BoundState::bind_set(uint32_t number, Command command) { renew_set(number) = {number, std::move(command)}; }

void BoundState::push_descriptors(const Layout& layout, uint32_t number,
                                  const std::shared_ptr<const SetLayout>& set_layout,
                                  const VkDescriptorUpdateTemplateEntry& entry, const void* data) {
  const size_t size = info_bytes(entry.descriptorType);
  if (size == 0 || data == nullptr) return forbid_dispatches();
  Set& set = renew_set(number);
  // Earlier pushes last only where the layouts are defined alike.
  if (!set.set_layout || set.set_layout->bindings != set_layout->bindings) set = {.number = number};
  set.layout = layout;
  set.set_layout = set_layout;
  std::erase_if(set.writes, [&](const Write& old) {
    return old.binding == entry.dstBinding && old.element == entry.dstArrayElement &&
           old.count <= entry.descriptorCount;
  });
  Write write{entry.dstBinding, entry.dstArrayElement, entry.descriptorCount, entry.descriptorType};
  for (uint32_t index = 0; index < entry.descriptorCount; ++index) {
    const std::byte* info = static_cast<const std::byte*>(data) + entry.offset + index * entry.stride;
    write.infos.insert(write.infos.end(), info, info + size);
  }
  set.writes.push_back(std::move(write));
}

void BoundState::push_constants(const Layout& layout, VkShaderStageFlags stages, uint32_t offset,
                                std::string_view bytes) {
  std::erase_if(constants_, [&](const Constants& old) {
    return (old.stages & ~stages) == 0 && old.offset >= offset &&
           old.offset + old.bytes.size() <= offset + bytes.size();
  });
  constants_.push_back({layout, stages, offset, std::string(bytes)});
}

void BoundState::push(const Calls& vk, VkCommandBuffer commands, const Set& set) {
  std::vector<VkWriteDescriptorSet> writes;
  writes.reserve(set.writes.size());
  for (const Write& write : set.writes) {
    // The driver reads only the one of these that fits the type.
    const void* infos = write.infos.data();
    writes.push_back({VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, nullptr, VK_NULL_HANDLE, write.binding, write.element,
                      write.count, write.type, static_cast<const VkDescriptorImageInfo*>(infos),
                      static_cast<const VkDescriptorBufferInfo*>(infos), static_cast<const VkBufferView*>(infos)});
  }
  vk.CmdPushDescriptorSet(commands, VK_PIPELINE_BIND_POINT_COMPUTE, set.layout.handle, set.number, writes.size(),
                          writes.data());
}

void BoundState::restore(const Calls& vk, VkCommandBuffer commands) const {
  if (kernel_) kernel_(vk, commands);
  for (const Set& set : sets_) set.command ? set.command(vk, commands) : push(vk, commands, set);
  for (const Constants& pushed : constants_) {
    vk.CmdPushConstants(commands, pushed.layout.handle, pushed.stages, pushed.offset, pushed.bytes.size(),
                        pushed.bytes.data());
  }
}

}  // namespace wg::layer
