// The features and extensions of a device that is to run other people's kernels.
#pragma once

#include <deque>

#include "engine/gpu/foreign.h"
#include "engine/gpu/vulkan/instance.h"

namespace wg::vulkan {

bool offers_extension(VkPhysicalDevice device, std::string_view name);

class ForeignFeatures {
 public:
  ForeignFeatures(VkPhysicalDevice device, uint32_t version, const ForeignNeeds& needs);
  ForeignFeatures(const ForeignFeatures&) = delete;
  ForeignFeatures& operator=(const ForeignFeatures&) = delete;

  // `create` then points into this.
  void ask_in(VkDeviceCreateInfo& create, std::vector<const char*>& extensions) const;
  bool has_addresses() const { return v12_.bufferDeviceAddress != VK_FALSE; }

 private:
  // Stands for any extension's features, which are flags alone, so that those newer than our headers work too.
  struct Flags {
    VkStructureType type;
    void* next = nullptr;
    VkBool32 flags[16] = {};
  };

  VkPhysicalDeviceVulkan13Features v13_{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features v12_{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features v11_{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &v12_};
  VkPhysicalDeviceFeatures2 all_{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &v11_};
  std::deque<Flags> others_;
  std::vector<const char*> extensions_;
};

}  // namespace wg::vulkan
