// What a device's cooperative matrices can do for the engine's kernels, and the features that this takes.
#pragma once

#include <optional>
#include <span>

#include "engine/gpu/vulkan/instance.h"
#include "engine/kernels/kernel.h"

namespace wg::vulkan {

// The kernels that use matrices are written for subgroups of this size.
constexpr uint32_t kMatrixSubgroupSize = 32;

// VkCooperativeMatrixPropertiesKHR, which is newer than the oldest headers that this builds with.
struct OfferedMatrices {
  VkStructureType type = static_cast<VkStructureType>(1000506001);
  void* next = nullptr;
  uint32_t m = 0, n = 0, k = 0;
  VkComponentTypeNV left{}, right{}, sums{}, result{};
  VkBool32 saturates = VK_FALSE;
  VkScopeNV scope{};
};

// The largest of those with fp16 operands and fp32 sums that make up a fragment of 16 by 16.
std::optional<CooperativeMatrices> choose_matrices(std::span<const OfferedMatrices> offered, uint32_t vendor);

class MatrixFeatures {
 public:
  explicit MatrixFeatures(VkPhysicalDevice device);
  MatrixFeatures(const MatrixFeatures&) = delete;
  MatrixFeatures& operator=(const MatrixFeatures&) = delete;

  // Empty where the device has none that serve.
  const std::optional<CooperativeMatrices>& matrices() const { return matrices_; }
  // Whether a pipeline must, and can, ask for kMatrixSubgroupSize.
  bool sets_subgroup_size() const { return sets_subgroup_size_; }

  // `create` then points into this.
  void ask_in(VkDeviceCreateInfo& create, std::vector<const char*>& extensions);

 private:
  std::optional<CooperativeMatrices> matrices_;
  bool sets_subgroup_size_ = false;
  const char* extension_ = nullptr;
  // Khronos's features are laid out as NVIDIA's are.
  VkPhysicalDeviceCooperativeMatrixFeaturesNV features_{};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes_{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
};

}  // namespace wg::vulkan
