// Buffers, pipelines and recorded sequences on a Vulkan device.
#include <algorithm>

#include "engine/gpu/cache.h"
#include "engine/gpu/hazards.h"
#include "engine/gpu/layout_probe.h"
#include "engine/gpu/vulkan/context.h"
#include "engine/gpu/vulkan/foreign_sequence.h"
#include "engine/gpu/vulkan/vulkan.h"

namespace wg::vulkan {
namespace {

struct Pipeline {
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout layout;
  VkPipeline handle;
};

// One command buffer, with a barrier after each wave. A timed pass is a wave of its own. Its time runs from the
// timestamp before it to the one after it, so it includes its barrier, and the passes add up to the run.
class VulkanSequence : public Sequence {
 public:
  VulkanSequence(Context& context, const std::vector<VkBuffer>& buffers, const std::vector<Pipeline>& pipelines,
                 std::span<const Dispatch> dispatches, bool time_each)
      : context_(context),
        vk_(context.vk),
        time_each_(time_each),
        commands_(context.make_commands(cleanup_)),
        query_count_(static_cast<uint32_t>(time_each ? dispatches.size() + 1 : 2)) {
    queries_ = context.make_queries(cleanup_, query_count_);
    VkDescriptorPool pool = make_descriptor_pool(dispatches);

    context.begin(commands_);
    vk_.CmdResetQueryPool(commands_, queries_, 0, query_count_);
    uint32_t query = 0;
    const auto stamp = [&] {
      vk_.CmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries_, query++);
    };
    stamp();
    for (const std::span<const Dispatch> wave : waves_of(dispatches, !time_each)) {
      for (const Dispatch& dispatch : wave) add(dispatch, pipelines[dispatch.kernel], pool, buffers);
      context.barrier(commands_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
      if (time_each) stamp();
    }
    if (!time_each) stamp();
    context.end(commands_);
  }

  RunTimes run() override {
    context_.submit_and_wait(commands_);
    const std::vector<int64_t> times_ns = context_.read_times_ns(queries_, query_count_);
    RunTimes times{times_ns.back(), {}};
    for (size_t i = 1; time_each_ && i < query_count_; ++i)
      times.passes.push_back({times_ns[i - 1], times_ns[i] - times_ns[i - 1]});
    return times;
  }

 private:
  void add(const Dispatch& dispatch, const Pipeline& pipeline, VkDescriptorPool pool,
           const std::vector<VkBuffer>& buffers) {
    VkDescriptorSet set = bind(pool, pipeline, dispatch, buffers);
    vk_.CmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
    vk_.CmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout, 0, 1, &set, 0, nullptr);
    if (const auto size = static_cast<uint32_t>(std::span(dispatch.arguments).size_bytes()); size > 0)
      vk_.CmdPushConstants(commands_, pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, size, dispatch.arguments.data());
    vk_.CmdDispatch(commands_, dispatch.grid_x, dispatch.grid_y, 1);
  }

  VkDescriptorPool make_descriptor_pool(std::span<const Dispatch> dispatches) {
    VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    for (const Dispatch& dispatch : dispatches) {
      for (const BufferRange& range : dispatch.bindings)
        size.descriptorCount += divide_up(range.size, dispatch.page_bytes);
    }
    const VkDescriptorPoolCreateInfo create{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                            .maxSets = static_cast<uint32_t>(dispatches.size() + 1),
                                            .poolSizeCount = 1,
                                            .pPoolSizes = &size};
    return context_.make(cleanup_, vk_.CreateDescriptorPool, vk_.DestroyDescriptorPool, create, "making descriptors");
  }

  VkDescriptorSet bind(VkDescriptorPool pool, const Pipeline& pipeline, const Dispatch& dispatch,
                       const std::vector<VkBuffer>& buffers) {
    const VkDescriptorSetAllocateInfo allocate{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                               .descriptorPool = pool,
                                               .descriptorSetCount = 1,
                                               .pSetLayouts = &pipeline.set_layout};
    VkDescriptorSet set = VK_NULL_HANDLE;
    check(vk_.AllocateDescriptorSets(context_.device, &allocate, &set), "making descriptors");
    const int64_t page_bytes = dispatch.page_bytes;
    for (uint32_t slot = 0; slot < dispatch.bindings.size(); ++slot) {
      const BufferRange& range = dispatch.bindings[slot];
      std::vector<VkDescriptorBufferInfo> pages;
      for (int64_t start = 0; start < range.size; start += page_bytes) {
        pages.push_back({buffers[range.buffer], static_cast<VkDeviceSize>(range.offset + start),
                         static_cast<VkDeviceSize>(std::min(page_bytes, range.size - start))});
      }
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = set,
                                       .dstBinding = slot,
                                       .descriptorCount = static_cast<uint32_t>(pages.size()),
                                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       .pBufferInfo = pages.data()};
      vk_.UpdateDescriptorSets(context_.device, 1, &write, 0, nullptr);
    }
    return set;
  }

  Context& context_;
  const Instance& vk_;
  bool time_each_;
  Cleanup cleanup_;
  VkCommandBuffer commands_;
  uint32_t query_count_;
  VkQueryPool queries_ = VK_NULL_HANDLE;
};

class VulkanDevice : public Device {
 public:
  VulkanDevice(int index, const ForeignNeeds* needs)
      : context_(index, needs),
        staging_(context_.make_buffer(cleanup_, kStagingBytes, &staged_)),
        commands_(context_.make_commands(cleanup_)) {}

  void confirm_mma_layout() {
    bool& holds = context_.target.cooperative.has_mma_layout;
    holds = holds && cached("mma layout of " + info().name + ", " + info().driver,
                            [&] { return probe_mma_layout(*this) ? "yes" : "no"; }) == "yes";
  }

  const DeviceInfo& info() const override { return context_.info; }
  const Target& target() const override { return context_.target; }

  int allocate(int64_t size) override {
    buffers_.push_back(context_.make_buffer(cleanup_, size));
    return static_cast<int>(buffers_.size()) - 1;
  }

  CompiledKernel compile(const KernelSource& source) override {
    context_.require_features(source);
    std::string spirv = compile_glsl(without_comments(source.text));
    const Pipeline pipeline = make_pipeline(source, spirv);
    const std::lock_guard lock(mutex_);
    pipelines_.push_back(pipeline);
    return {static_cast<int>(pipelines_.size()) - 1, {{"spirv", std::move(spirv), true}}, {}};
  }

  std::unique_ptr<Sequence> record(std::span<const Dispatch> dispatches, bool time_each) override {
    return std::make_unique<VulkanSequence>(context_, buffers_, pipelines_, dispatches, time_each);
  }

  std::unique_ptr<Sequence> record_foreign(const ForeignLaunch& launch) override {
    return make_foreign_sequence(context_, buffers_, launch);
  }

 private:
  void* staging() override { return staged_; }
  void copy_to_device(const BufferRange& range) override {
    copy(staging_, 0, buffers_[range.buffer], range.offset, range.size);
  }
  void copy_to_host(const BufferRange& range) override {
    copy(buffers_[range.buffer], range.offset, staging_, 0, range.size);
  }

  void copy(VkBuffer from, VkDeviceSize from_offset, VkBuffer to, VkDeviceSize to_offset, VkDeviceSize size) {
    const VkBufferCopy region{from_offset, to_offset, size};
    context_.begin(commands_);
    context_.vk.CmdCopyBuffer(commands_, from, to, 1, &region);
    context_.end(commands_);
    context_.submit_and_wait(commands_);
  }

  Pipeline make_pipeline(const KernelSource& source, const std::string& spirv) {
    const Instance& vk = context_.vk;
    const char* doing = "making a pipeline";
    std::vector<VkDescriptorSetLayoutBinding> bindings;
    bindings.reserve(source.slots.size());
    for (const Slot& slot : source.slots) {
      bindings.push_back({static_cast<uint32_t>(bindings.size()), VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                          static_cast<uint32_t>(slot.pages), VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
    }
    Pipeline pipeline{};
    const VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                              .bindingCount = static_cast<uint32_t>(bindings.size()),
                                              .pBindings = bindings.data()};
    pipeline.set_layout =
        context_.make(cleanup_, vk.CreateDescriptorSetLayout, vk.DestroyDescriptorSetLayout, set, doing);
    const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                        static_cast<uint32_t>(source.argument_count * sizeof(uint32_t))};
    const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .setLayoutCount = 1,
                                            .pSetLayouts = &pipeline.set_layout,
                                            .pushConstantRangeCount = arguments.size > 0 ? 1U : 0U,
                                            .pPushConstantRanges = &arguments};
    pipeline.layout = context_.make(cleanup_, vk.CreatePipelineLayout, vk.DestroyPipelineLayout, layout, doing);
    pipeline.handle = context_.make_pipeline(cleanup_, pipeline.layout, spirv, "main");
    return pipeline;
  }

  Context context_;
  Cleanup cleanup_;
  void* staged_ = nullptr;
  VkBuffer staging_;
  VkCommandBuffer commands_;
  std::vector<VkBuffer> buffers_;
  std::mutex mutex_;
  std::vector<Pipeline> pipelines_;
};

}  // namespace

std::unique_ptr<Device> open_device(int index) {
  auto device = std::make_unique<VulkanDevice>(index, nullptr);
  device->confirm_mma_layout();
  return device;
}

std::unique_ptr<Device> open_foreign_device(int index, const ForeignNeeds& needs) {
  return std::make_unique<VulkanDevice>(index, &needs);
}

}  // namespace wg::vulkan
