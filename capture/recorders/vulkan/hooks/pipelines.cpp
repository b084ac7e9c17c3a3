// Hooks that follow shader modules and compute pipelines.
#include <algorithm>

#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

constexpr VkPipelineCreateFlags kCaptureFlags =
    VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR | VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;

std::shared_ptr<Module> module_of(const VkShaderModuleCreateInfo& create) {
  auto module = std::make_shared<Module>();
  module->spirv.assign(create.pCode, create.pCode + create.codeSize / sizeof(uint32_t));
  return module;
}

void add_module(Device& device, const VkShaderModuleCreateInfo* create, const VkAllocationCallbacks*,
                VkShaderModule* made) {
  device.modules.add(*made, module_of(*create));
}

uint64_t flags_of(const VkComputePipelineCreateInfo& create) {
  const auto* wide = find_in_chain<Flags2Info>(create.pNext, kPipelineFlags2);
  return wide != nullptr ? wide->flags : create.flags;
}

void add_kernel(Device& device, const VkComputePipelineCreateInfo& create, VkPipeline handle) {
  const VkPipelineShaderStageCreateInfo& stage = create.stage;
  auto kernel = std::make_shared<Kernel>();
  kernel->handle = handle;
  kernel->entry = stage.pName;
  kernel->module = device.modules.find(stage.module);
  const auto* code = find_in_chain<VkShaderModuleCreateInfo>(stage.pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  if (!kernel->module && code != nullptr) kernel->module = module_of(*code);
  if (const auto* named = find_in_chain<VkDebugUtilsObjectNameInfoEXT>(
          stage.pNext, VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT)) {
    kernel->name.set(named->pObjectName);
  }
  if (const VkSpecializationInfo* given = stage.pSpecializationInfo) {
    for (const VkSpecializationMapEntry& entry : std::span(given->pMapEntries, given->mapEntryCount)) {
      if (entry.offset > given->dataSize || entry.size > given->dataSize - entry.offset) continue;
      kernel->specialisation[entry.constantID].assign(static_cast<const char*>(given->pData) + entry.offset,
                                                      entry.size);
    }
  }
  kernel->has_statistics = device.has_pipeline_statistics && (flags_of(create) & kCaptureFlags) == kCaptureFlags;
  kernel->has_descriptor_buffers =
      (flags_of(create) & (VK_PIPELINE_CREATE_DESCRIPTOR_BUFFER_BIT_EXT | kPipelineUsesHeaps)) != 0;
  device.kernels.add(handle, std::move(kernel));
}

VkResult create_pipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                          const VkComputePipelineCreateInfo* asked, const VkAllocationCallbacks* allocator,
                          VkPipeline* made) {
  Device& device = device_of(handle);
  std::vector<VkComputePipelineCreateInfo> changed;
  if (device.has_pipeline_statistics) guarded(*device.session, [&] { changed.assign(asked, asked + count); });
  for (VkComputePipelineCreateInfo& create : changed) {
    // Other flags would miss the program's cache, which this one turns into a failure.
    if ((create.flags & VK_PIPELINE_CREATE_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT) == 0) create.flags |= kCaptureFlags;
  }
  const VkComputePipelineCreateInfo* creates = changed.empty() ? asked : changed.data();
  const VkResult result = device.vk.CreateComputePipelines(handle, cache, count, creates, allocator, made);
  guarded(*device.session, [&] {
    // Some can succeed where others fail.
    for (uint32_t index = 0; index < count; ++index) {
      if (made[index] != VK_NULL_HANDLE) add_kernel(device, creates[index], made[index]);
    }
  });
  return result;
}

void destroy_pipeline(Device& device, VkPipeline handle, const VkAllocationCallbacks*) {
  if (const std::shared_ptr<Kernel> kernel = device.kernels.take(handle)) device.launches.retire(*kernel);
}

void bind_pipeline(CommandBuffer& commands, VkPipelineBindPoint point, VkPipeline handle) {
  if (point == VK_PIPELINE_BIND_POINT_COMPUTE) commands.state.kernel = commands.device().kernels.find(handle);
}

void bind_shaders(CommandBuffer& commands, uint32_t count, const VkShaderStageFlagBits* stages, const void*) {
  if (std::count(stages, stages + count, VK_SHADER_STAGE_COMPUTE_BIT) > 0) commands.state.kernel = nullptr;
}

}  // namespace

Hooks pipeline_hooks() {
  return {WG_SHAPED(after, CreateShaderModule, add_module),
          WG_SHAPED(before, DestroyShaderModule, forget<&Device::modules>),
          WG_HOOK(CreateComputePipelines, create_pipelines),
          WG_SHAPED(before, DestroyPipeline, destroy_pipeline),
          WG_SHAPED(command, CmdBindPipeline, bind_pipeline),
          WG_SHAPED(command, CmdBindShadersEXT, bind_shaders)};
}

}  // namespace wg::layer
