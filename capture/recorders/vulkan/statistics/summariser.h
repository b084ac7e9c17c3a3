// The layer's own compute pipelines, which sum a binding up on the device, and the descriptor sets that they use.
#pragma once

#include <map>

#include "capture/recorders/vulkan/resources.h"
#include "capture/recorders/vulkan/staging.h"
#include "capture/recorders/vulkan/statistics/plan.h"

namespace wg::layer {

// For one device, and any number of threads.
class Summariser {
 public:
  // Of a place for results. No device asks more of a storage buffer's offset.
  static constexpr int64_t kAlignment = 256;

  // The sets that one command buffer binds.
  class Sets {
   public:
    explicit Sets(Summariser& owner) : owner_(owner) {}
    Sets(const Sets&) = delete;
    Sets& operator=(const Sets&) = delete;
    ~Sets();

    // Null where the driver gives none.
    VkDescriptorSet take();

   private:
    Summariser& owner_;
    std::vector<VkDescriptorPool> pools_;
    uint32_t left_ = 0;  // in the last of them
  };

  explicit Summariser(const Driver& driver) : driver_(driver) {}
  Summariser(const Summariser&) = delete;
  Summariser& operator=(const Summariser&) = delete;
  ~Summariser();

  bool is_software() const { return driver_.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  // Whether the range can be bound, and there is a pipeline for the plan. It makes that the first time.
  bool prepare(const Range& range, const SummaryPlan& plan);
  // It replaces the command buffer's compute pipeline, descriptor sets and push constants. A grid says how many
  // workgroups run: all, or none.
  void record(VkCommandBuffer commands, VkDescriptorSet set, const Range& range, const SummaryPlan& plan,
              const Staging::Target& results, const std::optional<Staging::Target>& grid);

 private:
  // The shader's specialisation constants.
  using Variant = std::array<uint32_t, 3>;

  VkDescriptorBufferInfo descriptor_of(const Range& range, const SummaryPlan& plan) const;
  VkPipeline pipeline_for(const SummaryPlan& plan);
  VkPipeline make_pipeline(const Variant& variant);
  void make_layout();
  VkDescriptorPool take_pool();

  const Driver& driver_;
  std::once_flag layout_once_;
  VkShaderModule module_ = VK_NULL_HANDLE;
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;

  struct Pipeline {
    std::once_flag once;
    VkPipeline handle = VK_NULL_HANDLE;
  };
  std::mutex mutex_;
  std::map<Variant, Pipeline> pipelines_;
  std::vector<VkDescriptorPool> spare_pools_;
};

}  // namespace wg::layer
