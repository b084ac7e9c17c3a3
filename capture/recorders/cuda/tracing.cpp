#include "capture/recorders/cuda/tracing.h"

#include <algorithm>
#include <optional>

#include "capture/recorders/cuda/guest_profiler.h"
#include "capture/recorders/frameworks/torch_hooks.h"
#include "engine/counters/nvidia.h"

// After cupti.h.
#include <cupti_activity_deprecated.h>

namespace wg::cuda_recorder {
namespace {

using namespace std::chrono_literals;

// Later versions of these records only add fields at their ends.
std::optional<uint32_t> correlation_of(const CUpti_Activity& record) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return reinterpret_cast<const CUpti_ActivityKernel9&>(record).correlationId;
    case CUPTI_ACTIVITY_KIND_MEMCPY: return reinterpret_cast<const CUpti_ActivityMemcpy5&>(record).correlationId;
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record).correlationId;
    case CUPTI_ACTIVITY_KIND_MEMSET: return reinterpret_cast<const CUpti_ActivityMemset4&>(record).correlationId;
    default: return std::nullopt;
  }
}

bool is_before(uint32_t one, uint32_t other) { return static_cast<int32_t>(one - other) < 0; }

}  // namespace

void Tracing::start(CUpti_SubscriberHandle subscriber, std::vector<CUpti_CallbackId> frequent_calls) {
  subscriber_ = subscriber;
  frequent_calls_ = std::move(frequent_calls);
  is_started_ = true;
  follow_gate();
}

void Tracing::follow_gate() {
  if (!is_started_ || activities_.has_failed()) return;
  const std::unique_lock lock(switching_, 1s);
  frameworks::follow_operators(needs_records() || is_capturing_);
  last_needed_ns_ = spool::now_ns();
  if (needs_callbacks()) switch_callbacks(true);
  if (needs_records()) switch_records(true);
}

void Tracing::set_capturing(bool is_capturing) {
  is_capturing_ = is_capturing;
  if (gate_.is_partial()) follow_gate();
}

void Tracing::switch_callbacks(bool is_on) {
  if (has_callbacks_.exchange(is_on) == is_on) return;
  // An older CUPTI refuses the calls that it does not know, and its programs do not make them.
  for (const CUpti_CallbackId id : frequent_calls_)
    NV(cuptiEnableCallback)(is_on ? 1 : 0, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
}

void Tracing::switch_records(bool is_on) {
  if (has_records_.exchange(is_on) != is_on) switch_recorded_activities(is_on);
}

void Tracing::begin_recorded_call(uint32_t correlation) {
  constexpr size_t kMostOpenings = 16384;
  if (!gate_.is_partial()) return;
  ++calls_in_progress_;
  const int64_t opening = gate_.opening_count();
  const std::scoped_lock lock(mutex_);
  if (recorded_.empty() || recorded_.back().opening != opening)
    recorded_.push_back({opening, correlation, correlation});
  if (recorded_.size() > kMostOpenings) recorded_.pop_front();
  Calls& calls = recorded_.back();
  if (is_before(correlation, calls.first)) calls.first = correlation;
  if (is_before(calls.last, correlation)) calls.last = correlation;
}

void Tracing::end_recorded_call() {
  if (gate_.is_partial()) --calls_in_progress_;
}

void Tracing::end_other_call() {
  // A range may open again at once, and some records never come.
  constexpr int64_t kLeastWaitNs = 20'000'000;
  constexpr int64_t kMostWaitNs = 30'000'000'000;
  if (!has_callbacks_ || needs_records() || is_capturing_ || (!has_records_ && needs_callbacks())) return;
  const int64_t waited_ns = spool::now_ns() - last_needed_ns_;
  if (waited_ns < kLeastWaitNs || calls_in_progress_ > 0) return;
  queue_.hand_on();
  if (waited_ns < kMostWaitNs && activities_.has_pending()) return;
  const std::unique_lock lock(switching_, std::try_to_lock);
  if (!lock || activities_.has_failed()) return;
  if (!needs_records()) switch_records(false);
  if (!needs_callbacks()) switch_callbacks(false);
}

bool Tracing::wants(const CUpti_Activity& record) {
  const std::optional<uint32_t> correlation = correlation_of(record);
  // The kernels of a conditional node's body have none.
  if (!gate_.is_partial() || correlation.value_or(0) == 0) return true;
  const std::scoped_lock lock(mutex_);
  const auto calls = std::find_if(recorded_.rbegin(), recorded_.rend(),
                                  [&](const Calls& each) { return !is_before(*correlation, each.first); });
  return calls != recorded_.rend() && !is_before(calls->last, *correlation);
}

}  // namespace wg::cuda_recorder
