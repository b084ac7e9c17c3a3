#include "tests/capture/recorders/vulkan/kit/objects.h"

#include <algorithm>
#include <set>

namespace wg::kit {
namespace {

Buffer make_buffer(Gpu& gpu, const std::string& name, size_t floats, VkBufferUsageFlags usage,
                   VkMemoryPropertyFlags properties) {
  std::set<uint32_t> distinct;
  for (const Queue& queue : gpu.queues) distinct.insert(queue.family);
  const std::vector<uint32_t> families(distinct.begin(), distinct.end());
  Buffer buffer{gpu.make(vkCreateBuffer, vkDestroyBuffer,
                         {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = floats * sizeof(float),
                          .usage = usage | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
                          .sharingMode = families.size() > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
                          .queueFamilyIndexCount = count_of(families),
                          .pQueueFamilyIndices = families.data()})};
  VkMemoryRequirements requirements;
  vkGetBufferMemoryRequirements(gpu.device, buffer.handle, &requirements);
  // As under an allocator, a buffer does not start where its memory does.
  const VkDeviceSize offset = requirements.alignment;
  requirements.size += offset;
  const bool has_address = (usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) != 0;
  VkDeviceMemory memory =
      gpu.allocate(requirements, properties, has_address ? VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT : 0);
  check(vkBindBufferMemory(gpu.device, buffer.handle, memory, offset), "binding memory");
  gpu.name(VK_OBJECT_TYPE_BUFFER, buffer.handle, name);
  if ((properties & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0) {
    void* data = nullptr;
    check(vkMapMemory(gpu.device, memory, offset, VK_WHOLE_SIZE, 0, &data), "mapping memory");
    buffer.floats = {static_cast<float*>(data), floats};
  }
  return buffer;
}

}  // namespace

Buffer host_buffer(Gpu& gpu, const std::string& name, const std::vector<float>& values, VkBufferUsageFlags usage) {
  const Buffer buffer = make_buffer(gpu, name, values.size(), usage,
                                    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
  std::ranges::copy(values, buffer.floats.begin());
  return buffer;
}

Buffer device_buffer(Gpu& gpu, const std::string& name, size_t floats, VkBufferUsageFlags usage) {
  return make_buffer(gpu, name, floats, usage, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

uint64_t address_of(const Gpu& gpu, VkBuffer buffer) {
  const VkBufferDeviceAddressInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer};
  return vkGetBufferDeviceAddress(gpu.device, &info);
}

SetLayout bindings(uint32_t count, VkDescriptorType type) {
  SetLayout layout;
  for (uint32_t binding = 0; binding < count; ++binding)
    layout.push_back({binding, type, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  return layout;
}

Kernel make_kernel(Gpu& gpu, const std::string& name, const std::vector<uint32_t>& code, const KernelOptions& options) {
  Kernel kernel;
  for (const SetLayout& set : options.sets) {
    const std::vector<VkDescriptorBindingFlags> each(set.size(), options.binding_flags);
    const VkDescriptorSetLayoutBindingFlagsCreateInfo flags{
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_BINDING_FLAGS_CREATE_INFO, nullptr, count_of(each), each.data()};
    kernel.sets.push_back(gpu.make(vkCreateDescriptorSetLayout, vkDestroyDescriptorSetLayout,
                                   {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                    .pNext = options.binding_flags != 0 ? &flags : nullptr,
                                    .flags = options.set_flags,
                                    .bindingCount = count_of(set),
                                    .pBindings = set.data()}));
  }
  const VkPushConstantRange push{VK_SHADER_STAGE_COMPUTE_BIT, 0, kPushConstantBytes};
  kernel.layout = gpu.make(vkCreatePipelineLayout, vkDestroyPipelineLayout,
                           {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                            .setLayoutCount = count_of(kernel.sets),
                            .pSetLayouts = kernel.sets.data(),
                            .pushConstantRangeCount = 1,
                            .pPushConstantRanges = &push});
  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t id = 0; id < options.constants.size(); ++id) entries.push_back({id, id * 4, 4});
  const VkSpecializationInfo constants{count_of(entries), entries.data(), entries.size() * 4, options.constants.data()};

  const VkShaderModuleCreateInfo source{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size() * 4, .pCode = code.data()};
  VkShaderModule shader = VK_NULL_HANDLE;
  check(vkCreateShaderModule(gpu.device, &source, nullptr, &shader), "making a shader module");
  const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .flags = options.flags,
                                         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                   .module = shader,
                                                   .pName = "main",
                                                   .pSpecializationInfo = entries.empty() ? nullptr : &constants},
                                         .layout = kernel.layout};
  const VkResult result = vkCreateComputePipelines(gpu.device, VK_NULL_HANDLE, 1, &info, nullptr, &kernel.pipeline);
  // As in most programs, the module is gone before the first dispatch.
  vkDestroyShaderModule(gpu.device, shader, nullptr);
  check(result, "making a pipeline");
  gpu.cleanup.add([device = gpu.device, pipeline = kernel.pipeline] { vkDestroyPipeline(device, pipeline, nullptr); });
  gpu.name(VK_OBJECT_TYPE_PIPELINE, kernel.pipeline, name);
  return kernel;
}

Kernel make_kernel(Gpu& gpu, const std::string& shader, uint32_t buffers) {
  return make_kernel(gpu, shader, spirv(shader), {.sets = {bindings(buffers)}});
}

VkDescriptorSet empty_set(Gpu& gpu, VkDescriptorSetLayout layout, VkDescriptorPoolCreateFlags flags) {
  const VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 4},
                                        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC, 4},
                                        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 4},
                                        {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, 4}};
  VkDescriptorPool pool = gpu.make(vkCreateDescriptorPool, vkDestroyDescriptorPool,
                                   {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                    .flags = flags,
                                    .maxSets = 1,
                                    .poolSizeCount = count_of(sizes),
                                    .pPoolSizes = sizes});
  const VkDescriptorSetAllocateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                         .descriptorPool = pool,
                                         .descriptorSetCount = 1,
                                         .pSetLayouts = &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(vkAllocateDescriptorSets(gpu.device, &info, &set), "allocating a descriptor set");
  return set;
}

VkWriteDescriptorSet set_write(VkDescriptorSet set, uint32_t binding, std::span<const Range> ranges,
                               VkDescriptorType type) {
  return {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
          .dstSet = set,
          .dstBinding = binding,
          .descriptorCount = count_of(ranges),
          .descriptorType = type,
          .pBufferInfo = ranges.data()};
}

void fill_set(const Gpu& gpu, VkDescriptorSet set, const std::vector<Range>& ranges, VkDescriptorType type) {
  std::vector<VkWriteDescriptorSet> writes;
  for (uint32_t i = 0; i < ranges.size(); ++i) writes.push_back(set_write(set, i, {&ranges[i], 1}, type));
  vkUpdateDescriptorSets(gpu.device, count_of(writes), writes.data(), 0, nullptr);
}

VkSemaphore timeline(Gpu& gpu) {
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  return gpu.make(vkCreateSemaphore, vkDestroySemaphore,
                  {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type});
}

void signal(const Gpu& gpu, VkSemaphore semaphore, uint64_t value) {
  const VkSemaphoreSignalInfo info{
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, .semaphore = semaphore, .value = value};
  check(vkSignalSemaphore(gpu.device, &info), "signalling");
}

void wait(const Gpu& gpu, VkSemaphore semaphore, uint64_t value) {
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &semaphore,
                                 .pValues = &value};
  check(vkWaitSemaphores(gpu.device, &info, UINT64_MAX), "waiting for a semaphore");
}

Commands::Commands(Gpu& gpu, const Options& options) : gpu_(&gpu), options_(options) {
  VkCommandPool pool = gpu.make(vkCreateCommandPool, vkDestroyCommandPool,
                                {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                 .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                 .queueFamilyIndex = gpu.queues.at(options.queue).family});
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool,
                                         .level = options.level,
                                         .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(gpu.device, &info, &handle_), "allocating a command buffer");
  fence_ = gpu.make(vkCreateFence, vkDestroyFence, {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO});
  begin();
}

void Commands::begin() {
  const VkCommandBufferInheritanceInfo inherited{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
  const VkCommandBufferBeginInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = options_.usage, .pInheritanceInfo = &inherited};
  check(vkBeginCommandBuffer(handle_, &info), "beginning a command buffer");
  is_open_ = true;
}

void Commands::end() {
  if (is_open_) check(vkEndCommandBuffer(handle_), "ending a command buffer");
  is_open_ = false;
}

void Commands::bind(const Kernel& kernel, const std::vector<Range>& ranges) {
  vkCmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, kernel.pipeline);
  layout_ = kernel.layout;
  if (ranges.empty()) return;
  VkDescriptorSet set = empty_set(*gpu_, kernel.sets.front());
  fill_set(*gpu_, set, ranges);
  bind_set(set);
}

void Commands::bind_set(VkDescriptorSet set, uint32_t index, const std::vector<uint32_t>& offsets) {
  vkCmdBindDescriptorSets(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, layout_, index, 1, &set, count_of(offsets),
                          offsets.data());
}

void Commands::dispatch(uint32_t x, uint32_t y, uint32_t z) {
  vkCmdDispatch(handle_, x, y, z);
  barrier();
}

void Commands::copy(const Buffer& from, const Buffer& to, const VkBufferCopy& region) {
  vkCmdCopyBuffer(handle_, from.handle, to.handle, 1, &region);
  barrier();
}

void Commands::barrier() {
  const VkMemoryBarrier memory{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                               .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  vkCmdPipelineBarrier(handle_, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                       VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &memory, 0, nullptr, 0,
                       nullptr);
}

void Commands::open_label(const char* text) {
  const VkDebugUtilsLabelEXT label{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = text};
  WG_EXTENSION(*gpu_, vkCmdBeginDebugUtilsLabelEXT)(handle_, &label);
}

void Commands::close_label() { WG_EXTENSION(*gpu_, vkCmdEndDebugUtilsLabelEXT)(handle_); }

void Commands::submit(VkFence fence) {
  end();
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &handle_};
  check(vkQueueSubmit(gpu_->queues[options_.queue].handle, 1, &info, fence), "submitting");
}

void Commands::run() {
  submit(fence_);
  check(vkWaitForFences(gpu_->device, 1, &fence_, VK_TRUE, UINT64_MAX), "waiting for a fence");
  check(vkResetFences(gpu_->device, 1, &fence_), "resetting a fence");
}

void Commands::submit_at(VkSemaphore semaphore, uint64_t value) {
  end();
  const uint64_t next = value + 1;
  const VkTimelineSemaphoreSubmitInfo values{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                             .waitSemaphoreValueCount = 1,
                                             .pWaitSemaphoreValues = &value,
                                             .signalSemaphoreValueCount = 1,
                                             .pSignalSemaphoreValues = &next};
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &values,
                          .waitSemaphoreCount = 1,
                          .pWaitSemaphores = &semaphore,
                          .pWaitDstStageMask = &stage,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &handle_,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &semaphore};
  check(vkQueueSubmit(gpu_->queues[options_.queue].handle, 1, &info, VK_NULL_HANDLE), "submitting");
}

}  // namespace wg::kit
