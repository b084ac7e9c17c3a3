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
    if (!other.is_legacy && !other.is_blocking) continue;
    if (other.last_number > stream.last_number) await_number(stream.awaited, other.last_number);
    if (other.last_operation > other.ended_operation) await_number(stream.awaited_operations, other.last_operation);
  }
}

void StreamOrder::place(CUcontext context, CUstream handle, spool::Launched& launched) {
  std::unique_lock lock(mutex_);
  Stream& stream = find(lock, context, handle);
  if (stream.lane == 0) stream.lane = catalog_.stream_lane(stream.device, stream.id);
  launched.lane = stream.lane;
  launched.awaits.clear();
  launched.awaited_operations.clear();
  if (launched.count == 0) return;
  await_turn(context, stream);
  for (const int64_t number : stream.awaited) launched.awaits.push_back(launched.number - number);
  stream.awaited.clear();
  std::swap(launched.awaited_operations, stream.awaited_operations);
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

void StreamOrder::open_event(CUevent event) {
  const std::scoped_lock lock(mutex_);
  events_.put(reinterpret_cast<uintptr_t>(event), {.is_of_another_process = true});
}

bool StreamOrder::is_of_another_process(CUevent event) {
  const std::scoped_lock lock(mutex_);
  const Stream* known = events_.find(reinterpret_cast<uintptr_t>(event));
  return known != nullptr && known->is_of_another_process;
}

spool::Id StreamOrder::begin_operation(CUcontext context, CUstream handle, spool::Operation operation) {
  std::unique_lock lock(mutex_);
  const bool is_marked = operation.kind == spool::Operation::Kind::Marked;
  if (is_marked && find(lock, context, handle).operation_mark == nullptr) {
    uint32_t* mark = take_mark(lock, context);
    if (mark == nullptr) return 0;
    *mark = static_cast<uint32_t>(operation_count_);
    find(lock, context, handle).operation_mark = mark;
  }
  Stream& stream = find(lock, context, handle);
  if (stream.lane == 0) stream.lane = catalog_.stream_lane(stream.device, stream.id);
  await_turn(context, stream);
  operation.serial = stream.last_operation = ++operation_count_;
  operation.lane = stream.lane;
  operation.time_ns = spool::now_ns();
  for (const int64_t number : stream.awaited) operation.awaits.push_back(operation.after_number + 1 - number);
  if (stream.last_number > 0) operation.awaits.push_back(operation.after_number + 1 - stream.last_number);
  operation.awaited_operations = std::exchange(stream.awaited_operations, {operation.serial});
  if (is_marked) stream.marked_operation = operation.serial;
  spool_.add(std::move(operation));
  return stream.last_operation;
}

void StreamOrder::conclude_operation(CUcontext context, CUstream handle, spool::Id serial, bool succeeded) {
  std::unique_lock lock(mutex_);
  Stream& stream = find(lock, context, handle);
  stream.enqueued_operation = std::max(stream.enqueued_operation, serial);
  if (succeeded && stream.marked_operation == serial) {
    const auto mark = reinterpret_cast<CUdeviceptr>(stream.operation_mark);
    lock.unlock();
    succeeded = NV(cuStreamWriteValue32)(handle, mark, static_cast<uint32_t>(serial), CU_STREAM_WRITE_VALUE_DEFAULT) ==
                CUDA_SUCCESS;
    lock.lock();
  }
  if (!succeeded) end_operations(find(lock, context, handle), serial);
}

spool::Id StreamOrder::begin_host_call(spool::Operation call) {
  const std::scoped_lock lock(mutex_);
  ++open_host_calls_;
  call.serial = ++operation_count_;
  call.kind = spool::Operation::Kind::HostCall;
  call.time_ns = spool::now_ns();
  spool_.add(std::move(call));
  return operation_count_;
}

void StreamOrder::end_host_call(spool::Id serial) {
  if (serial == 0) return;
  const std::scoped_lock lock(mutex_);
  --open_host_calls_;
  spool_.add(spool::OperationEnded{serial, spool::now_ns()});
}

void StreamOrder::end_operations(Stream& stream, spool::Id last) {
  if (last <= stream.ended_operation) return;
  stream.ended_operation = last;
  spool_.add(spool::OperationEnded{last, spool::now_ns()});
}

bool StreamOrder::has_operations() {
  const std::scoped_lock lock(mutex_);
  return open_host_calls_ > 0 || std::ranges::any_of(streams_, [](const auto& entry) {
           return entry.second.last_operation > entry.second.ended_operation;
         });
}

void StreamOrder::read_operation_marks() {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, stream] : streams_) {
    if (stream.marked_operation <= stream.ended_operation) continue;
    const uint32_t behind =
        static_cast<uint32_t>(stream.marked_operation) - std::atomic_ref(*stream.operation_mark).load();
    end_operations(stream, stream.marked_operation - behind);
  }
}

void StreamOrder::give_operations_up() {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, stream] : streams_) end_operations(stream, stream.last_operation);
}

void StreamOrder::await_event(CUcontext context, CUstream handle, CUevent event) {
  std::unique_lock lock(mutex_);
  Stream& stream = find(lock, context, handle);
  const Stream* other = events_.find(reinterpret_cast<uintptr_t>(event));
  if (other == nullptr) return;
  for (const int64_t number : other->awaited) await_number(stream.awaited, number);
  if (other->lane != stream.lane) await_number(stream.awaited, other->last_number);
  for (const int64_t serial : other->awaited_operations) await_number(stream.awaited_operations, serial);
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
    reach_number(stream, stream.marked_number - behind);
  }
}

CUresult StreamOrder::ask_driver() {
  const std::scoped_lock asking(asking_);
  std::vector<std::pair<CUcontext, Stream>> busy;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, stream] : streams_) {
      if (stream.enqueued_number > stream.reached_number || stream.enqueued_operation > stream.ended_operation)
        busy.emplace_back(key.first, stream);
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
  end_operations(stream, stream.enqueued_operation);
  reach_number(stream, last);
}

void StreamOrder::reach_number(Stream& stream, int64_t last) {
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

void StreamOrder::forget_streams(const std::function<bool(const Key&)>& is_gone) {
  for (auto each = streams_.begin(); each != streams_.end();) {
    const bool goes = is_gone(each->first);
    if (goes) end_operations(each->second, each->second.last_operation);
    each = goes ? streams_.erase(each) : std::next(each);
  }
}

void StreamOrder::forget_stream(CUstream stream) {
  {
    const std::scoped_lock lock(mutex_);
    forget_streams([&](const Key& key) { return key.second == stream; });
  }
  await_asker();
}

void StreamOrder::forget_context(CUcontext context) {
  {
    const std::scoped_lock lock(mutex_);
    forget_streams([&](const Key& key) { return key.first == context; });
    spare_marks_.erase(context);
  }
  await_asker();
}

}  // namespace wg::cuda_recorder
// NOLINTEND(performance-no-int-to-ptr)
