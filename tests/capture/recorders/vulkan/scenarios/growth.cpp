// What never repeats: a step counter, a moving range, and labels that never end.
#include <cstdlib>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

// The command buffer that is recorded first is submitted again last, when its launch is long forgotten.
void step_counter() {
  constexpr int kPassesInARound = 1000;
  const char* const asked = std::getenv("WARPGLASS_TEST_ROUNDS");
  const int rounds = asked == nullptr ? 20 : std::atoi(asked);
  Gpu gpu({.validation = false});
  const Counter counter(gpu);
  Commands first(gpu);
  counter.bump(first, -1);
  first.run();
  const VkDescriptorSet set = empty_set(gpu, counter.kernel.sets[0]);
  fill_set(gpu, set, {counter.data});
  Commands commands(gpu);
  for (int round = 0; round < rounds; ++round) {
    if (round > 0) commands.begin();
    commands.bind(counter.kernel);
    commands.bind_set(set);
    for (int pass = 0; pass < kPassesInARound; ++pass) {
      commands.push(static_cast<float>(round * kPassesInARound + pass));
      commands.dispatch(1);
    }
    commands.run();
  }
  first.run();
  print(counter.data);
}

void moving_range() {
  constexpr VkDeviceSize kStrideBytes = 256;
  Gpu gpu;
  const Buffer ring = host_buffer(gpu, "ring", filled(0, 3 * kStrideBytes));
  const Kernel kernel = make_kernel(gpu, "bump", 1);
  Commands commands(gpu);
  for (VkDeviceSize turn = 0; turn < 3; ++turn) {
    commands.bind(kernel, {{ring.handle, turn * kStrideBytes, kStrideBytes}});
    commands.push(1.F);
    commands.dispatch(1);
  }
  commands.run();
  print(ring);
}

void hundred_labels_deep() {
  constexpr int kDepth = 100;
  Gpu gpu;
  const Counter counter(gpu);
  Commands commands(gpu);
  for (int depth = 0; depth < kDepth; ++depth) commands.open_label(("level " + std::to_string(depth)).c_str());
  counter.bump(commands, 1);
  counter.bump(commands, 2);
  for (int depth = 0; depth < kDepth; ++depth) commands.close_label();
  commands.run();
  print(counter.data);
}

// Each of six steps keeps 1 MiB, and needs 4 MiB more for a while.
void leaking_steps() {
  constexpr VkDeviceSize kMebibyte = 1 << 20;
  Gpu gpu;
  const Counter counter(gpu);
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(gpu.physical, &memory);
  VkMemoryAllocateInfo asked{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, 4 * kMebibyte};
  while ((memory.memoryTypes[asked.memoryTypeIndex].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0)
    ++asked.memoryTypeIndex;
  for (int step = 0; step < 6; ++step) {
    VkDeviceMemory scratch = VK_NULL_HANDLE;
    check(vkAllocateMemory(gpu.device, &asked, nullptr, &scratch), "allocating");
    gpu.allocate({kMebibyte, 1, UINT32_MAX}, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    Commands commands(gpu);
    commands.open_label(("step " + std::to_string(step)).c_str());
    counter.bump(commands, 1);
    commands.close_label();
    commands.run();
    vkFreeMemory(gpu.device, scratch, nullptr);
  }
  print(counter.data);
}

}  // namespace

Scenarios growth_scenarios() {
  return {{"step_counter", step_counter},
          {"leaking_steps", leaking_steps},
          {"moving_range", moving_range},
          {"hundred_labels_deep", hundred_labels_deep}};
}

}  // namespace wg::kit
