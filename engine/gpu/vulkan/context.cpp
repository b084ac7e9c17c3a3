#include "engine/gpu/vulkan/context.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "engine/base/error.h"
#include "engine/gpu/vulkan/features.h"
#include "engine/gpu/vulkan/matrix_features.h"
#include "engine/gpu/vulkan/vulkan.h"
#include "engine/spirv/khr_matrices.h"

namespace wg::vulkan {
namespace {

constexpr VkPipelineStageFlags kAllWork = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

struct Properties {
  VkPhysicalDeviceVulkan12Properties v12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties v11{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                         .pNext = &v12};
  VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &v11};

  Properties(const Instance& vk, VkPhysicalDevice device) { vk.GetPhysicalDeviceProperties2(device, &all); }
};

DeviceInfo describe(const Instance& vk, VkPhysicalDevice device, size_t index) {
  const Properties properties(vk, device);
  constexpr const char* kKinds[] = {"virtual", "integrated", "discrete", "virtual", "software"};
  DeviceInfo info{fmt::format("vulkan:{}", index), properties.all.properties.deviceName, "vulkan",
                  kKinds[properties.all.properties.deviceType],
                  fmt::format("{} {}", properties.v12.driverName, properties.v12.driverInfo)};
  VkPhysicalDeviceMemoryProperties memory;
  vk.GetPhysicalDeviceMemoryProperties(device, &memory);
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0)
      info.memory_bytes = std::max(info.memory_bytes, static_cast<int64_t>(heap.size));
  }
  return info;
}

Target target_for(const Properties& properties, const DeviceInfo& info) {
  const VkPhysicalDeviceLimits& limits = properties.all.properties.limits;
  Target target{.language = Language::Glsl, .is_cpu = info.kind == "software"};
  target.limits = {
      .bindings = std::min<int64_t>(limits.maxPerStageDescriptorStorageBuffers, 32),
      .page_bytes = std::bit_floor(limits.maxStorageBufferRange),
      .buffer_bytes = static_cast<int64_t>(std::min<uint64_t>(properties.v11.maxMemoryAllocationSize, 1 << 30)),
      .memory_bytes = info.memory_bytes,
      .grid_width = std::min<int64_t>(limits.maxComputeWorkGroupCount[0], 1 << 30),
      .loop_iterations = properties.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE ? 65000 : Limits::kNone,
      .busy_workgroups = target.is_cpu ? 16 : 256};
  target.shared_bytes = limits.maxComputeSharedMemorySize;
  target.rounds_fp16_to_nearest = properties.all.properties.vendorID == kNvidia;
  if (target.is_cpu) target.matrix_units = MatrixUnits::Emulated;
  return target;
}

// Only NVIDIA's driver says.
std::optional<int64_t> count_multiprocessors(const Instance& vk, VkPhysicalDevice device) {
  if (!offers_extension(device, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) return std::nullopt;
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV counts{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &counts};
  vk.GetPhysicalDeviceProperties2(device, &all);
  return std::max(counts.shaderSMCount, 1U);
}

VkAccessFlags accesses_of(VkPipelineStageFlags stages, bool reads) {
  VkAccessFlags accesses = (stages & VK_PIPELINE_STAGE_HOST_BIT) != 0 ? VK_ACCESS_HOST_READ_BIT : 0;
  if ((stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) != 0)
    accesses |= VK_ACCESS_SHADER_WRITE_BIT | (reads ? VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT : 0);
  if ((stages & VK_PIPELINE_STAGE_TRANSFER_BIT) != 0)
    accesses |= VK_ACCESS_TRANSFER_WRITE_BIT | (reads ? VK_ACCESS_TRANSFER_READ_BIT : 0);
  return accesses;
}

}  // namespace

std::string load_failure() { return Instance::get().load_failure(); }

std::vector<DeviceInfo> list_devices() {
  const Instance& vk = Instance::get();
  std::vector<DeviceInfo> devices;
  for (VkPhysicalDevice device : vk.physical_devices()) devices.push_back(describe(vk, device, devices.size()));
  return devices;
}

Context::Context(int index, const ForeignNeeds* needs) : physical_(vk.physical_devices().at(index)) {
  const Properties properties(vk, physical_);
  info = describe(vk, physical_, index);
  target = target_for(properties, info);
  target.multiprocessors = count_multiprocessors(vk, physical_).value_or(target.multiprocessors);

  uint32_t count = 0;
  vk.GetPhysicalDeviceQueueFamilyProperties(physical_, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.GetPhysicalDeviceQueueFamilyProperties(physical_, &count, families.data());
  const auto family = std::ranges::find_if(families, [](const VkQueueFamilyProperties& candidate) {
    return (candidate.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0 && candidate.timestampValidBits > 0;
  });
  if (family == families.end()) throw system_failure("{} has no compute queue with timestamps", info.name);
  family_ = static_cast<uint32_t>(family - families.begin());
  limits = properties.all.properties.limits;
  tick_mask_ = UINT64_MAX >> (64 - family->timestampValidBits);

  VkPhysicalDeviceVulkan12Features v12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features v11{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &v12};
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &v11};
  vk.GetPhysicalDeviceFeatures2(physical_, &features);
  MatrixFeatures matrices(physical_);
  const bool has_matrices = matrices.matrices().has_value();
  if (has_matrices) target.matrix_units = MatrixUnits::Warp;
  target.cooperative = matrices.matrices().value_or(CooperativeMatrices{});
  sets_subgroup_size_ = matrices.sets_subgroup_size();
  // Only what kernels use is kept on: robust buffer access, for one, would slow them.
  v12 = {.sType = v12.sType,
         .storageBuffer8BitAccess = v12.storageBuffer8BitAccess,
         .shaderFloat16 = has_matrices,
         .shaderInt8 = v12.shaderInt8,
         .vulkanMemoryModel = has_matrices,
         .vulkanMemoryModelDeviceScope = has_matrices ? v12.vulkanMemoryModelDeviceScope : VK_FALSE};
  v11 = {.sType = v11.sType, .pNext = &v12, .storageBuffer16BitAccess = v11.storageBuffer16BitAccess};
  features.features = {.shaderFloat64 = features.features.shaderFloat64,
                       .shaderInt64 = features.features.shaderInt64,
                       .shaderInt16 = features.features.shaderInt16};
  if (v12.storageBuffer8BitAccess == VK_FALSE) missing_extensions_.emplace_back("GL_EXT_shader_8bit_storage");
  if (v11.storageBuffer16BitAccess == VK_FALSE) missing_extensions_.emplace_back("GL_EXT_shader_16bit_storage");
  if (features.features.shaderFloat64 == VK_FALSE)
    missing_extensions_.emplace_back("GL_EXT_shader_explicit_arithmetic_types_float64");
  if (features.features.shaderInt64 == VK_FALSE)
    missing_extensions_.emplace_back("GL_EXT_shader_explicit_arithmetic_types_int64");
  if ((properties.v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) == 0)
    missing_extensions_.emplace_back("GL_KHR_shader_subgroup_arithmetic");

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = family_,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  VkDeviceCreateInfo create{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                            .pNext = &features,
                            .queueCreateInfoCount = 1,
                            .pQueueCreateInfos = &queue};
  std::vector<const char*> extensions;
  std::optional<ForeignFeatures> foreign;
  if (needs != nullptr) {
    foreign.emplace(physical_, properties.all.properties.apiVersion, *needs).ask_in(create, extensions);
    has_addresses = foreign->has_addresses();
  } else {
    matrices.ask_in(create, extensions);
  }
  // Without this feature, NVIDIA's driver checks the bounds of every access, even where robust access is off.
  VkPhysicalDevicePipelineRobustnessFeaturesEXT robustness{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_ROBUSTNESS_FEATURES_EXT, const_cast<void*>(create.pNext), VK_TRUE};
  if (needs == nullptr && offers_extension(physical_, VK_EXT_PIPELINE_ROBUSTNESS_EXTENSION_NAME)) {
    extensions.push_back(VK_EXT_PIPELINE_ROBUSTNESS_EXTENSION_NAME);
    create.pNext = &robustness;
  }
  create.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  create.ppEnabledExtensionNames = extensions.data();
  check(vk.CreateDevice(physical_, &create, nullptr, &device), "opening the device");
  cleanup_.add([this] { vk.DestroyDevice(device, nullptr); });
  vk.GetDeviceQueue(device, family_, 0, &queue_);
}

void Context::require_features(const KernelSource& source) const {
  for (const std::string& extension : missing_extensions_) {
    if (source.text.find("\n#extension " + extension) == std::string::npos) continue;
    throw system_failure("{} lacks {}, which the kernel {} needs", info.name, extension, source.name);
  }
}

uint32_t Context::find_memory_type(const VkMemoryRequirements& needs, VkMemoryPropertyFlags flags) const {
  VkPhysicalDeviceMemoryProperties memory;
  vk.GetPhysicalDeviceMemoryProperties(physical_, &memory);
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((needs.memoryTypeBits >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & flags) == flags)
      return type;
  }
  return VK_MAX_MEMORY_TYPES;
}

VkImage Context::make_image(Cleanup& owner, const VkImageCreateInfo& create) {
  VkImageFormatProperties most{};
  const VkResult result = vk.GetPhysicalDeviceImageFormatProperties(physical_, create.format, create.imageType,
                                                                    create.tiling, create.usage, create.flags, &most);
  if (result != VK_SUCCESS || create.extent.width > most.maxExtent.width ||
      create.extent.height > most.maxExtent.height || create.extent.depth > most.maxExtent.depth ||
      create.arrayLayers > most.maxArrayLayers)
    throw bad_input("{} has no images of VkFormat {} in this size and use", info.name, static_cast<int>(create.format));
  VkImage image = make(owner, vk.CreateImage, vk.DestroyImage, create, "making an image");
  VkMemoryRequirements needs;
  vk.GetImageMemoryRequirements(device, image, &needs);
  const VkMemoryAllocateInfo allocate{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size,
                                      find_memory_type(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)};
  VkDeviceMemory backing = make(owner, vk.AllocateMemory, vk.FreeMemory, allocate, "allocating an image");
  check(vk.BindImageMemory(device, image, backing, 0), "binding an image");
  return image;
}

VkBuffer Context::make_buffer(Cleanup& owner, int64_t size, void** mapped) {
  const VkBufferCreateInfo create{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(size),
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
               VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               (has_addresses ? VkBufferUsageFlags{VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT} : 0)};
  VkBuffer buffer = make(owner, vk.CreateBuffer, vk.DestroyBuffer, create, "making a buffer");
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(device, buffer, &needs);
  // Vulkan promises a device-local type and a coherent one, but not that the coherent one is cached.
  const VkMemoryPropertyFlags coherent = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  uint32_t type = mapped == nullptr ? find_memory_type(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
                                    : find_memory_type(needs, coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
  if (type == VK_MAX_MEMORY_TYPES) type = find_memory_type(needs, coherent);

  const VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo allocate{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .pNext = has_addresses ? &addressed : nullptr,
                                      .allocationSize = needs.size,
                                      .memoryTypeIndex = type};
  VkDeviceMemory backing = make(owner, vk.AllocateMemory, vk.FreeMemory, allocate, "allocating the model's buffers");
  check(vk.BindBufferMemory(device, buffer, backing, 0), "binding a buffer");
  if (mapped != nullptr) check(vk.MapMemory(device, backing, 0, VK_WHOLE_SIZE, 0, mapped), "mapping a buffer");
  return buffer;
}

VkCommandBuffer Context::make_commands(Cleanup& owner) {
  const VkCommandPoolCreateInfo create{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                       .queueFamilyIndex = family_};
  const VkCommandBufferAllocateInfo allocate{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = make(owner, vk.CreateCommandPool, vk.DestroyCommandPool, create, "making a command pool"),
      .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  check(vk.AllocateCommandBuffers(device, &allocate, &commands), "making a command buffer");
  return commands;
}

VkQueryPool Context::make_queries(Cleanup& owner, uint32_t count) {
  const VkQueryPoolCreateInfo create{
      .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count};
  return make(owner, vk.CreateQueryPool, vk.DestroyQueryPool, create, "making timestamp queries");
}

std::vector<int64_t> Context::read_times_ns(VkQueryPool queries, uint32_t count) const {
  std::vector<uint64_t> ticks(count);
  check(vk.GetQueryPoolResults(device, queries, 0, count, std::span(ticks).size_bytes(), ticks.data(), sizeof(uint64_t),
                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "reading timestamps");
  std::vector<int64_t> times_ns(count);
  for (uint32_t i = 0; i < count; ++i)
    times_ns[i] = std::llround(static_cast<double>((ticks[i] - ticks[0]) & tick_mask_) * limits.timestampPeriod);
  return times_ns;
}

VkPipeline Context::make_pipeline(Cleanup& owner, VkPipelineLayout layout, const std::string& spirv, const char* entry,
                                  const VkSpecializationInfo* constants, VkPipelineCreateFlags flags) {
  const char* doing = "making a pipeline";
  Cleanup passing;
  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = spirv.size(),
                                      .pCode = reinterpret_cast<const uint32_t*>(spirv.data())};
  const bool sets_size = sets_subgroup_size_ && spirv::asks_for_khr_matrices(spirv);
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, kMatrixSubgroupSize};
  const VkComputePipelineCreateInfo create{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .flags = flags,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = sets_size ? &size : nullptr,
                .flags = sets_size ? VkFlags{VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT} : 0,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = make(passing, vk.CreateShaderModule, vk.DestroyShaderModule, code, doing),
                .pName = entry,
                .pSpecializationInfo = constants},
      .layout = layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vk.CreateComputePipelines(device, VK_NULL_HANDLE, 1, &create, nullptr, &pipeline), doing);
  owner.add([this, pipeline] { vk.DestroyPipeline(device, pipeline, nullptr); });
  return pipeline;
}

void Context::barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to) const {
  const VkMemoryBarrier memory{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = accesses_of(from, false),
                               .dstAccessMask = accesses_of(to, true)};
  vk.CmdPipelineBarrier(commands, from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void Context::begin(VkCommandBuffer commands) const {
  const VkCommandBufferBeginInfo start{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vk.BeginCommandBuffer(commands, &start), "recording commands");
  barrier(commands, kAllWork, kAllWork);
}

void Context::end(VkCommandBuffer commands) const {
  barrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT);
  check(vk.EndCommandBuffer(commands), "recording commands");
}

void Context::submit_and_wait(VkCommandBuffer commands) {
  const VkSubmitInfo submit{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  check(vk.QueueSubmit(queue_, 1, &submit, VK_NULL_HANDLE), "submitting work");
  check(vk.QueueWaitIdle(queue_), "running kernels");
  vk.throw_if_invalid();
}

}  // namespace wg::vulkan
