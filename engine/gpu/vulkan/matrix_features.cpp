#include "engine/gpu/vulkan/matrix_features.h"

#include "engine/gpu/vulkan/features.h"

namespace wg::vulkan {
namespace {

constexpr const char* kKhrMatrices = "VK_KHR_cooperative_matrix";
constexpr auto kKhrMatrixFeatures = static_cast<VkStructureType>(1000506000);
constexpr uint32_t kKhrMatricesSince = VK_MAKE_API_VERSION(0, 1, 3, 255);

std::vector<OfferedMatrices> offered_matrices(VkPhysicalDevice device) {
  using List = VkResult (*)(VkPhysicalDevice, uint32_t*, OfferedMatrices*);
  const auto list = reinterpret_cast<List>(Instance::get().find("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  uint32_t count = 0;
  if (list == nullptr || list(device, &count, nullptr) != VK_SUCCESS) return {};
  std::vector<OfferedMatrices> offered(count);
  check(list(device, &count, offered.data()), "listing the shapes of matrices");
  return offered;
}

}  // namespace

std::optional<CooperativeMatrices> choose_matrices(std::span<const OfferedMatrices> offered, uint32_t vendor) {
  for (const auto& [m, n] : {std::pair{16U, 16U}, {16U, 8U}, {8U, 16U}, {8U, 8U}}) {
    for (const OfferedMatrices& one : offered) {
      if (one.m != m || one.n != n || one.k != 16 || one.scope != VK_SCOPE_SUBGROUP_NV || one.saturates != VK_FALSE ||
          one.left != VK_COMPONENT_TYPE_FLOAT16_NV || one.right != VK_COMPONENT_TYPE_FLOAT16_NV ||
          one.sums != VK_COMPONENT_TYPE_FLOAT32_NV || one.result != VK_COMPONENT_TYPE_FLOAT32_NV)
        continue;
      return CooperativeMatrices{.rows = static_cast<int>(m),
                                 .columns = static_cast<int>(n),
                                 .is_khr = true,
                                 .has_mma_layout = vendor == kNvidia && m == 16 && n == 16};
    }
  }
  return std::nullopt;
}

MatrixFeatures::MatrixFeatures(VkPhysicalDevice device) {
  const Instance& vk = Instance::get();
  VkPhysicalDeviceProperties general;
  vk.GetPhysicalDeviceProperties(device, &general);
  const bool knows_sizes = general.apiVersion >= VK_API_VERSION_1_3;
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceSubgroupProperties subgroups{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
                                               .pNext = knows_sizes ? &sizes : nullptr};
  VkPhysicalDeviceProperties2 properties{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &subgroups};
  vk.GetPhysicalDeviceProperties2(device, &properties);
  VkPhysicalDeviceVulkan12Features v12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                       .pNext = knows_sizes ? &sizes_ : nullptr};
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &v12};
  vk.GetPhysicalDeviceFeatures2(device, &features);
  // A software device is quicker with the engine's own emulation.
  if (v12.shaderFloat16 == VK_FALSE || v12.vulkanMemoryModel == VK_FALSE ||
      general.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
    return;

  const bool is_fixed = sizes.minSubgroupSize == sizes.maxSubgroupSize;
  sets_subgroup_size_ = !is_fixed && sizes.minSubgroupSize <= kMatrixSubgroupSize &&
                        kMatrixSubgroupSize <= sizes.maxSubgroupSize &&
                        (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                        sizes_.subgroupSizeControl != VK_FALSE && sizes_.computeFullSubgroups != VK_FALSE;
  if (!sets_subgroup_size_ && !(is_fixed && subgroups.subgroupSize == kMatrixSubgroupSize)) return;

  if (offers_extension(device, kKhrMatrices) && vk.can_validate(kKhrMatricesSince)) {
    matrices_ = choose_matrices(offered_matrices(device), general.vendorID);
    extension_ = kKhrMatrices;
    features_ = {kKhrMatrixFeatures, nullptr, VK_TRUE};
  } else if (offers_extension(device, VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
    // Every device with this extension multiplies fp16 in fragments of 16 by 16.
    matrices_.emplace();
    extension_ = VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME;
    features_ = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_NV, nullptr, VK_TRUE};
  }
}

void MatrixFeatures::ask_in(VkDeviceCreateInfo& create, std::vector<const char*>& extensions) {
  if (!matrices_) return;
  sizes_.pNext = const_cast<void*>(create.pNext);
  features_.pNext = sets_subgroup_size_ ? &sizes_ : sizes_.pNext;
  create.pNext = &features_;
  extensions.push_back(extension_);
}

}  // namespace wg::vulkan
