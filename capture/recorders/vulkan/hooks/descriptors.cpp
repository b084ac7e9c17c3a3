// Hooks that follow descriptor sets, and what is bound and pushed in command buffers.
#include <cstring>

#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

enum class Holds { Nothing, Buffer, BufferView, ImageView };

Holds holds(VkDescriptorType type) {
  switch (type) {
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER:
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC:
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER:
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC: return Holds::Buffer;
    case VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER:
    case VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER: return Holds::BufferView;
    case VK_DESCRIPTOR_TYPE_STORAGE_IMAGE:
    case VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE:
    case VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER: return Holds::ImageView;
    default: return Holds::Nothing;
  }
}

// A template's data need not be aligned.
template <typename Info>
Info load(const std::byte* bytes) {
  Info info;
  std::memcpy(&info, bytes, sizeof info);
  return info;
}

Range range_of(const Device& device, VkDescriptorType type, const std::byte* bytes) {
  const Holds kind = holds(type);
  if (kind == Holds::BufferView) return range_of(device.buffer_views.find(load<VkBufferView>(bytes)), {});
  if (kind == Holds::ImageView) return image_range(device, type, load<VkDescriptorImageInfo>(bytes));
  const auto info = load<VkDescriptorBufferInfo>(bytes);
  Range range{device.buffers.find(info.buffer), nullptr, static_cast<int64_t>(info.offset),
              static_cast<int64_t>(info.range)};
  if (range.resource && info.range == VK_WHOLE_SIZE) range.size = range.resource->size - range.offset;
  return range;
}

void write(const Device& device, DescriptorSet& set, const VkDescriptorUpdateTemplateEntry& entry, const void* data) {
  if (holds(entry.descriptorType) == Holds::Nothing) return;
  const std::scoped_lock lock(set.mutex);
  DescriptorSet::Cursor cursor = set.cursor(entry.dstBinding, entry.dstArrayElement);
  for (uint32_t index = 0; index < entry.descriptorCount; ++index) {
    Range* range = set.next(cursor);
    if (range == nullptr) return;
    *range = range_of(device, entry.descriptorType,
                      static_cast<const std::byte*>(data) + entry.offset + index * entry.stride);
  }
}

// A write, in the form of an update template's entry and its data.
struct Entry {
  VkDescriptorUpdateTemplateEntry entry;
  const void* data;
};

Entry entry_of(const VkWriteDescriptorSet& update) {
  const auto from = [&](const auto* infos) {
    return Entry{
        {update.dstBinding, update.dstArrayElement, update.descriptorCount, update.descriptorType, 0, sizeof *infos},
        infos};
  };
  switch (holds(update.descriptorType)) {
    case Holds::Buffer: return from(update.pBufferInfo);
    case Holds::BufferView: return from(update.pTexelBufferView);
    default: return from(update.pImageInfo);
  }
}

void copy(const Device& device, const VkCopyDescriptorSet& update) {
  DescriptorSet* from = device.sets.peek(update.srcSet);
  DescriptorSet* to = device.sets.peek(update.dstSet);
  if (from == nullptr || to == nullptr) return;
  DescriptorSet::Cursor source = from->cursor(update.srcBinding, update.srcArrayElement);
  DescriptorSet::Cursor target = to->cursor(update.dstBinding, update.dstArrayElement);
  const std::vector<SetLayout::Binding>& bindings = from->layout().bindings;
  if (source.index == bindings.size() || bindings[source.index].count == 0) return;
  // The sets may be one, so they are locked in turn.
  for (uint32_t index = 0; index < update.descriptorCount; ++index) {
    Range range;
    {
      const std::scoped_lock lock(from->mutex);
      if (const Range* found = from->next(source)) range = *found;
    }
    const std::scoped_lock lock(to->mutex);
    if (Range* found = to->next(target)) *found = std::move(range);
  }
}

void update_sets(Device& device, uint32_t write_count, const VkWriteDescriptorSet* writes, uint32_t copy_count,
                 const VkCopyDescriptorSet* copies) {
  for (const VkWriteDescriptorSet& update : std::span(writes, write_count)) {
    const auto [entry, data] = entry_of(update);
    if (DescriptorSet* set = device.sets.peek(update.dstSet)) write(device, *set, entry, data);
  }
  for (const VkCopyDescriptorSet& update : std::span(copies, copy_count)) copy(device, update);
}

void update_with_template(Device& device, VkDescriptorSet handle, VkDescriptorUpdateTemplate with, const void* data) {
  DescriptorSet* set = device.sets.peek(handle);
  const UpdateTemplate* update = device.templates.peek(with);
  if (set == nullptr || update == nullptr) return;
  for (const auto& entry : update->entries) write(device, *set, entry, data);
}

void add_set_layout(Device& device, const VkDescriptorSetLayoutCreateInfo* create, const VkAllocationCallbacks*,
                    VkDescriptorSetLayout* made) {
  auto layout = std::make_shared<SetLayout>(*create);
  for (const VkDescriptorSetLayoutBinding& given : std::span(create->pBindings, create->bindingCount)) {
    const bool takes_samplers = given.descriptorType == VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER ||
                                given.descriptorType == VK_DESCRIPTOR_TYPE_SAMPLER;
    if (!takes_samplers || given.pImmutableSamplers == nullptr) continue;
    for (VkSampler sampler : std::span(given.pImmutableSamplers, given.descriptorCount))
      layout->bindings[layout->index_of(given.binding)].samplers.push_back(sampling_of(device, sampler));
  }
  const bool is_for_buffers = (create->flags & VK_DESCRIPTOR_SET_LAYOUT_CREATE_DESCRIPTOR_BUFFER_BIT_EXT) != 0 &&
                              (create->flags & VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR) == 0;
  for (SetLayout::Binding& binding : layout->bindings) {
    if (!is_for_buffers || binding.count == 0) continue;
    VkDeviceSize offset = 0;
    device.vk.GetDescriptorSetLayoutBindingOffsetEXT(device.handle, *made, binding.number, &offset);
    binding.buffer_offset = static_cast<int64_t>(offset);
  }
  device.set_layouts.add(*made, std::move(layout));
}

void add_pipeline_layout(Device& device, const VkPipelineLayoutCreateInfo* create, const VkAllocationCallbacks*,
                         VkPipelineLayout* made) {
  auto layout = std::make_shared<PipelineLayout>();
  for (VkDescriptorSetLayout set : std::span(create->pSetLayouts, create->setLayoutCount)) {
    layout->sets.push_back(device.set_layouts.find(set));
  }
  device.pipeline_layouts.add(*made, std::move(layout));
}

void destroy_pipeline_layout(VkDevice owner, VkPipelineLayout handle, const VkAllocationCallbacks* allocator) {
  Device& device = device_of(owner);
  const std::shared_ptr<const PipelineLayout> layout = device.pipeline_layouts.take(handle);
  destroy_when_free<&Calls::DestroyPipelineLayout>(device, layout ? &layout->lifetime : nullptr, handle, allocator);
}

void add_template(Device& device, const VkDescriptorUpdateTemplateCreateInfo* create, const VkAllocationCallbacks*,
                  VkDescriptorUpdateTemplate* made) {
  const std::span entries(create->pDescriptorUpdateEntries, create->descriptorUpdateEntryCount);
  const bool is_pushed = create->templateType == VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR;
  device.templates.add(*made, std::make_shared<UpdateTemplate>(UpdateTemplate{
                                  {entries.begin(), entries.end()},
                                  is_pushed ? create->pipelineBindPoint : VK_PIPELINE_BIND_POINT_MAX_ENUM}));
}

void add_sets(Device& device, const VkDescriptorSetAllocateInfo* allocate, VkDescriptorSet* made) {
  std::shared_ptr<DescriptorPool> pool = device.descriptor_pools.find(allocate->descriptorPool);
  if (!pool) device.descriptor_pools.add(allocate->descriptorPool, pool = std::make_shared<DescriptorPool>());
  for (uint32_t index = 0; index < allocate->descriptorSetCount; ++index) {
    std::shared_ptr<const SetLayout> layout = device.set_layouts.find(allocate->pSetLayouts[index]);
    if (!layout) continue;
    pool->sets.insert(made[index]);
    device.sets.add(made[index], std::make_shared<DescriptorSet>(std::move(layout)));
  }
}

void free_sets(Device& device, VkDescriptorPool from, uint32_t count, const VkDescriptorSet* handles) {
  DescriptorPool* pool = device.descriptor_pools.peek(from);
  for (VkDescriptorSet handle : std::span(handles, count)) {
    if (pool != nullptr) pool->sets.erase(handle);
    device.sets.take(handle);
  }
}

constexpr auto empty_pool = [](Device& device, VkDescriptorPool handle, auto) {
  const std::shared_ptr<DescriptorPool> pool = device.descriptor_pools.take(handle);
  if (!pool) return;
  for (VkDescriptorSet set : pool->sets) device.sets.take(set);
};

void bind_sets(CommandBuffer& commands, VkPipelineBindPoint point, VkPipelineLayout layout, uint32_t first,
               uint32_t count, const VkDescriptorSet* handles, uint32_t offset_count, const uint32_t* offsets) {
  if (point != VK_PIPELINE_BIND_POINT_COMPUTE) return;
  std::span rest(offsets, offset_count);
  for (uint32_t index = 0; index < count; ++index) {
    const uint32_t number = first + index;
    BoundSet& bound = commands.state.set_at(number);
    bound.set = commands.device().sets.find(handles[index]);
    bound.is_pushed = false;
    bound.buffer_layout = nullptr;
    const size_t taken = std::min<size_t>(rest.size(), bound.set ? bound.set->layout().dynamic_count : 0);
    bound.dynamic_offsets.assign(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(taken));
    rest = rest.subspan(taken);
    if (!commands.bound) continue;
    commands.bound->bind_set(number, [held = commands.hold_layout(layout), number, set = handles[index],
                                      own = bound.dynamic_offsets](const Calls& vk, VkCommandBuffer into) {
      vk.CmdBindDescriptorSets(into, VK_PIPELINE_BIND_POINT_COMPUTE, held.handle, number, 1, &set, own.size(),
                               own.data());
    });
  }
}

void push_entry(CommandBuffer& commands, VkPipelineLayout handle, uint32_t number, const Entry& pushed) {
  const PipelineLayout* layout = commands.device().pipeline_layouts.peek(handle);
  if (layout == nullptr || number >= layout->sets.size() || !layout->sets[number]) return commands.forbid_dispatches();
  const std::shared_ptr<const SetLayout>& set_layout = layout->sets[number];
  BoundSet& bound = commands.state.set_at(number);
  if (!bound.is_pushed) bound = {.set = std::make_shared<DescriptorSet>(set_layout), .is_pushed = true};
  bound.set->change_layout(set_layout);
  write(commands.device(), *bound.set, pushed.entry, pushed.data);
  if (commands.bound)
    commands.bound->push_descriptors(commands.hold_layout(handle), number, set_layout, pushed.entry, pushed.data);
}

void push_set(CommandBuffer& commands, VkPipelineBindPoint point, VkPipelineLayout layout, uint32_t number,
              uint32_t count, const VkWriteDescriptorSet* writes) {
  if (point != VK_PIPELINE_BIND_POINT_COMPUTE) return;
  for (const VkWriteDescriptorSet& update : std::span(writes, count))
    push_entry(commands, layout, number, entry_of(update));
}

void push_with_template(CommandBuffer& commands, VkDescriptorUpdateTemplate with, VkPipelineLayout layout,
                        uint32_t number, const void* data) {
  const UpdateTemplate* update = commands.device().templates.peek(with);
  if (update == nullptr || update->bind_point != VK_PIPELINE_BIND_POINT_COMPUTE) return;
  for (const auto& entry : update->entries) push_entry(commands, layout, number, {entry, data});
}

void push_constants(CommandBuffer& commands, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
                    uint32_t size, const void* values) {
  // Those of other stages too, since drivers keep all in one place.
  if (commands.bound)
    commands.bound->push_constants(commands.hold_layout(layout), stages, offset,
                                   {static_cast<const char*>(values), size});
  if ((stages & VK_SHADER_STAGE_COMPUTE_BIT) == 0) return;
  std::string& bytes = commands.state.push_constants;
  if (bytes.size() < size_t{offset} + size) bytes.resize(size_t{offset} + size);
  std::memcpy(&bytes[offset], values, size);
}

void bind_sets2(CommandBuffer& commands, const BindSetsInfo* info) {
  bind_sets(commands, bind_point_of(info->stages), info->layout, info->first, info->count, info->sets,
            info->offset_count, info->offsets);
}

void push_set2(CommandBuffer& commands, const PushSetInfo* info) {
  push_set(commands, bind_point_of(info->stages), info->layout, info->set, info->count, info->writes);
}

void push_with_template2(CommandBuffer& commands, const PushTemplateInfo* info) {
  push_with_template(commands, info->update, info->layout, info->set, info->data);
}

void push_constants2(CommandBuffer& commands, const PushConstantsInfo* info) {
  push_constants(commands, info->layout, info->stages, info->offset, info->size, info->values);
}

void push_data(CommandBuffer& commands, const PushDataInfo* info) {
  push_constants(commands, VK_NULL_HANDLE, VK_SHADER_STAGE_ALL, info->offset, info->size, info->values);
}

}  // namespace

Hooks descriptor_hooks() {
  return {WG_SHAPED(after, CreateDescriptorSetLayout, add_set_layout),
          WG_SHAPED(before, DestroyDescriptorSetLayout, forget<&Device::set_layouts>),
          WG_SHAPED(after, CreatePipelineLayout, add_pipeline_layout),
          WG_HOOK(DestroyPipelineLayout, destroy_pipeline_layout),
          WG_SHAPED(after, CreateDescriptorUpdateTemplate, add_template),
          WG_SHAPED(before, DestroyDescriptorUpdateTemplate, forget<&Device::templates>),
          WG_SHAPED(after, AllocateDescriptorSets, add_sets),
          WG_SHAPED(before, FreeDescriptorSets, free_sets),
          WG_SHAPED(before, ResetDescriptorPool, empty_pool),
          WG_SHAPED(before, DestroyDescriptorPool, empty_pool),
          WG_SHAPED(before, UpdateDescriptorSets, update_sets),
          WG_SHAPED(before, UpdateDescriptorSetWithTemplate, update_with_template),
          WG_SHAPED(command, CmdBindDescriptorSets, bind_sets),
          WG_SHAPED(command, CmdBindDescriptorSets2, bind_sets2),
          WG_SHAPED(command, CmdPushDescriptorSet, push_set),
          WG_SHAPED(command, CmdPushDescriptorSet2, push_set2),
          WG_SHAPED(command, CmdPushDescriptorSetWithTemplate, push_with_template),
          WG_SHAPED(command, CmdPushDescriptorSetWithTemplate2, push_with_template2),
          WG_SHAPED(command, CmdPushConstants, push_constants),
          WG_SHAPED(command, CmdPushConstants2, push_constants2),
          WG_SHAPED(command, CmdPushDataEXT, push_data)};
}

}  // namespace wg::layer
