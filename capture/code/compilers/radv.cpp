// Builds one compute pipeline on RADV's stand-in for a GPU, and saves what the driver says of it. The process then
// ends, so nothing is destroyed.
#include <strings.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "capture/code/compilers/compilers.h"
#include "capture/code/own_compilers.h"
#include "capture/code/shader_interface.h"
#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/gpu/vulkan/instance.h"
#include "engine/spirv/reflection.h"

namespace wg::capture {
namespace {

using vulkan::check;
using vulkan::Instance;

constexpr uint32_t kOpenArrayLength = 1024;

// Where RADV ignores the family, a real GPU's code must not pass for the target's.
VkPhysicalDevice find_device(const Instance& vk, const std::string& family) {
  std::vector<VkPhysicalDevice> devices;
  try {
    devices = vk.physical_devices();
  } catch (const Error&) {
    // Said below, in terms of RADV.
  }
  for (VkPhysicalDevice device : devices) {
    VkPhysicalDeviceDriverProperties driver{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &driver};
    vk.GetPhysicalDeviceProperties2(device, &all);
    if (strcasestr(all.properties.deviceName, family.c_str()) == nullptr) continue;
    write_file(own::kDriver, as_bytes(fmt::format("RADV of {}", driver.driverInfo)));
    return device;
  }
  throw system_failure(
      "the installed RADV does not stand in for {} when RADV_FORCE_FAMILY is set; WARPGLASS_RADV can name another's "
      "radeon_icd.json",
      family);
}

// With all the features that it has, but for the bounds checks, which would be in the code.
VkDevice create_device(const Instance& vk, VkPhysicalDevice physical) {
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR executables{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
  VkPhysicalDeviceVulkan12Features newer{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                         .pNext = &executables};
  VkPhysicalDeviceVulkan11Features older{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                         .pNext = &newer};
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &older};
  vk.GetPhysicalDeviceFeatures2(physical, &features);
  features.features.robustBufferAccess = VK_FALSE;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &priority};
  const char* extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
  const VkDeviceCreateInfo create{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &features,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames = &extension};
  VkDevice device = VK_NULL_HANDLE;
  check(vk.CreateDevice(physical, &create, nullptr, &device), "starting RADV");
  return device;
}

void rebind(std::vector<uint32_t>& words, uint32_t variable, uint32_t binding) {
  for (const spirv::Instruction& at : spirv::split(words).list) {
    if (at.op == spv::OpDecorate && at.operands.size() == 3 && at[0] == variable && at[1] == spv::DecorationBinding)
      words[&at.operands[2] - words.data()] = binding;
  }
}

using Set = std::vector<VkDescriptorSetLayoutBinding>;

// Translated HLSL can have t0, u0 and b0 at one binding, which no layout can hold. Such variables move to new ones.
std::vector<Set> lay_out(const ShaderInterface& interface, std::vector<uint32_t>& words) {
  constexpr uint32_t kMostSets = 32;
  std::vector<Set> sets;
  std::vector<DescriptorVariable> clashing;
  const auto entry_for = [](const DescriptorVariable& variable, uint32_t binding) {
    return VkDescriptorSetLayoutBinding{binding, static_cast<VkDescriptorType>(variable.kind),
                                        variable.count == 0 ? kOpenArrayLength : variable.count,
                                        VK_SHADER_STAGE_COMPUTE_BIT};
  };
  for (const DescriptorVariable& variable : interface.descriptors) {
    if (variable.set >= kMostSets) throw bad_input("It uses set {}, and RADV has {} sets", variable.set, kMostSets);
    sets.resize(variable.set + 1);
    Set& set = sets.back();
    const VkDescriptorSetLayoutBinding entry = entry_for(variable, variable.binding);
    if (set.empty() || set.back().binding != entry.binding) {
      set.push_back(entry);
    } else if (set.back().descriptorType == entry.descriptorType) {
      set.back().descriptorCount = std::max(set.back().descriptorCount, entry.descriptorCount);
    } else {
      clashing.push_back(variable);
    }
  }
  for (const DescriptorVariable& variable : clashing) {
    Set& set = sets[variable.set];
    set.push_back(entry_for(variable, set.back().binding + 1));
    rebind(words, variable.id, set.back().binding);
  }
  return sets;
}

VkPipelineLayout create_layout(const Instance& vk, VkDevice device, const std::vector<Set>& sets, uint32_t push_bytes) {
  std::vector<VkDescriptorSetLayout> layouts;
  for (const Set& set : sets) {
    const VkDescriptorSetLayoutCreateInfo create{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                 .bindingCount = static_cast<uint32_t>(set.size()),
                                                 .pBindings = set.data()};
    check(vk.CreateDescriptorSetLayout(device, &create, nullptr, &layouts.emplace_back()), "laying out descriptors");
  }
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, (push_bytes + 3) / 4 * 4};
  const VkPipelineLayoutCreateInfo create{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = static_cast<uint32_t>(layouts.size()),
                                          .pSetLayouts = layouts.data(),
                                          .pushConstantRangeCount = push_bytes > 0 ? 1U : 0U,
                                          .pPushConstantRanges = &range};
  VkPipelineLayout layout = VK_NULL_HANDLE;
  check(vk.CreatePipelineLayout(device, &create, nullptr, &layout), "laying out descriptors");
  return layout;
}

VkPipeline create_pipeline(const Instance& vk, VkDevice device, const std::string& entry) {
  const SharedBytes binary = map_file(own::kSpirv);
  std::vector<uint32_t> words = spirv::words_of(as_text(binary.span));
  Constants constants;
  for (const spirv::Constant& constant : spirv::reflect(spirv::Module(words), entry).constants) {
    const std::string file = own::constant_file(constant.id);
    if (std::filesystem::exists(file)) constants[constant.id] = as_text(map_file(file).span);
  }
  const ShaderInterface interface = interface_of(as_text(binary.span), constants);
  VkPipelineLayout layout = create_layout(vk, device, lay_out(interface, words), interface.push_bytes);

  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = words.size() * sizeof(uint32_t),
                                      .pCode = words.data()};
  VkShaderModule module = VK_NULL_HANDLE;
  check(vk.CreateShaderModule(device, &code, nullptr, &module), "reading the SPIR-V");
  std::string values;
  std::vector<VkSpecializationMapEntry> places;
  for (const auto& [id, bytes] : constants) {
    places.push_back({id, static_cast<uint32_t>(values.size()), bytes.size()});
    values += bytes;
  }
  const VkSpecializationInfo specialisation{static_cast<uint32_t>(places.size()), places.data(), values.size(),
                                            values.data()};
  const VkComputePipelineCreateInfo create{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                           .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                                                    VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
                                           .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                     .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                     .module = module,
                                                     .pName = entry.c_str(),
                                                     .pSpecializationInfo = &specialisation},
                                           .layout = layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vk.CreateComputePipelines(device, VK_NULL_HANDLE, 1, &create, nullptr, &pipeline), "compiling");
  return pipeline;
}

void save_statistics(const Instance& vk, VkDevice device, const VkPipelineExecutableInfoKHR& executable) {
  const auto get = reinterpret_cast<PFN_vkGetPipelineExecutableStatisticsKHR>(
      vk.GetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR"));
  uint32_t count = 0;
  check(get(device, &executable, &count, nullptr), "listing statistics");
  std::vector statistics(count, VkPipelineExecutableStatisticKHR{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR});
  check(get(device, &executable, &count, statistics.data()), "listing statistics");
  std::string text;
  for (const VkPipelineExecutableStatisticKHR& statistic : statistics) {
    if (statistic.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR &&
        strcasestr(statistic.name, "hash") == nullptr) {
      text += fmt::format("{} {}\n", statistic.value.u64, statistic.name);
    }
  }
  write_file(own::kStatistics, as_bytes(text));
}

void save_representations(const Instance& vk, VkDevice device, const VkPipelineExecutableInfoKHR& executable) {
  const auto get = reinterpret_cast<PFN_vkGetPipelineExecutableInternalRepresentationsKHR>(
      vk.GetDeviceProcAddr(device, "vkGetPipelineExecutableInternalRepresentationsKHR"));
  uint32_t count = 0;
  check(get(device, &executable, &count, nullptr), "listing stages");
  std::vector forms(count, VkPipelineExecutableInternalRepresentationKHR{
                               VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR});
  check(get(device, &executable, &count, forms.data()), "listing stages");
  std::vector<std::string> texts(count);
  for (size_t index = 0; index < count; ++index) {
    texts[index].resize(forms[index].dataSize);
    forms[index].pData = texts[index].data();
  }
  check(get(device, &executable, &count, forms.data()), "reading stages");
  for (size_t index = 0; index < std::min<size_t>(count, std::size(own::kRadvStages)); ++index)
    write_file(own::kRadvStages[index], as_bytes(texts[index].c_str()));
}

}  // namespace

void save_radv_stages(const std::string& family, const std::string& entry) {
  const Instance& vk = Instance::get();
  VkDevice device = create_device(vk, find_device(vk, family));
  const VkPipelineExecutableInfoKHR executable{.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                               .pipeline = create_pipeline(vk, device, entry)};
  save_statistics(vk, device, executable);
  save_representations(vk, device, executable);
}

}  // namespace wg::capture
