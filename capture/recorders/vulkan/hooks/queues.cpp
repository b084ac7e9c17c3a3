// Hooks for submits, and for the calls by which a program learns that its work has finished.
#include <list>

#include "capture/recorders/vulkan/hooks/hooks.h"
#include "capture/recorders/vulkan/submission.h"

namespace wg::layer {
namespace {

void add_queue(Device& device, VkQueue handle, uint32_t family, uint32_t index) {
  guarded(*device.session, [&] {
    const std::scoped_lock lock(device.queues_mutex);
    if (handle == VK_NULL_HANDLE || device.queues.peek(handle) != nullptr) return;
    auto queue = std::make_shared<Queue>();
    queue->family = family;
    queue->index = index;
    device.turns.add_queue(*queue);
    device.collector.add_queue(queue);
    device.queues.add(handle, std::move(queue));
  });
}

void get_queue(VkDevice handle, uint32_t family, uint32_t index, VkQueue* queue) {
  Device& device = device_of(handle);
  device.vk.GetDeviceQueue(handle, family, index, queue);
  add_queue(device, *queue, family, index);
}

void get_queue2(VkDevice handle, const VkDeviceQueueInfo2* info, VkQueue* queue) {
  Device& device = device_of(handle);
  device.vk.GetDeviceQueue2(handle, info, queue);
  add_queue(device, *queue, info->queueFamilyIndex, info->queueIndex);
}

// Each adds a batch to the submission, and points it at `list`: its command buffers, with the layer's among them.
void add_batch(Submission& submission, VkSubmitInfo& batch, std::vector<VkCommandBuffer>& list) {
  // That structure has an entry for each command buffer.
  const bool may_follow = find_in_chain<void>(batch.pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO) == nullptr;
  const auto* timeline =
      find_in_chain<VkTimelineSemaphoreSubmitInfo>(batch.pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
  if (timeline != nullptr && timeline->pWaitSemaphoreValues != nullptr) {
    for (uint32_t index = 0; index < std::min(batch.waitSemaphoreCount, timeline->waitSemaphoreValueCount); ++index)
      submission.add_wait(batch.pWaitSemaphores[index], timeline->pWaitSemaphoreValues[index]);
  }
  for (VkCommandBuffer commands : std::span(batch.pCommandBuffers, batch.commandBufferCount)) {
    list.push_back(commands);
    if (VkCommandBuffer tail = submission.add(commands, may_follow)) list.push_back(tail);
  }
  batch.pCommandBuffers = list.data();
  batch.commandBufferCount = list.size();
  if (timeline == nullptr || timeline->pSignalSemaphoreValues == nullptr) return;
  for (uint32_t index = 0; index < std::min(batch.signalSemaphoreCount, timeline->signalSemaphoreValueCount); ++index) {
    submission.add_signal(batch.pSignalSemaphores[index], timeline->pSignalSemaphoreValues[index], true);
  }
}

void add_batch(Submission& submission, VkSubmitInfo2& batch, std::vector<VkCommandBufferSubmitInfo>& list) {
  for (const VkSemaphoreSubmitInfo& wait : std::span(batch.pWaitSemaphoreInfos, batch.waitSemaphoreInfoCount))
    submission.add_wait(wait.semaphore, wait.value);
  for (const VkCommandBufferSubmitInfo& entry : std::span(batch.pCommandBufferInfos, batch.commandBufferInfoCount)) {
    list.push_back(entry);
    if (VkCommandBuffer tail = submission.add(entry.commandBuffer, true)) {
      list.push_back({entry.sType, nullptr, tail, entry.deviceMask});
    }
  }
  batch.pCommandBufferInfos = list.data();
  batch.commandBufferInfoCount = list.size();
  for (const VkSemaphoreSubmitInfo& signal : std::span(batch.pSignalSemaphoreInfos, batch.signalSemaphoreInfoCount)) {
    // A signal from an earlier stage does not wait for the layer's own commands.
    constexpr VkFlags64 kLastStages = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_2_BOTTOM_OF_PIPE_BIT;
    submission.add_signal(signal.semaphore, signal.value, (signal.stageMask & kLastStages) != 0);
  }
}

// A batch of the layer's, with no commands, that waits for a turn's semaphore or signals it.
class TurnBatch {
 public:
  TurnBatch(const Turn& turn, bool waits) : is_timeline_(turn.is_timeline), wait_count_(waits), signal_count_(!waits) {
    info_ = {VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO, nullptr, turn.semaphore, 1, VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT};
    values_ = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
               nullptr,
               wait_count_,
               &info_.value,
               signal_count_,
               &info_.value};
  }
  TurnBatch(const TurnBatch&) = delete;
  TurnBatch& operator=(const TurnBatch&) = delete;

  void add_to(std::vector<VkSubmitInfo>& batches) const {
    batches.push_back({VK_STRUCTURE_TYPE_SUBMIT_INFO, is_timeline_ ? &values_ : nullptr, wait_count_, &info_.semaphore,
                       &stage_, 0, nullptr, signal_count_, &info_.semaphore});
  }
  void add_to(std::vector<VkSubmitInfo2>& batches) const {
    batches.push_back(
        {VK_STRUCTURE_TYPE_SUBMIT_INFO_2, nullptr, 0, wait_count_, &info_, 0, nullptr, signal_count_, &info_});
  }

 private:
  bool is_timeline_;
  uint32_t wait_count_;
  uint32_t signal_count_;
  VkPipelineStageFlags stage_ = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  VkSemaphoreSubmitInfo info_;
  VkTimelineSemaphoreSubmitInfo values_;
};

template <auto kCall, typename Entry, typename Batch>
VkResult submit(VkQueue handle, uint32_t count, const Batch* batches, VkFence fence) {
  Device& device = device_of(handle);
  Session& session = *device.session;
  const auto call = device.vk.*kCall;
  Queue* queue = device.queues.peek(handle);
  if (queue == nullptr) return call(handle, count, batches, fence);

  const int64_t start_ns = spool::now_ns();
  const int64_t correlation = ++session.submits;
  Submission submission(device, *queue, correlation);
  std::vector<Batch> changed;
  std::vector<std::vector<Entry>> lists;
  std::list<TurnBatch> turn_batches;
  VkFence ours = VK_NULL_HANDLE;
  guarded(session, [&] {
    session.gate.poll();
    lists.reserve(count);
    for (Batch batch : std::span(batches, count)) {
      add_batch(submission, batch, lists.emplace_back());
      const std::vector<Turns::Taken> turns = submission.end_batch();
      for (const Turns::Taken& taken : turns) {
        if (taken.awaited) turn_batches.emplace_back(*taken.awaited, true).add_to(changed);
      }
      changed.push_back(batch);
      for (const Turns::Taken& taken : turns) {
        if (taken.own->semaphore != VK_NULL_HANDLE) turn_batches.emplace_back(*taken.own, false).add_to(changed);
      }
    }
    ours = submission.announce();
  });

  const bool is_followed = ours != VK_NULL_HANDLE;
  VkResult result =
      is_followed ? call(handle, changed.size(), changed.data(), ours) : call(handle, count, batches, fence);
  guarded(session, [&] { submission.conclude(result); });
  // The program's fence comes second, so that whenever it sees its own signalled, the layer's is too.
  if (is_followed && result == VK_SUCCESS && fence != VK_NULL_HANDLE) result = call(handle, 0, nullptr, fence);
  guarded(session, [&] {
    const char* name = std::is_same_v<Batch, VkSubmitInfo> ? "vkQueueSubmit" : "vkQueueSubmit2";
    session.add_host_call("submit", name, start_ns, correlation);
  });
  return result;
}

template <typename Collect>
VkResult observe(Device& device, VkResult result, Collect collect) {
  guarded(*device.session, [&] {
    if (result == VK_SUCCESS) collect();
    if (result == VK_ERROR_DEVICE_LOST) device.collector.lose_device();
  });
  return result;
}

template <typename Call>
VkResult wait(Device& device, const char* name, Call call) {
  const int64_t start_ns = spool::now_ns();
  return observe(device, call(), [&] {
    device.session->add_host_call("wait", name, start_ns);
    device.collector.collect();
  });
}

VkResult wait_for_fences(VkDevice handle, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t timeout) {
  Device& device = device_of(handle);
  const auto call = [&] { return device.vk.WaitForFences(handle, count, fences, all, timeout); };
  if (timeout == 0) return observe(device, call(), [&] { device.collector.collect(); });
  return wait(device, "vkWaitForFences", call);
}

VkResult wait_for_queue(VkQueue handle) {
  Device& device = device_of(handle);
  return wait(device, "vkQueueWaitIdle", [&] { return device.vk.QueueWaitIdle(handle); });
}

VkResult wait_for_device(VkDevice handle) {
  Device& device = device_of(handle);
  return wait(device, "vkDeviceWaitIdle", [&] { return device.vk.DeviceWaitIdle(handle); });
}

VkResult wait_for_semaphores(VkDevice handle, const VkSemaphoreWaitInfo* info, uint64_t timeout) {
  Device& device = device_of(handle);
  const int64_t start_ns = spool::now_ns();
  return observe(device, device.vk.WaitSemaphores(handle, info, timeout), [&] {
    if (timeout != 0) device.session->add_host_call("wait", "vkWaitSemaphores", start_ns);
    const bool is_any = (info->flags & VK_SEMAPHORE_WAIT_ANY_BIT) != 0;
    for (uint32_t index = 0; index < info->semaphoreCount; ++index) {
      uint64_t value = info->pValues[index];
      if (is_any && device.vk.GetSemaphoreCounterValue(handle, info->pSemaphores[index], &value) != VK_SUCCESS)
        continue;
      device.collector.reached(info->pSemaphores[index], value);
    }
  });
}

VkResult get_fence_status(VkDevice handle, VkFence fence) {
  Device& device = device_of(handle);
  return observe(device, device.vk.GetFenceStatus(handle, fence), [&] { device.collector.collect(); });
}

VkResult get_counter(VkDevice handle, VkSemaphore semaphore, uint64_t* value) {
  Device& device = device_of(handle);
  return observe(device, device.vk.GetSemaphoreCounterValue(handle, semaphore, value),
                 [&] { device.collector.reached(semaphore, *value); });
}

void add_semaphore(Device& device, const VkSemaphoreCreateInfo* create, const VkAllocationCallbacks*,
                   VkSemaphore* made) {
  const auto* type =
      find_in_chain<VkSemaphoreTypeCreateInfo>(create->pNext, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
  if (type != nullptr && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE) device.turns.add_timeline(*made);
}

void destroy_semaphore(Device& device, VkSemaphore semaphore, const VkAllocationCallbacks*) {
  device.collector.forget(semaphore);
  device.turns.forget(semaphore);
}

}  // namespace

Hooks queue_hooks() {
  return {WG_HOOK(GetDeviceQueue, get_queue),
          WG_HOOK(GetDeviceQueue2, get_queue2),
          WG_HOOK(QueueSubmit, submit<&Calls::QueueSubmit, VkCommandBuffer>),
          WG_HOOK(QueueSubmit2, submit<&Calls::QueueSubmit2, VkCommandBufferSubmitInfo>),
          WG_HOOK(WaitForFences, wait_for_fences),
          WG_HOOK(QueueWaitIdle, wait_for_queue),
          WG_HOOK(DeviceWaitIdle, wait_for_device),
          WG_HOOK(WaitSemaphores, wait_for_semaphores),
          WG_HOOK(GetFenceStatus, get_fence_status),
          WG_HOOK(GetSemaphoreCounterValue, get_counter),
          WG_SHAPED(after, CreateSemaphore, add_semaphore),
          WG_SHAPED(before, DestroySemaphore, destroy_semaphore)};
}

}  // namespace wg::layer
