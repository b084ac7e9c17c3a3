#include "capture/recorders/cuda/values/streams.h"

#include <unistd.h>

#include <algorithm>

#include "engine/counters/nvidia.h"

// NOLINTBEGIN(performance-no-int-to-ptr): cuda.h's constants are numbers cast to pointers.
namespace wg::cuda_recorder {
namespace {

bool is_legacy(CUstream stream) { return stream == nullptr || stream == CU_STREAM_LEGACY; }

class CurrentContext {
 public:
  explicit CurrentContext(CUcontext wanted) {
    NV(cuCtxGetCurrent)(&previous_);
    has_changed_ = previous_ != wanted && NV(cuCtxSetCurrent)(wanted) == CUDA_SUCCESS;
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    if (has_changed_) NV(cuCtxSetCurrent)(previous_);
  }

 private:
  CUcontext previous_ = nullptr;
  bool has_changed_ = false;
};

void launch(const Batch& batch, const Parcel& parcel, Drain& drain, spool::Writer& spool) {
  if (parcel.schedules.empty() && parcel.shadow_copies.empty()) return;
  const Device& device = *batch.device;
  const auto attempt = [&](const auto& work) {
    if (device.has_failed) return false;
    try {
      const CurrentContext current(device.context);
      work();
      return true;
    } catch (const std::runtime_error& error) {
      spool.add(spool::Loss{"unread", 1, error.what()});
      return false;
    }
  };
  for (const std::shared_ptr<Schedule>& schedule : parcel.schedules) {
    Target target{.stream = batch.stream, .graph_origin = parcel.graph_origin};
    const auto flight = std::make_shared<Flight>();
    if (parcel.graph_origin == 0) {
      flight->device = batch.device;
      flight->schedule = schedule;
      drain.add(flight);
      for (const ProbePtr& probe : schedule->probes) probe->is_sent = true;
      if (flight->first_serial == 0) continue;
      target.origin = flight->origin();
    }
    flight->has_failed = !attempt([&] {
      device.measure(schedule->probes, target, parcel.holding);
      if (schedule != parcel.schedules.back()) return;
      for (const RescueJob& job : parcel.rescues) device.rescue(job, target);
    });
  }
  if (!parcel.shadow_copies.empty())
    attempt([&] { device.copy_to_shadow(parcel.shadow_copies, {batch.stream, {.serial = 1}, parcel.graph_origin}); });
}

}  // namespace

bool is_per_thread(CUstream stream) { return stream == CU_STREAM_PER_THREAD; }

void Outbox::add(const std::shared_ptr<Batch>& batch, Parcel parcel) {
  const bool is_empty = parcel.schedules.empty() && parcel.shadow_copies.empty();
  if (!is_empty || batch->sent_count != batch->taken_count)
    entries_.push_back({batch, std::move(parcel), batch->taken_count++});
}

void Outbox::send(Drain& drain, spool::Writer& spool) {
  for (const Entry& entry : entries_) {
    // Another thread is launching into the same stream, where this one's work has to follow.
    while (entry.batch->sent_count != entry.turn) std::this_thread::yield();
    try {
      launch(*entry.batch, entry.parcel, drain, spool);
    } catch (const std::exception& error) {
      spool.add(spool::Loss{"recorder", 1, error.what()});
    }
    ++entry.batch->sent_count;
  }
  entries_.clear();
}

Streams::Key Streams::key_of(CUcontext context, CUstream stream) {
  if (is_legacy(stream)) return {CU_STREAM_LEGACY, context, 0};
  return is_per_thread(stream) ? Key{stream, context, gettid()} : Key{stream, nullptr, 0};
}

std::shared_ptr<Batch> Streams::use(const std::shared_ptr<Device>& device, CUstream stream,
                                    std::shared_ptr<GraphPlan> plan, Outbox& outbox) {
  // A stream that has fallen idle would hold its passes back from the capture.
  constexpr uint64_t kMostIdleSteps = 256;
  std::shared_ptr<Batch>& batch = batches_[key_of(device->context, stream)];
  if (!batch) batch = std::make_shared<Batch>(context_, device, is_legacy(stream) ? CU_STREAM_LEGACY : stream);
  batch->plan = std::move(plan);
  batch->last_used = ++use_count_;
  for (const std::shared_ptr<Batch>& other : active_) {
    if (other == batch || other->plan || batch->plan || is_per_thread(other->stream)) continue;
    // Work on the legacy stream waits for the other streams, and they for it.
    const bool is_ordered = other->device == device && (is_legacy(stream) || is_legacy(other->stream));
    if (is_ordered || context_.request.keeps_bytes || use_count_ - other->last_used > kMostIdleSteps)
      outbox.add(other, other->take_all());
  }
  std::erase_if(active_, [&](const std::shared_ptr<Batch>& other) {
    return other == batch || (other->is_empty() && use_count_ - other->last_used > kMostIdleSteps);
  });
  active_.push_back(batch);
  return batch;
}

void Streams::flush(CUcontext context, std::optional<CUstream> stream, Outbox& outbox) {
  const auto found = stream ? batches_.find(key_of(context, *stream)) : batches_.end();
  const std::shared_ptr<Batch> named = found != batches_.end() ? found->second : nullptr;
  if (named) outbox.add(named, named->take_all());
  if (named && named->plan) return;
  for (const std::shared_ptr<Batch>& other : active_) {
    const bool is_ordered = !stream || is_legacy(*stream) || is_legacy(other->stream);
    if (is_ordered && other != named && !other->plan && !is_per_thread(other->stream))
      outbox.add(other, other->take_all());
  }
}

void Streams::end_capture(const GraphPlan& plan) {
  for (const auto& entry : batches_) {
    Batch& batch = *entry.second;
    if (batch.plan.get() != &plan) continue;
    // Only a capture that has failed leaves anything here.
    batch.take_all();
    batch.plan.reset();
  }
}

void Streams::remove(CUcontext context, std::optional<CUstream> stream) {
  const auto is_meant = [&](const std::shared_ptr<Batch>& batch) {
    return stream ? batch->stream == *stream : batch->device->context == context;
  };
  std::erase_if(batches_, [&](const auto& entry) { return is_meant(entry.second); });
  std::erase_if(active_, is_meant);
}

}  // namespace wg::cuda_recorder
// NOLINTEND(performance-no-int-to-ptr)
