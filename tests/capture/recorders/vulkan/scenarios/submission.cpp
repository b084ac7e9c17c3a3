// How work reaches the device: command buffers, submissions, semaphores, queues, threads and devices.
#include <sys/resource.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

void secondary() {
  Gpu gpu;
  const Counter counter(gpu);
  Commands inner(gpu,
                 {.level = VK_COMMAND_BUFFER_LEVEL_SECONDARY, .usage = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT});
  counter.bump(inner, 10);
  inner.end();
  Commands outer(gpu);
  counter.bump(outer, 1);
  const VkCommandBuffer twice[] = {inner, inner};
  vkCmdExecuteCommands(outer, 2, twice);
  counter.bump(outer, 100);
  outer.run();
  print(counter.data);
}

void resubmitted() {
  Gpu gpu;
  const Counter counter(gpu);
  Commands commands(gpu);
  counter.bump(commands, 1);
  for (int i = 0; i < 3; ++i) commands.run();
  // What is recorded and never submitted is no pass.
  commands.begin();
  counter.bump(commands, 1000);
  commands.end();
  commands.begin();
  counter.bump(commands, 10);
  commands.run();
  print(counter.data);
}

// One command buffer is pending three times over, held back until all three are submitted.
void simultaneous() {
  Gpu gpu({.timelines = true});
  const Counter counter(gpu);
  VkSemaphore semaphore = timeline(gpu);
  Commands commands(gpu, {.usage = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT});
  counter.bump(commands, 1);
  for (uint64_t value = 1; value <= 3; ++value) commands.submit_at(semaphore, value);
  signal(gpu, semaphore, 1);
  wait(gpu, semaphore, 4);
  print(counter.data);
}

// Submitted in another order than they were recorded in, and awaited by spinning.
void batches() {
  Gpu gpu;
  const Counter counter(gpu);
  std::vector<VkCommandBuffer> recorded;
  for (const float addend : {100.F, 10.F, 1.F}) {
    Commands commands(gpu);
    counter.bump(commands, addend);
    commands.end();
    recorded.insert(recorded.begin(), commands);
  }
  const VkSubmitInfo infos[] = {
      {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 2, .pCommandBuffers = recorded.data()},
      {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO},
      {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &recorded[2]}};
  VkFence fence = gpu.make(vkCreateFence, vkDestroyFence, {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO});
  check(vkQueueSubmit(gpu.queues[0].handle, count_of(infos), infos, fence), "submitting");
  while (vkGetFenceStatus(gpu.device, fence) == VK_NOT_READY) std::this_thread::yield();
  print(counter.data);
}

void submit2(const Gpu& gpu, Commands& commands, VkSemaphore semaphore, uint64_t value) {
  commands.end();
  const auto at = [&](uint64_t reached) {
    return VkSemaphoreSubmitInfo{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO,
                                 .semaphore = semaphore,
                                 .value = reached,
                                 .stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT};
  };
  const VkSemaphoreSubmitInfo before = at(value);
  const VkSemaphoreSubmitInfo after = at(value + 1);
  const VkCommandBufferSubmitInfo buffer{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO,
                                         .commandBuffer = commands};
  const VkSubmitInfo2 info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2,
                           .waitSemaphoreInfoCount = 1,
                           .pWaitSemaphoreInfos = &before,
                           .commandBufferInfoCount = 1,
                           .pCommandBufferInfos = &buffer,
                           .signalSemaphoreInfoCount = 1,
                           .pSignalSemaphoreInfos = &after};
  check(vkQueueSubmit2(gpu.queues[0].handle, 1, &info, VK_NULL_HANDLE), "submitting");
}

// The input is written only after the submission, so a layer that waits there hangs, and one that reads there is wrong.
void wait_before_signal(bool is_submit2) {
  Gpu gpu(
      {.api = is_submit2 ? VK_API_VERSION_1_3 : VK_API_VERSION_1_2, .timelines = true, .synchronization2 = is_submit2});
  const Counter counter(gpu);
  VkSemaphore semaphore = timeline(gpu);
  for (uint64_t value = 1; value <= 2; ++value) {
    Commands commands(gpu);
    counter.bump(commands, value == 1 ? 1 : 10);
    is_submit2 ? submit2(gpu, commands, semaphore, value) : commands.submit_at(semaphore, value);
  }
  std::ranges::copy(ramp(500), counter.data.floats.begin());
  signal(gpu, semaphore, 1);
  wait(gpu, semaphore, 3);
  print(counter.data);
}

// The pass that is submitted first waits for the other queue's.
void two_queues() {
  Gpu gpu({.timelines = true, .second_queue = true});
  const Counter counter(gpu);
  VkSemaphore semaphore = timeline(gpu);
  Commands later(gpu, {.queue = 0});
  counter.bump(later, 10);
  later.submit_at(semaphore, 1);
  Commands sooner(gpu, {.queue = 1});
  counter.bump(sooner, 1);
  sooner.submit_at(semaphore, 0);
  wait(gpu, semaphore, 2);
  print(counter.data);
}

// One command buffer, long enough for its runs to overlap, goes to each of two queues in turn.
// Its runs race, but for the same bytes.
void shared_by_queues(bool is_gated, bool is_one_held_back) {
  Gpu gpu({.timelines = is_gated, .second_queue = true});
  const Buffer source = host_buffer(gpu, "source", ramp(0));
  const Buffer target = host_buffer(gpu, "target", filled(0));
  Commands commands(gpu, {.usage = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT});
  commands.bind(make_kernel(gpu, "add", 2), {source, target});
  commands.push(1.F);
  for (int pass = 0; pass < 500; ++pass) commands.dispatch(kGroups);
  commands.end();
  VkSemaphore gate = is_gated ? timeline(gpu) : VK_NULL_HANDLE;
  const uint64_t open = 1;
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo value{VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, 1, &open};
  VkCommandBuffer handle = commands;
  for (size_t run = 0; run < 4; ++run) {
    const bool waits = is_gated && !(is_one_held_back && run % 2 == 1);
    const VkSubmitInfo info{VK_STRUCTURE_TYPE_SUBMIT_INFO, waits ? &value : nullptr, waits, &gate, &stage, 1, &handle};
    check(vkQueueSubmit(gpu.queues[run % 2].handle, 1, &info, VK_NULL_HANDLE), "submitting");
  }
  if (is_one_held_back) check(vkQueueWaitIdle(gpu.queues[1].handle), "waiting");
  if (is_gated) signal(gpu, gate, open);
  check(vkDeviceWaitIdle(gpu.device), "waiting");
  print(target);
}

// A queue that only copies feeds two of different families that compute.
void families() {
  Gpu gpu({.timelines = true, .other_families = true});
  const Buffer upload = host_buffer(gpu, "upload", ramp(500), VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
  Counter counter(gpu, "");
  counter.data = host_buffer(gpu, "data", filled(0), VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  VkSemaphore semaphore = timeline(gpu);
  Commands copy(gpu, {.queue = 2});
  vkCmdCopyBuffer(copy, upload.handle, counter.data.handle, 1, std::data({VkBufferCopy{0, 0, kBlockBytes}}));
  copy.submit_at(semaphore, 0);
  for (const size_t queue : {0, 1}) {
    Commands commands(gpu, {.queue = queue});
    counter.bump(commands, queue == 0 ? 1 : 10);
    commands.submit_at(semaphore, queue + 1);
  }
  wait(gpu, semaphore, 3);
  print(counter.data);
}

void threads() {
  Gpu gpu;
  std::vector<Counter> counters;
  for (const char* name : {"a", "b", "c", "d"}) counters.emplace_back(gpu, name);
  std::mutex queue;
  const auto work = [&](const Counter& counter) {
    VkFence fence = gpu.make(vkCreateFence, vkDestroyFence, {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO});
    Commands commands(gpu);
    for (int round = 0; round < 25; ++round) {
      if (round > 0) commands.begin();
      counter.bump(commands, 1);
      {
        const std::lock_guard lock(queue);
        commands.submit(fence);
      }
      check(vkWaitForFences(gpu.device, 1, &fence, VK_TRUE, UINT64_MAX), "waiting for a fence");
      check(vkResetFences(gpu.device, 1, &fence), "resetting a fence");
    }
  };
  std::vector<std::jthread> workers;
  for (const Counter& counter : counters) workers.emplace_back(work, std::cref(counter));
  workers.clear();
  for (const Counter& counter : counters) print(counter.data);
}

// Two devices at once, then a third after the loader has had the chance to unload the layer.
void devices() {
  const auto bump = [](Gpu& gpu, const Counter& counter, float addend) {
    Commands commands(gpu);
    counter.bump(commands, addend);
    commands.run();
    print(counter.data);
  };
  {
    Gpu first;
    Gpu second;
    const Counter a(first, "a");
    const Counter b(second, "b");
    bump(first, a, 1);
    bump(second, b, 10);
    bump(first, a, 100);
  }
  Gpu third;
  bump(third, Counter(third, "c"), 1000);
}

// More passes in one command buffer than a query pool is likely to hold.
void many() {
  Gpu gpu;
  const Counter counter(gpu);
  Commands commands(gpu);
  counter.bump(commands, 1);
  for (int i = 1; i < 5000; ++i) commands.dispatch(kGroups);
  commands.run();
  print(counter.data);
}

// In KiB.
int64_t peak_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// Every pass has another push constant. It fails if the process grows with them.
void flat_memory() {
  Gpu gpu({.validation = false});
  const Counter counter(gpu);
  VkDescriptorSet set = empty_set(gpu, counter.kernel.sets[0]);
  fill_set(gpu, set, {counter.data});
  Commands commands(gpu);
  int64_t at_start = 0;
  for (int submit = 0, step = 0; submit < 100; ++submit) {
    if (submit > 0) commands.begin();
    commands.bind(counter.kernel);
    commands.bind_set(set);
    for (int pass = 0; pass < 1000; ++pass) {
      commands.push(static_cast<float>(++step));
      vkCmdDispatch(commands, 0, 0, 0);
    }
    commands.run();
    if (submit == 20) at_start = peak_memory();
  }
  // AddressSanitizer keeps freed memory aside.
#ifndef __SANITIZE_ADDRESS__
  if (peak_memory() - at_start > 6 << 10) throw std::runtime_error("the process grew with its passes");
#endif
  std::ignore = at_start;
}

}  // namespace

Scenarios submission_scenarios() {
  return {{"secondary", secondary},
          {"resubmitted", resubmitted},
          {"simultaneous", simultaneous},
          {"batches", batches},
          {"timeline", [] { wait_before_signal(false); }},
          {"submit2", [] { wait_before_signal(true); }},
          {"two_queues", two_queues},
          {"shared_by_queues", [] { shared_by_queues(false, false); }},
          {"shared_behind_a_gate", [] { shared_by_queues(true, false); }},
          {"shared_and_held_back", [] { shared_by_queues(true, true); }},
          {"flat_memory", flat_memory},
          {"families", families},
          {"threads", threads},
          {"devices", devices},
          {"many", many}};
}

}  // namespace wg::kit
