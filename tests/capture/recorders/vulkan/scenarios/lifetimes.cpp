// Buffers that a kernel can reach without being bound to them, and that may be gone when it runs.
#include <array>
#include <cstring>
#include <utility>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

constexpr VkBufferUsageFlags kAddressed = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;

// A buffer that the scenario destroys itself. It is large, so that its memory goes back to the system.
struct Doomed {
  static constexpr VkDeviceSize kBytes = 40 << 20;

  explicit Doomed(const Gpu& gpu) : device(gpu.device) {
    const VkBufferCreateInfo create{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                    .size = kBytes,
                                    .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | kAddressed};
    check(vkCreateBuffer(device, &create, nullptr, &buffer), "making a buffer");
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                          VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo allocate{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                        static_cast<uint32_t>(__builtin_ctz(needs.memoryTypeBits))};
    check(vkAllocateMemory(device, &allocate, nullptr, &memory), "allocating memory");
    check(vkBindBufferMemory(device, buffer, memory, 0), "binding memory");
  }
  Doomed(const Doomed&) = delete;
  Doomed& operator=(const Doomed&) = delete;
  ~Doomed() { destroy(true); }

  void destroy(bool buffer_too) {
    if (buffer_too) vkDestroyBuffer(device, std::exchange(buffer, {}), nullptr);
    vkFreeMemory(device, std::exchange(memory, {}), nullptr);
  }

  VkDevice device;
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceMemory memory = VK_NULL_HANDLE;
};

enum class When { BeforeRecording, BeforeSubmit, WhilePending, BetweenSubmits };

// The kernel runs twice, and never touches the doomed buffer.
void destroyed(bool is_descriptor, When when, bool buffer_too) {
  Gpu gpu({.timelines = true, .addresses = true, .partial_bindings = is_descriptor});
  const Buffer data = host_buffer(gpu, "data", ramp(0));
  Doomed doomed(gpu);
  const std::array<uint64_t, 2> pushed{address_of(gpu, doomed.buffer), 0};
  const KernelOptions options{
      .sets = {{{0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, is_descriptor ? 3U : 1U, VK_SHADER_STAGE_COMPUTE_BIT}}},
      .binding_flags = is_descriptor ? uint32_t{VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT} : 0U};
  const Kernel kernel = make_kernel(gpu, "bump", spirv(is_descriptor ? "partial" : "optional"), options);
  VkDescriptorSet set = empty_set(gpu, kernel.sets[0]);
  const Range ranges[] = {data, {doomed.buffer, 0, VK_WHOLE_SIZE}};
  const VkWriteDescriptorSet write = set_write(set, 0, {ranges, is_descriptor ? 2U : 1U});
  vkUpdateDescriptorSets(gpu.device, 1, &write, 0, nullptr);
  const auto destroy_at = [&](When now) {
    if (now == when) doomed.destroy(buffer_too);
  };

  destroy_at(When::BeforeRecording);
  Commands commands(gpu);
  commands.bind(kernel);
  commands.bind_set(set);
  commands.push(pushed);
  commands.dispatch(kGroups);
  commands.end();
  destroy_at(When::BeforeSubmit);
  VkSemaphore semaphore = timeline(gpu);
  commands.submit_at(semaphore, 1);
  destroy_at(When::WhilePending);
  signal(gpu, semaphore, 1);
  wait(gpu, semaphore, 2);
  destroy_at(When::BetweenSubmits);
  commands.run();
  print(data);
}

// The last element overflows, each time. The table is filled only after the recording.
void addresses_in_memory() {
  Gpu gpu({.addresses = true});
  const Buffer table = host_buffer(gpu, "table", filled(0, 4));
  const Buffer inner = host_buffer(gpu, "inner", filled(0, 2), kAddressed);
  const Buffer source = host_buffer(gpu, "source", ramp(0), kAddressed);
  const Buffer target = host_buffer(gpu, "target", filled(0, 2 * kBlock), kAddressed);
  const Buffer bystander = host_buffer(gpu, "bystander", filled(0), kAddressed);
  std::memset(bystander.floats.data(), 0xff, kBlockBytes);
  address_of(gpu, bystander.handle);
  const uint64_t addresses[] = {address_of(gpu, source.handle), address_of(gpu, inner.handle),
                                address_of(gpu, target.handle) + kBlockBytes};
  Commands commands(gpu);
  commands.bind(make_kernel(gpu, "table", 1), {table});
  commands.dispatch(kGroups);
  std::memcpy(table.floats.data(), addresses, 2 * sizeof(uint64_t));
  std::memcpy(inner.floats.data(), &addresses[2], sizeof(uint64_t));
  for (int run = 0; run < 3; ++run) commands.run();
  print(target);
}

// Of two descriptors that may be written after they are bound, one is.
void updated_after_bind() {
  Gpu gpu({.partial_bindings = true});
  const Buffer source = host_buffer(gpu, "source", ramp(0));
  const Buffer first = host_buffer(gpu, "first", filled(0));
  const Buffer second = host_buffer(gpu, "second", filled(0));
  const Kernel kernel = make_kernel(gpu, "add", spirv("add"),
                                    {.sets = {bindings(2)},
                                     .set_flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_UPDATE_AFTER_BIND_POOL_BIT,
                                     .binding_flags = VK_DESCRIPTOR_BINDING_UPDATE_AFTER_BIND_BIT});
  VkDescriptorSet set = empty_set(gpu, kernel.sets[0], VK_DESCRIPTOR_POOL_CREATE_UPDATE_AFTER_BIND_BIT);
  fill_set(gpu, set, {source, first});
  Commands commands(gpu);
  commands.bind(kernel);
  commands.bind_set(set);
  commands.push(1.F);
  commands.dispatch(kGroups);
  commands.run();
  fill_set(gpu, set, {source, second});
  commands.run();
  print(second);
}

}  // namespace

Scenarios lifetime_scenarios() {
  Scenarios scenarios{{"addresses_in_memory", addresses_in_memory}, {"updated_after_bind", updated_after_bind}};
  const std::pair<const char*, When> moments[] = {{"before_recording", When::BeforeRecording},
                                                  {"before_submit", When::BeforeSubmit},
                                                  {"while_pending", When::WhilePending},
                                                  {"between_submits", When::BetweenSubmits}};
  for (const std::string way : {"address", "descriptor"}) {
    for (const std::string what : {"buffer", "memory"}) {
      for (const auto& moment : moments) {
        scenarios[way + "_loses_" + what + "_" + moment.first] = [=] {
          destroyed(way == "descriptor", moment.second, what == "buffer");
        };
      }
    }
  }
  return scenarios;
}

}  // namespace wg::kit
