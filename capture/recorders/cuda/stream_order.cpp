#include "capture/recorders/cuda/stream_order.h"

#include <algorithm>

#include "engine/counters/nvidia.h"

// NOLINTBEGIN(performance-no-int-to-ptr): cuda.h's constants are numbers cast to pointers.
namespace wg::cuda_recorder {
namespace {

const void* key_of_stream(CUstream stream) {
  thread_local const char own_stream = 0;
  if (stream == CU_STREAM_PER_THREAD) return &own_stream;
  return stream == CU_STREAM_LEGACY ? nullptr : stream;
}

// The latest are the likeliest to be unfinished.
void await_number(std::vector<int64_t>& awaited, int64_t number) {
  constexpr size_t kMostAwaited = 16;
  if (number == 0 || std::ranges::count(awaited, number) > 0) return;
  awaited.push_back(number);
  if (awaited.size() > kMostAwaited) awaited.erase(std::ranges::min_element(awaited));
}

}  // namespace

StreamOrder::Stream& StreamOrder::find(std::unique_lock<std::mutex>& lock, CUcontext context, CUstream stream) {
  const Key key{context, key_of_stream(stream)};
  if (const auto found = streams_.find(key); found != streams_.end()) return found->second;
  lock.unlock();
  const bool is_per_thread = stream == CU_STREAM_PER_THREAD;
  Stream made{.is_legacy = key.second == nullptr, .handle = stream};
  CUdevice device = 0;
  NV(cuCtxGetDevice)(&device);
  made.device = device;
  NV(cuptiGetStreamIdEx)(context, is_per_thread || made.is_legacy ? nullptr : stream, is_per_thread ? 1 : 0, &made.id);
  unsigned flags = CU_STREAM_DEFAULT;
  if (!is_per_thread && !made.is_legacy) NV(cuStreamGetFlags)(stream, &flags);
  made.is_blocking = !made.is_legacy && (flags & CU_STREAM_NON_BLOCKING) == 0;
  lock.lock();
  has_blocking_ |= made.is_blocking;
  return streams_.try_emplace(key, std::move(made)).first->second;
}

void StreamOrder::await_turn(CUcontext context, Stream& stream) {
  if (!has_blocking_ || !(stream.is_legacy || stream.is_blocking)) return;
  // The legacy stream is the first of its context.
  for (auto each = streams_.lower_bound({context, nullptr}); each != streams_.end(); ++each) {
    const Stream& other = each->second;
    if (each->first.first != context || (!stream.is_legacy && !other.is_legacy)) return;
    if ((other.is_legacy || other.is_blocking) && other.last_number > stream.last_number)
      await_number(stream.awaited, other.last_number);
  }
}

void StreamOrder::place(CUcontext context, CUstream handle, spool::Launched& launched) {
  std::unique_lock lock(mutex_);
  Stream& stream = find(lock, context, handle);
  if (stream.lane == 0) stream.lane = catalog_.stream_lane(stream.device, stream.id);
  launched.lane = stream.lane;
  launched.awaits.clear();
  if (launched.count == 0) return;
  await_turn(context, stream);
  for (const int64_t number : stream.awaited) launched.awaits.push_back(launched.number - number);
  stream.awaited.clear();
  stream.last_number = launched.number + launched.count - 1;
}

void StreamOrder::note_enqueued(CUcontext context, CUstream stream, int64_t last_number) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = streams_.find({context, key_of_stream(stream)}); found != streams_.end())
    found->second.enqueued_number = std::max(found->second.enqueued_number, last_number);
}

void StreamOrder::record_event(CUcontext context, CUstream stream, CUevent event) {
  std::unique_lock lock(mutex_);
  events_.put(reinterpret_cast<uintptr_t>(event), find(lock, context, stream));
}

void StreamOrder::await_event(CUcontext context, CUstream handle, CUevent event) {
  std::unique_lock lock(mutex_);
  Stream& stream = find(lock, context, handle);
  const Stream* other = events_.find(reinterpret_cast<uintptr_t>(event));
  if (other == nullptr) return;
  for (const int64_t number : other->awaited) await_number(stream.awaited, number);
  if (other->lane != stream.lane) await_number(stream.awaited, other->last_number);
  const int64_t number = stream.enqueued_number;
  if (stream.awaited.empty() || number <= std::max(stream.marked_number, stream.reached_number)) return;
  uint32_t* mark = stream.mark != nullptr ? stream.mark : take_mark(lock, context);
  if (mark == nullptr) return;
  Stream& marked = find(lock, context, handle);
  if (std::exchange(marked.mark, mark) == nullptr) *mark = static_cast<uint32_t>(marked.reached_number);
  marked.marked_number = number;
  lock.unlock();
  NV(cuStreamWriteValue32)
  (handle, reinterpret_cast<CUdeviceptr>(mark), static_cast<uint32_t>(number), CU_STREAM_WRITE_VALUE_DEFAULT);
}

// The memory goes with its context.
uint32_t* StreamOrder::take_mark(std::unique_lock<std::mutex>& lock, CUcontext context) {
  constexpr size_t kMarksOfContext = 4096;
  if (!spare_marks_.contains(context)) {
    if (is_capturing_) return nullptr;
    lock.unlock();
    void* memory = nullptr;
    const bool is_made = NV(cuMemAllocHost)(&memory, kMarksOfContext * sizeof(uint32_t)) == CUDA_SUCCESS;
    lock.lock();
    spare_marks_.try_emplace(context, static_cast<uint32_t*>(memory), is_made ? kMarksOfContext : 0);
  }
  std::span<uint32_t>& spare = spare_marks_[context];
  return spare.empty() ? nullptr : std::exchange(spare, spare.subspan(1)).data();
}

void StreamOrder::read_marks() {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, stream] : streams_) {
    if (stream.mark == nullptr) continue;
    const uint32_t behind = static_cast<uint32_t>(stream.marked_number) - std::atomic_ref(*stream.mark).load();
    reach(stream, stream.marked_number - behind);
  }
}

CUresult StreamOrder::ask_driver() {
  const std::scoped_lock asking(asking_);
  std::vector<std::pair<CUcontext, Stream>> busy;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, stream] : streams_) {
      if (stream.enqueued_number > stream.reached_number) busy.emplace_back(key.first, stream);
    }
  }
  CUresult error = CUDA_SUCCESS;
  for (const auto& [context, stream] : busy) {
    if (is_capturing_ || error != CUDA_SUCCESS || NV(cuCtxSetCurrent)(context) != CUDA_SUCCESS) break;
    // This call does nothing but for failing once the context has.
    size_t unused = 0;
    error = NV(cuCtxGetLimit)(&unused, CU_LIMIT_STACK_SIZE);
    if (stream.handle != CU_STREAM_PER_THREAD && NV(cuStreamQuery)(stream.handle) == CUDA_SUCCESS)
      reach_stream(context, stream.handle, stream.enqueued_number);
  }
  if (!busy.empty()) NV(cuCtxSetCurrent)(nullptr);
  return error;
}

void StreamOrder::await_asker() { const std::unique_lock asking(asking_, std::chrono::milliseconds(500)); }

void StreamOrder::set_capturing(bool is_capturing) {
  is_capturing_ = is_capturing;
  if (is_capturing) await_asker();
}

void StreamOrder::reach(Stream& stream, int64_t last) {
  const int64_t number = std::min(stream.enqueued_number, last);
  if (number <= stream.reached_number) return;
  stream.reached_number = number;
  spool_.add(spool::Reached{number, stream.lane});
}

void StreamOrder::reach_context(CUcontext context, int64_t last) {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, stream] : streams_) {
    if (key.first == context) reach(stream, last);
  }
}

void StreamOrder::reach_stream(CUcontext context, CUstream stream, int64_t last) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = streams_.find({context, key_of_stream(stream)}); found != streams_.end())
    reach(found->second, last);
}

void StreamOrder::reach_event(CUevent event, int64_t last) {
  const std::scoped_lock lock(mutex_);
  if (Stream* stream = events_.find(reinterpret_cast<uintptr_t>(event))) reach(*stream, last);
}

void StreamOrder::forget_stream(CUstream stream) {
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(streams_, [&](const auto& entry) { return entry.first.second == stream; });
  }
  await_asker();
}

void StreamOrder::forget_context(CUcontext context) {
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(streams_, [&](const auto& entry) { return entry.first.first == context; });
    spare_marks_.erase(context);
  }
  await_asker();
}

}  // namespace wg::cuda_recorder
// NOLINTEND(performance-no-int-to-ptr)
