// Buffers, kernels, descriptor sets and command buffers, each of which lasts as long as its Gpu.
#pragma once

#include "tests/capture/recorders/vulkan/kit/gpu.h"

namespace wg::kit {

using Range = VkDescriptorBufferInfo;
using SetLayout = std::vector<VkDescriptorSetLayoutBinding>;

struct Buffer {
  VkBuffer handle = VK_NULL_HANDLE;
  std::span<float> floats;  // empty where the host cannot see it

  operator Range() const { return {handle, 0, VK_WHOLE_SIZE}; }
};

// It is a storage buffer, and has no other use but those in `usage`.
Buffer host_buffer(Gpu& gpu, const std::string& name, const std::vector<float>& values, VkBufferUsageFlags usage = 0);
Buffer device_buffer(Gpu& gpu, const std::string& name, size_t floats, VkBufferUsageFlags usage = 0);
uint64_t address_of(const Gpu& gpu, VkBuffer buffer);

// Bindings 0 to `count` - 1, one descriptor each.
SetLayout bindings(uint32_t count, VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);

constexpr uint32_t kPushConstantBytes = 32;  // of every kernel's layout

struct KernelOptions {
  std::vector<SetLayout> sets;
  VkDescriptorSetLayoutCreateFlags set_flags = 0;
  VkDescriptorBindingFlags binding_flags = 0;
  VkPipelineCreateFlags flags = 0;
  std::vector<int32_t> constants;  // by their ids
};

struct Kernel {
  VkPipeline pipeline = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;
  std::vector<VkDescriptorSetLayout> sets;
};

Kernel make_kernel(Gpu& gpu, const std::string& name, const std::vector<uint32_t>& code, const KernelOptions& options);
// Named after its shader, whose bindings are that many storage buffers.
Kernel make_kernel(Gpu& gpu, const std::string& shader, uint32_t buffers);

VkDescriptorSet empty_set(Gpu& gpu, VkDescriptorSetLayout layout, VkDescriptorPoolCreateFlags flags = 0);
// The result points into `ranges`.
VkWriteDescriptorSet set_write(VkDescriptorSet set, uint32_t binding, std::span<const Range> ranges,
                               VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);
// With a write for each binding.
void fill_set(const Gpu& gpu, VkDescriptorSet set, const std::vector<Range>& ranges,
              VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);

VkSemaphore timeline(Gpu& gpu);
void signal(const Gpu& gpu, VkSemaphore semaphore, uint64_t value);
void wait(const Gpu& gpu, VkSemaphore semaphore, uint64_t value);

// A command buffer, in a pool of its own, that starts out recording.
class Commands {
 public:
  struct Options {
    size_t queue = 0;
    VkCommandBufferLevel level = VK_COMMAND_BUFFER_LEVEL_PRIMARY;
    VkCommandBufferUsageFlags usage = 0;
  };
  explicit Commands(Gpu& gpu) : Commands(gpu, Options()) {}
  Commands(Gpu& gpu, const Options& options);
  operator VkCommandBuffer() const { return handle_; }

  // Forgets what was recorded.
  void begin();
  void end();

  // With a new set 0 that holds the ranges, if there are any.
  void bind(const Kernel& kernel, const std::vector<Range>& ranges = {});
  void bind_set(VkDescriptorSet set, uint32_t index = 0, const std::vector<uint32_t>& offsets = {});
  template <typename Value>
  void push(const Value& value, uint32_t offset = 0) {
    vkCmdPushConstants(handle_, layout_, VK_SHADER_STAGE_COMPUTE_BIT, offset, sizeof value, &value);
  }
  // These two end with a barrier.
  void dispatch(uint32_t x, uint32_t y = 1, uint32_t z = 1);
  void copy(const Buffer& from, const Buffer& to, const VkBufferCopy& region);
  // Puts all earlier writes before all later use, the host's too.
  void barrier();

  void open_label(const char* text);
  void close_label();

  // Ends the recording, if it is still open. `run` also waits.
  void submit(VkFence fence = VK_NULL_HANDLE);
  void run();
  // Starts once the timeline has reached `value`, and then raises it by one.
  void submit_at(VkSemaphore semaphore, uint64_t value);

 private:
  Gpu* gpu_;
  Options options_;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
  bool is_open_ = false;
};

}  // namespace wg::kit
