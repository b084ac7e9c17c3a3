#include "engine/gpu/vulkan/foreign_sequence.h"

#include <algorithm>
#include <cstring>

#include "engine/base/error.h"
#include "engine/gpu/vulkan/foreign_images.h"

namespace wg::vulkan {
namespace {

void require_limits(const Context& context, const ForeignLaunch& launch) {
  const VkPhysicalDeviceLimits& limits = context.limits;
  const auto require = [&](int64_t asked, int64_t most, std::string_view what) {
    if (asked > most) throw bad_input("{} is {}, and {} takes at most {}", what, asked, context.info.name, most);
  };
  for (size_t axis = 0; axis < 3; ++axis) {
    require(launch.grid[axis], limits.maxComputeWorkGroupCount[axis], "a side of the grid");
    require(launch.workgroup[axis], limits.maxComputeWorkGroupSize[axis], "a side of the workgroup");
  }
  require(launch.workgroup[0] * launch.workgroup[1] * launch.workgroup[2], limits.maxComputeWorkGroupInvocations,
          "the size of the workgroup");
  require(std::ssize(launch.push_constants), limits.maxPushConstantsSize, "the size of the push constants");
  for (const ForeignBinding& binding : launch.bindings) {
    if (binding.is_address) {
      if (!context.has_addresses) throw system_failure("{} has no buffer device addresses", context.info.name);
      continue;
    }
    require(int64_t{binding.set} + 1, limits.maxBoundDescriptorSets, "the count of descriptor sets");
    if (binding.texels && binding.texels->extent[0] != 0) continue;
    if (!binding.is_uniform) require(binding.range.size, limits.maxStorageBufferRange, "the size of a binding");
    const auto alignment = static_cast<int64_t>(binding.is_uniform ? limits.minUniformBufferOffsetAlignment
                                                                   : limits.minStorageBufferOffsetAlignment);
    if (binding.range.offset % alignment != 0)
      throw bad_input("{} needs bindings aligned to {} bytes, and this pass's are not", context.info.name, alignment);
  }
}

std::string with_spare_id(std::string module) {
  constexpr size_t kBoundByte = 12;
  uint32_t bound = 0;
  if (module.size() < kBoundByte + sizeof bound) return module;
  std::memcpy(&bound, &module[kBoundByte], sizeof bound);
  ++bound;
  std::memcpy(&module[kBoundByte], &bound, sizeof bound);
  return module;
}

class ForeignSequence : public Sequence {
 public:
  ForeignSequence(Context& context, const std::vector<VkBuffer>& buffers, const ForeignLaunch& launch)
      : context_(context),
        vk_(context.vk),
        images_(context, cleanup_, launch),
        commands_(context.make_commands(cleanup_)),
        queries_(context.make_queries(cleanup_, 2)) {
    const std::vector<VkDescriptorSetLayout> set_layouts = make_set_layouts(launch);
    std::string pushed = launch.push_constants;
    pushed.resize(round_up(std::ssize(pushed), 4));
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, static_cast<uint32_t>(pushed.size())};
    const VkPipelineLayoutCreateInfo create{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .setLayoutCount = static_cast<uint32_t>(set_layouts.size()),
                                            .pSetLayouts = set_layouts.data(),
                                            .pushConstantRangeCount = pushed.empty() ? 0U : 1U,
                                            .pPushConstantRanges = &range};
    VkPipelineLayout layout =
        context.make(cleanup_, vk_.CreatePipelineLayout, vk_.DestroyPipelineLayout, create, kDoing);
    const std::vector<VkDescriptorSet> sets = make_sets(set_layouts, launch);
    for (const ForeignBinding& binding : launch.bindings) bind(binding, buffers[binding.range.buffer], sets, pushed);
    VkPipeline pipeline = make_pipeline(layout, launch);

    context.begin(commands_);
    images_.record_uploads(commands_);
    vk_.CmdResetQueryPool(commands_, queries_, 0, 2);
    vk_.CmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vk_.CmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, sets.size(), sets.data(), 0,
                              nullptr);
    if (!pushed.empty()) vk_.CmdPushConstants(commands_, layout, range.stageFlags, 0, range.size, pushed.data());
    vk_.CmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries_, 0);
    vk_.CmdDispatchBase(commands_, launch.base[0], launch.base[1], launch.base[2], launch.grid[0], launch.grid[1],
                        launch.grid[2]);
    context.barrier(commands_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    vk_.CmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries_, 1);
    images_.record_downloads(commands_);
    context.end(commands_);
  }

  RunTimes run() override {
    context_.submit_and_wait(commands_);
    const int64_t duration_ns = context_.read_times_ns(queries_, 2).back();
    return {duration_ns, {{0, duration_ns}}};
  }

 private:
  static constexpr const char* kDoing = "binding the kernel";

  // At least one.
  std::vector<VkDescriptorSetLayout> make_set_layouts(const ForeignLaunch& launch) {
    std::vector<std::vector<VkDescriptorSetLayoutBinding>> sets(1);
    for (const ForeignBinding& binding : launch.bindings) {
      if (binding.is_address) continue;
      sets.resize(std::max<size_t>(sets.size(), binding.set + 1));
      auto& set = sets[binding.set];
      auto known = std::ranges::find(set, binding.binding, &VkDescriptorSetLayoutBinding::binding);
      if (known == set.end())
        known = set.insert(known, {binding.binding, images_.type_of(binding), 0, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
      known->descriptorCount = std::max(known->descriptorCount, binding.element + 1);
    }
    std::vector<VkDescriptorSetLayout> layouts;
    for (const auto& set : sets) {
      const VkDescriptorSetLayoutCreateInfo create{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                   .bindingCount = static_cast<uint32_t>(set.size()),
                                                   .pBindings = set.data()};
      layouts.push_back(
          context_.make(cleanup_, vk_.CreateDescriptorSetLayout, vk_.DestroyDescriptorSetLayout, create, kDoing));
    }
    return layouts;
  }

  std::vector<VkDescriptorSet> make_sets(const std::vector<VkDescriptorSetLayout>& layouts,
                                         const ForeignLaunch& launch) {
    const auto most = static_cast<uint32_t>(launch.bindings.size() + 1);
    std::vector<VkDescriptorPoolSize> sizes;
    for (int type = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER; type <= VK_DESCRIPTOR_TYPE_STORAGE_BUFFER; ++type)
      sizes.push_back({static_cast<VkDescriptorType>(type), most});
    const VkDescriptorPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                          .maxSets = static_cast<uint32_t>(layouts.size()),
                                          .poolSizeCount = static_cast<uint32_t>(sizes.size()),
                                          .pPoolSizes = sizes.data()};
    const VkDescriptorSetAllocateInfo allocate{
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = context_.make(cleanup_, vk_.CreateDescriptorPool, vk_.DestroyDescriptorPool, pool, kDoing),
        .descriptorSetCount = pool.maxSets,
        .pSetLayouts = layouts.data()};
    std::vector<VkDescriptorSet> sets(layouts.size());
    check(vk_.AllocateDescriptorSets(context_.device, &allocate, sets.data()), kDoing);
    return sets;
  }

  void bind(const ForeignBinding& binding, VkBuffer buffer, const std::vector<VkDescriptorSet>& sets,
            std::string& pushed) {
    if (binding.is_address) {
      const VkBufferDeviceAddressInfo of{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer};
      const VkDeviceAddress address = vk_.GetBufferDeviceAddress(context_.device, &of) + binding.range.offset;
      if (size_t{binding.binding} + sizeof address <= pushed.size())
        std::memcpy(&pushed[binding.binding], &address, sizeof address);
      return;
    }
    const int64_t size = binding.is_uniform
                             ? std::min<int64_t>(binding.range.size, context_.limits.maxUniformBufferRange)
                             : binding.range.size;
    const VkDescriptorBufferInfo range{buffer, static_cast<VkDeviceSize>(binding.range.offset),
                                       static_cast<VkDeviceSize>(size)};
    const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                     .dstSet = sets[binding.set],
                                     .dstBinding = binding.binding,
                                     .dstArrayElement = binding.element,
                                     .descriptorCount = 1,
                                     .descriptorType = images_.type_of(binding),
                                     .pBufferInfo = &range};
    if (binding.texels) return images_.bind(binding, buffer, write);
    vk_.UpdateDescriptorSets(context_.device, 1, &write, 0, nullptr);
  }

  VkPipeline make_pipeline(VkPipelineLayout layout, const ForeignLaunch& launch) {
    std::vector<VkSpecializationMapEntry> entries;
    std::string data;
    for (const auto& [id, bytes] : launch.constants) {
      entries.push_back({id, static_cast<uint32_t>(data.size()), bytes.size()});
      data += bytes;
    }
    const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(), data.size(),
                                         data.data()};
    const bool has_base = launch.base != std::array<int64_t, 3>{};
    // NVIDIA's cache of compiled shaders ignores the flag, so the module is made to differ, by a spare id.
    const std::string code = has_base ? with_spare_id(launch.code) : launch.code;
    return context_.make_pipeline(cleanup_, layout, code, launch.entry.c_str(), entries.empty() ? nullptr : &constants,
                                  has_base ? VkPipelineCreateFlags{VK_PIPELINE_CREATE_DISPATCH_BASE_BIT} : 0);
  }

  Context& context_;
  const Instance& vk_;
  Cleanup cleanup_;
  ForeignImages images_;
  VkCommandBuffer commands_;
  VkQueryPool queries_;
};

}  // namespace

std::unique_ptr<Sequence> make_foreign_sequence(Context& context, const std::vector<VkBuffer>& buffers,
                                                const ForeignLaunch& launch) {
  require_limits(context, launch);
  return std::make_unique<ForeignSequence>(context, buffers, launch);
}

}  // namespace wg::vulkan
