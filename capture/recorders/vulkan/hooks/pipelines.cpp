// Hooks that follow shader modules, compute pipelines and shader objects.
#include <algorithm>

#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

constexpr VkPipelineCreateFlags kCaptureFlags =
    VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR | VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;

std::shared_ptr<Module> module_of(const void* code, size_t bytes) {
  auto module = std::make_shared<Module>();
  module->spirv.assign(static_cast<const uint32_t*>(code),
                       static_cast<const uint32_t*>(code) + bytes / sizeof(uint32_t));
  return module;
}

void add_module(Device& device, const VkShaderModuleCreateInfo* create, const VkAllocationCallbacks*,
                VkShaderModule* made) {
  device.modules.add(*made, module_of(create->pCode, create->codeSize));
}

uint64_t flags_of(const VkComputePipelineCreateInfo& create) {
  const auto* wide = find_in_chain<Flags2Info>(create.pNext, kPipelineFlags2);
  return wide != nullptr ? wide->flags : create.flags;
}

void specialise(Kernel& kernel, const VkSpecializationInfo* given) {
  if (given == nullptr) return;
  for (const VkSpecializationMapEntry& entry : std::span(given->pMapEntries, given->mapEntryCount)) {
    if (entry.offset > given->dataSize || entry.size > given->dataSize - entry.offset) continue;
    kernel.specialisation[entry.constantID].assign(static_cast<const char*>(given->pData) + entry.offset, entry.size);
  }
}

uint32_t required_subgroup_size(const void* chain) {
  const auto* required = find_in_chain<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
      chain, VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
  return required == nullptr ? 0 : required->requiredSubgroupSize;
}

void add_kernel(Device& device, const VkComputePipelineCreateInfo& create, VkPipeline handle) {
  const VkPipelineShaderStageCreateInfo& stage = create.stage;
  auto kernel = std::make_shared<Kernel>();
  kernel->handle = handle;
  kernel->entry = stage.pName;
  kernel->module = device.modules.find(stage.module);
  const auto* code = find_in_chain<VkShaderModuleCreateInfo>(stage.pNext, VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  if (!kernel->module && code != nullptr) kernel->module = module_of(code->pCode, code->codeSize);
  if (const auto* named = find_in_chain<VkDebugUtilsObjectNameInfoEXT>(
          stage.pNext, VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT)) {
    kernel->name.set(named->pObjectName);
  }
  specialise(*kernel, stage.pSpecializationInfo);
  kernel->subgroup_size = required_subgroup_size(stage.pNext);
  kernel->has_statistics = device.has_pipeline_statistics && (flags_of(create) & kCaptureFlags) == kCaptureFlags;
  kernel->uses_heaps = (flags_of(create) & kPipelineUsesHeaps) != 0;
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
  if (point != VK_PIPELINE_BIND_POINT_COMPUTE) return;
  commands.state.kernel = commands.device().kernels.find(handle);
  if (!commands.bound) return;
  commands.bound->bind_kernel([handle](const Calls& vk, VkCommandBuffer into) {
    vk.CmdBindPipeline(into, VK_PIPELINE_BIND_POINT_COMPUTE, handle);
  });
}

void add_shader(Device& device, const ShaderInfo& create, ShaderObject handle) {
  auto kernel = std::make_shared<Kernel>();
  if (create.code_type == kShaderCodeIsSpirv) {
    kernel->entry = create.entry;
    kernel->module = module_of(create.code, create.code_bytes);
    specialise(*kernel, create.specialisation);
  }
  kernel->subgroup_size = required_subgroup_size(create.header.pNext);
  kernel->uses_heaps = (create.flags & kShaderUsesHeaps) != 0;
  device.shaders.add(handle, std::move(kernel));
}

VkResult create_shaders(VkDevice handle, uint32_t count, const ShaderInfo* creates,
                        const VkAllocationCallbacks* allocator, ShaderObject* made) {
  Device& device = device_of(handle);
  const VkResult result = device.vk.CreateShadersEXT(handle, count, creates, allocator, made);
  guarded(*device.session, [&] {
    for (uint32_t index = 0; index < count; ++index) {
      if (made[index] != nullptr && creates[index].stage == VK_SHADER_STAGE_COMPUTE_BIT)
        add_shader(device, creates[index], made[index]);
    }
  });
  return result;
}

void destroy_shader(Device& device, ShaderObject handle, const VkAllocationCallbacks*) {
  if (const std::shared_ptr<Kernel> kernel = device.shaders.take(handle)) device.launches.retire(*kernel);
}

void bind_shaders(CommandBuffer& commands, uint32_t count, const VkShaderStageFlagBits* stages,
                  const ShaderObject* handles) {
  static constexpr VkShaderStageFlagBits kStage = VK_SHADER_STAGE_COMPUTE_BIT;
  const auto index = std::find(stages, stages + count, kStage) - stages;
  if (index == count) return;
  ShaderObject handle = handles == nullptr ? nullptr : handles[index];
  commands.state.kernel = commands.device().shaders.find(handle);
  if (!commands.bound) return;
  commands.bound->bind_kernel(
      [handle](const Calls& vk, VkCommandBuffer into) { vk.CmdBindShadersEXT(into, 1, &kStage, &handle); });
}

}  // namespace

Hooks pipeline_hooks() {
  return {WG_SHAPED(after, CreateShaderModule, add_module),
          WG_SHAPED(before, DestroyShaderModule, forget<&Device::modules>),
          WG_HOOK(CreateComputePipelines, create_pipelines),
          WG_SHAPED(before, DestroyPipeline, destroy_pipeline),
          WG_SHAPED(command, CmdBindPipeline, bind_pipeline),
          WG_HOOK(CreateShadersEXT, create_shaders),
          WG_SHAPED(before, DestroyShaderEXT, destroy_shader),
          WG_SHAPED(command, CmdBindShadersEXT, bind_shaders)};
}

}  // namespace wg::layer
