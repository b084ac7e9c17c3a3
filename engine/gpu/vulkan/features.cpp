#include "engine/gpu/vulkan/features.h"

#include <algorithm>

#include "engine/base/error.h"

namespace wg::vulkan {
namespace {

struct Extension {
  std::string_view in_spirv;
  const char* name;
  int32_t features_type;  // its VkStructureType
};

constexpr Extension kExtensions[] = {
    {"SPV_KHR_cooperative_matrix", "VK_KHR_cooperative_matrix", 1000506000},
    {"SPV_NV_cooperative_matrix", "VK_NV_cooperative_matrix", 1000249000},
    {"SPV_NV_cooperative_matrix2", "VK_NV_cooperative_matrix2", 1000593000},
    {"SPV_KHR_bfloat16", "VK_KHR_shader_bfloat16", 1000141000},
    {"SPV_EXT_shader_atomic_float_add", "VK_EXT_shader_atomic_float", 1000260000},
    {"SPV_KHR_workgroup_memory_explicit_layout", "VK_KHR_workgroup_memory_explicit_layout", 1000336000},
    {"SPV_KHR_subgroup_uniform_control_flow", "VK_KHR_shader_subgroup_uniform_control_flow", 1000323000},
    {"SPV_KHR_maximal_reconvergence", "VK_KHR_shader_maximal_reconvergence", 1000434000},
    {"SPV_KHR_subgroup_rotate", "VK_KHR_shader_subgroup_rotate", 1000416000},
    {"SPV_KHR_float_controls2", "VK_KHR_shader_float_controls2", 1000528000},
    {"SPV_KHR_expect_assume", "VK_KHR_shader_expect_assume", 1000544000},
    {"SPV_KHR_shader_clock", "VK_KHR_shader_clock", 1000181000},
    {"SPV_NV_shader_sm_builtins", "VK_NV_shader_sm_builtins", 1000154000},
};

}  // namespace

bool offers_extension(VkPhysicalDevice device, std::string_view name) {
  const Instance& vk = Instance::get();
  uint32_t count = 0;
  vk.EnumerateDeviceExtensionProperties(device, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> offered(count);
  vk.EnumerateDeviceExtensionProperties(device, nullptr, &count, offered.data());
  return std::ranges::any_of(offered, [&](const VkExtensionProperties& one) { return one.extensionName == name; });
}

ForeignFeatures::ForeignFeatures(VkPhysicalDevice device, uint32_t version, const ForeignNeeds& needs) {
  if (version >= VK_API_VERSION_1_3) v12_.pNext = &v13_;
  for (const Extension& extension : kExtensions) {
    const std::string word = std::string(extension.in_spirv) + '\0';
    if (std::ranges::none_of(needs.modules, [&](const std::string& code) { return code.find(word) != code.npos; }))
      continue;
    if (!offers_extension(device, extension.name))
      throw system_failure("the kernel needs {}, which the device lacks", extension.name);
    extensions_.push_back(extension.name);
    all_.pNext = &others_.emplace_back(Flags{static_cast<VkStructureType>(extension.features_type), all_.pNext});
  }
  Instance::get().GetPhysicalDeviceFeatures2(device, &all_);
  if (!needs.robust_access) all_.features.robustBufferAccess = VK_FALSE;
  v12_.bufferDeviceAddressCaptureReplay = v12_.bufferDeviceAddressMultiDevice = VK_FALSE;
  v11_.protectedMemory = VK_FALSE;
}

void ForeignFeatures::ask_in(VkDeviceCreateInfo& create, std::vector<const char*>& extensions) const {
  create.pNext = &all_;
  extensions.insert(extensions.end(), extensions_.begin(), extensions_.end());
}

}  // namespace wg::vulkan
