#include "capture/recorders/vulkan/statistics/summariser.h"

#include <algorithm>

namespace wg::layer {
namespace {

constexpr uint32_t kShader[] = {
#include "summary.comp.inc"
};
constexpr uint32_t kLanes = 256;
constexpr uint32_t kBindings = 2;
constexpr uint32_t kSetsInPool = 64;

// The shader's push constants.
struct Arguments {
  uint32_t skipped_words;
  uint32_t size;
  uint32_t block_bytes;
  uint32_t unit_bytes;
  uint32_t counts_magnitudes;
  uint32_t suspect_bits;
  uint32_t member_count;
  uint32_t unused;
  MemberPlan members[SummaryPlan::kMostMembers];
};

template <typename Handle, typename Info>
Handle make(const Driver& driver, VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
            const Info& info) {
  Handle made = VK_NULL_HANDLE;
  return create(driver.handle, &info, nullptr, &made) == VK_SUCCESS ? made : VK_NULL_HANDLE;
}

}  // namespace

Summariser::Sets::~Sets() {
  const Driver& driver = owner_.driver_;
  for (VkDescriptorPool pool : pools_) driver.vk.ResetDescriptorPool(driver.handle, pool, 0);
  guarded(*driver.session, [&] {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.spare_pools_.insert(owner_.spare_pools_.end(), pools_.begin(), pools_.end());
  });
}

VkDescriptorSet Summariser::Sets::take() {
  if (left_ == 0) {
    VkDescriptorPool pool = owner_.take_pool();
    if (pool == VK_NULL_HANDLE) return VK_NULL_HANDLE;
    pools_.push_back(pool);
    left_ = kSetsInPool;
  }
  --left_;
  const Driver& driver = owner_.driver_;
  const VkDescriptorSetAllocateInfo allocate{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, pools_.back(), 1,
                                             &owner_.set_layout_};
  VkDescriptorSet set = VK_NULL_HANDLE;
  return driver.vk.AllocateDescriptorSets(driver.handle, &allocate, &set) == VK_SUCCESS ? set : VK_NULL_HANDLE;
}

Summariser::~Summariser() {
  if (module_ == VK_NULL_HANDLE) return;
  const Calls& vk = driver_.vk;
  for (VkDescriptorPool pool : spare_pools_) vk.DestroyDescriptorPool(driver_.handle, pool, nullptr);
  for (const auto& [variant, pipeline] : pipelines_) vk.DestroyPipeline(driver_.handle, pipeline.handle, nullptr);
  vk.DestroyPipelineLayout(driver_.handle, layout_, nullptr);
  vk.DestroyDescriptorSetLayout(driver_.handle, set_layout_, nullptr);
  vk.DestroyShaderModule(driver_.handle, module_, nullptr);
}

VkDescriptorPool Summariser::take_pool() {
  if (const std::scoped_lock lock(mutex_); !spare_pools_.empty()) {
    VkDescriptorPool pool = spare_pools_.back();
    spare_pools_.pop_back();
    return pool;
  }
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kBindings * kSetsInPool};
  return make(driver_, driver_.vk.CreateDescriptorPool,
              {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, kSetsInPool, 1, &size});
}

void Summariser::make_layout() {
  const VkPhysicalDeviceLimits& limits = driver_.properties.limits;
  if (std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) < kLanes) return;
  const Calls& vk = driver_.vk;
  module_ = make(driver_, vk.CreateShaderModule,
                 {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, sizeof kShader, kShader});
  if (module_ == VK_NULL_HANDLE) return;
  const VkDescriptorSetLayoutBinding bindings[kBindings] = {
      {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT},
      {1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT}};
  set_layout_ = make(driver_, vk.CreateDescriptorSetLayout,
                     {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, kBindings, bindings});
  if (set_layout_ == VK_NULL_HANDLE) return;
  const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Arguments)};
  layout_ = make(driver_, vk.CreatePipelineLayout,
                 {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &set_layout_, 1, &pushed});
}

VkPipeline Summariser::make_pipeline(const Variant& variant) {
  std::call_once(layout_once_, [this] { make_layout(); });
  if (layout_ == VK_NULL_HANDLE) return VK_NULL_HANDLE;
  constexpr uint32_t kSize = sizeof(uint32_t);
  const VkSpecializationMapEntry entries[] = {{0, 0, kSize}, {1, kSize, kSize}, {2, 2 * kSize, kSize}};
  const VkSpecializationInfo constants{std::size(entries), entries, sizeof variant, variant.data()};
  const VkComputePipelineCreateInfo create{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                           .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, nullptr, 0,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, module_, "main", &constants},
                                           .layout = layout_};
  VkPipeline made = VK_NULL_HANDLE;
  const VkResult result = driver_.vk.CreateComputePipelines(driver_.handle, VK_NULL_HANDLE, 1, &create, nullptr, &made);
  return result == VK_SUCCESS ? made : VK_NULL_HANDLE;
}

VkPipeline Summariser::pipeline_for(const SummaryPlan& plan) {
  const Variant variant{static_cast<uint32_t>(plan.element->type), 8 * plan.element->bytes, !plan.members.empty()};
  std::unique_lock lock(mutex_);
  Pipeline& pipeline = pipelines_[variant];
  lock.unlock();
  std::call_once(pipeline.once, [&] { pipeline.handle = make_pipeline(variant); });
  return pipeline.handle;
}

// It holds the range's whole words, and starts where the device allows.
VkDescriptorBufferInfo Summariser::descriptor_of(const Range& range, const SummaryPlan& plan) const {
  const VkDeviceSize skipped = range.offset % driver_.properties.limits.minStorageBufferOffsetAlignment;
  return {range.resource->buffer, range.offset - skipped, skipped + (VkDeviceSize{plan.size} + 3) / 4 * 4};
}

bool Summariser::prepare(const Range& range, const SummaryPlan& plan) {
  if (!range.resource->is_storage || range.offset % 4 != 0) return false;
  const VkDescriptorBufferInfo descriptor = descriptor_of(range, plan);
  return descriptor.offset + descriptor.range <= static_cast<VkDeviceSize>(range.resource->size) &&
         descriptor.range <= driver_.properties.limits.maxStorageBufferRange && pipeline_for(plan) != VK_NULL_HANDLE;
}

void Summariser::record(VkCommandBuffer commands, VkDescriptorSet set, const Range& range, const SummaryPlan& plan,
                        const Staging::Target& results, const std::optional<Staging::Target>& grid) {
  const Calls& vk = driver_.vk;
  const VkDescriptorBufferInfo buffers[kBindings] = {
      descriptor_of(range, plan), {results.buffer, results.offset, static_cast<VkDeviceSize>(plan.result_bytes())}};
  VkWriteDescriptorSet writes[kBindings];
  for (uint32_t binding = 0; binding < kBindings; ++binding) {
    writes[binding] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                       .dstSet = set,
                       .dstBinding = binding,
                       .descriptorCount = 1,
                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                       .pBufferInfo = &buffers[binding]};
  }
  vk.UpdateDescriptorSets(driver_.handle, kBindings, writes, 0, nullptr);

  constexpr uint32_t kExponentOfF32 = 0x7f800000;  // which an fp64's upper word has too
  Arguments arguments{.skipped_words = static_cast<uint32_t>((range.offset - buffers[0].offset) / 4),
                      .size = plan.size,
                      .block_bytes = plan.block_bytes,
                      .unit_bytes = plan.unit_bytes,
                      .counts_magnitudes = plan.counts_magnitudes,
                      .suspect_bits = plan.unit_bytes >= 4 ? kExponentOfF32 : 0,
                      .member_count = static_cast<uint32_t>(plan.members.size())};
  std::ranges::copy(plan.members, arguments.members);
  vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_for(plan));
  vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, 0, 1, &set, 0, nullptr);
  vk.CmdPushConstants(commands, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof arguments, &arguments);
  grid ? vk.CmdDispatchIndirect(commands, grid->buffer, grid->offset)
       : vk.CmdDispatch(commands, plan.block_count(), 1, 1);
}

}  // namespace wg::layer
