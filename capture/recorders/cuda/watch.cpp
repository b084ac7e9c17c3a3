#include "capture/recorders/cuda/watch.h"

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

// Null for an error after which the context can still be used.
const char* kind_of_failure(CUresult error) {
  switch (error) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE: return "illegal_address";
    case CUDA_ERROR_ASSERT: return "assertion";
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED: return "kernel_failure";
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE: return "device_lost";
    default: return nullptr;
  }
}

template <typename Record>
bool has_times_before(const CUpti_Activity& record, uint64_t limit_ns) {
  const auto& timed = reinterpret_cast<const Record&>(record);
  return timed.start != 0 && timed.start <= timed.end && timed.end < limit_ns;
}

// CUPTI's own thread may be in the middle of completing it.
bool is_complete(const CUpti_Activity& record) {
  const uint64_t limit_ns = spool::now_ns() + 1'000'000'000;
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_INVALID: return false;
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return has_times_before<CUpti_ActivityKernel9>(record, limit_ns);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return has_times_before<CUpti_ActivityMemcpy5>(record, limit_ns);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return has_times_before<CUpti_ActivityMemcpyPtoP4>(record, limit_ns);
    case CUPTI_ACTIVITY_KIND_MEMSET: return has_times_before<CUpti_ActivityMemset4>(record, limit_ns);
    default: return true;
  }
}

}  // namespace

void Watch::take(const CUpti_Activity& record) {
  ++taken_count_;
  if (tracing_.wants(record)) activities_.take(record);
}

void Watch::take_buffer(std::span<uint8_t> records) {
  queue_.hand_on();
  buffers_.read_rest(records, [this](const CUpti_Activity& record) { take(record); });
}

void Watch::fetch_finished() {
  queue_.hand_on();
  if (tracing_.has_records()) NV(cuptiActivityFlushAll)(0);
  activities_.take_held_kernels();
}

void Watch::look() {
  constexpr int64_t kLeastIntervalNs = 50'000'000;
  const int64_t now_ns = spool::now_ns();
  fetch_finished();
  tracing_.has_records() ? streams_.read_operation_marks() : streams_.give_operations_up();
  if (!activities_.has_pending() && !streams_.has_operations()) {
    if (std::exchange(last_look_ns_, std::nullopt)) spool_.add(spool::Looked{.time_ns = now_ns, .is_in_order = true});
    return;
  }
  if (!last_look_ns_) last_look_ns_ = now_ns;
  if (now_ns - *last_look_ns_ < kLeastIntervalNs) return;
  last_look_ns_ = now_ns;
  buffers_.read_lent([this](const CUpti_Activity& record) {
    if (!is_complete(record)) return false;
    queue_.hand_on();
    take(record);
    return true;
  });
  activities_.take_held_kernels();
  const bool stands_still = std::exchange(count_at_last_look_, taken_count_) == taken_count_;
  if (stands_still) streams_.read_marks();
  spool_.add(spool::Looked{.time_ns = now_ns, .is_in_order = true});
  const std::scoped_lock lock(mutex_);
  if (stands_still && asking_ == Asking::Idle) asking_ = Asking::Wanted;
  if (stands_still) changed_.notify_all();
}

void Watch::keep_asking() {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [this] { return asking_ != Asking::Idle; });
    if (asking_ == Asking::Over) return;
    asking_ = Asking::Busy;
    lock.unlock();
    note_failure(streams_.ask_driver(), nullptr);
    lock.lock();
    if (asking_ == Asking::Busy) asking_ = Asking::Idle;
    changed_.notify_all();
  }
}

void Watch::fetch_all() {
  const int64_t now_ns = spool::now_ns();
  fetch_finished();
  activities_.expect_unfinished();
  NV(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  activities_.take_held_kernels();
  streams_.read_operation_marks();
  spool_.add(spool::Looked{.time_ns = now_ns, .is_last = true});
}

void Watch::finish() {
  fetch_finished();
  const bool has_pending = activities_.has_pending();
  {
    std::unique_lock lock(mutex_);
    if (has_pending && asking_ == Asking::Idle) asking_ = Asking::Wanted;
    changed_.notify_all();
    changed_.wait_for(lock, std::chrono::seconds(1), [this] { return asking_ == Asking::Idle; });
    asking_ = Asking::Over;
  }
  changed_.notify_all();
  fetch_all();
}

void Watch::take_error(CUresult error, const CUpti_CallbackData& call) { note_failure(error, call.functionName); }

void Watch::note_failure(CUresult error, const char* call) {
  const char* kind = kind_of_failure(error);
  if (kind == nullptr) return;
  // A second thread that learns of it must not end the process before the first has written it.
  const std::unique_lock lock(failing_, std::chrono::seconds(2));
  if (has_program_learnt_ || (has_device_failed_.exchange(true) && call == nullptr)) return;
  has_program_learnt_ = call != nullptr;
  const char* text = "an unknown error";
  NV(cuGetErrorString)(error, &text);
  if (!activities_.has_failed()) fetch_all();
  activities_.note_device_failure();
  spool_.add(spool::Failed{.kind = kind,
                           .error = text,
                           .call = call != nullptr ? call : "",
                           .origin = call != nullptr ? origins_.at_call() : 0});
  spool_.flush();
}

}  // namespace wg::cuda_recorder
