// The examiner's part in CUDA graphs. Its kernels are captured with the program's, and are switched on for each replay
// that is recorded by telling them where in the rings to write.
#include <algorithm>

#include "capture/recorders/cuda/values/examiner.h"
#include "capture/recorders/cuda/values/open_work.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

std::optional<uint64_t> capture_id_of(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  // The version of CUDA 11.3, which later drivers still have.
  using GetInfo = CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, size_t*);
  static const auto get_info = reinterpret_cast<GetInfo>(nvidia::find_function("cuStreamGetCaptureInfo_v2"));
  const bool is_active = get_info(stream, &status, &id, nullptr, nullptr, nullptr) == CUDA_SUCCESS &&
                         status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return is_active ? std::optional<uint64_t>(id) : std::nullopt;
}

template <typename Map>
void copy_entry(Map& to, const void* key, const Map& from, const void* original) {
  const auto found = from.find(original);
  if (found == from.end()) {
    to.erase(key);
  } else {
    to[key] = found->second;
  }
}

}  // namespace

std::shared_ptr<GraphPlan> Examiner::capture_of(CUstream stream) {
  const std::optional<uint64_t> id = capture_count_ > 0 ? capture_id_of(stream) : std::nullopt;
  if (!id) return nullptr;
  const std::scoped_lock lock(mutex_);
  const auto found = captures_.find(*id);
  return found != captures_.end() ? found->second : nullptr;
}

void Examiner::begin_capture(CUcontext context, CUstream stream) {
  const std::shared_ptr<Device> device = device_of(context);
  const std::optional<uint64_t> id = capture_id_of(stream);
  if (!device || !id) return;
  const auto plan = std::make_shared<GraphPlan>();
  plan->device = device;
  plan->stream = stream;
  const std::scoped_lock lock(mutex_);
  // An Origin is 0 but during a replay, so graphs that are this far apart can share one.
  plan->origin = device->graph_origin(plan_count_++ % Device::kMostGraphs);
  plan->first_region_id = context_.memory.next_region_id();
  plan->removal_count = allocations().removal_count();
  captures_[*id] = plan;
  capture_count_ = static_cast<int>(captures_.size());
  Outbox unused;
  streams_.use(device, stream, plan, unused);
}

void Examiner::prepare_end_of_capture(CUcontext context, CUstream stream) {
  // A capture that has been invalidated has no id, and takes no more launches.
  if (capture_of(stream)) flush(context, stream);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(captures_, stream, [](const auto& entry) { return entry.second->stream; });
  if (found == captures_.end()) return;
  begin_work({.plan = found->second});
  captures_.erase(found);
  capture_count_ = static_cast<int>(captures_.size());
}

void Examiner::end_capture(CUgraph graph) {
  const std::unique_ptr<OpenWork> work = end_work();
  if (!work) return;
  GraphPlan& plan = *work->plan;
  const std::scoped_lock lock(mutex_);
  streams_.end_capture(plan);
  plan.known.clear();
  std::ranges::for_each(plan.schedule->steps, revise_views);
  // The branches' steps came in the order in which they were measured.
  std::ranges::stable_sort(plan.schedule->steps, {},
                           [](const Step& step) { return std::pair(step.number, !step.kernel); });
  if (graph != nullptr) graph_plans_[graph] = work->plan;
}

void Examiner::set_executable(CUgraphExec executable, CUgraph graph) {
  const std::scoped_lock lock(mutex_);
  copy_entry(executable_plans_, executable, graph_plans_, graph);
}

void Examiner::set_graph(CUgraph graph, CUgraph original) {
  const std::scoped_lock lock(mutex_);
  copy_entry(graph_plans_, graph, graph_plans_, original);
}

void Examiner::forget_plans_of_graphs() {
  const std::scoped_lock lock(mutex_);
  graph_plans_.clear();
}

// A guessed extent may reach into memory that the graph's own kernels never touch, and that has been unmapped since.
bool Examiner::is_still_mapped(GraphPlan& plan) {
  const uint64_t removal_count = allocations().removal_count();
  if (plan.removal_count == removal_count) return true;
  const auto is_mapped = [&](const Slot& slot) {
    if (slot.extent_source != TypeSource::Guessed || slot.region.id >= plan.first_region_id) return true;
    const std::optional<Allocations::Place> place = allocations().find(slot.view.address);
    return place && static_cast<uint64_t>(place->size) >= slot.view.bytes();
  };
  for (const Step& step : plan.schedule->steps) {
    if (step.kernel && !std::ranges::all_of(step.slots, is_mapped)) return false;
  }
  plan.removal_count = removal_count;
  return true;
}

const char* Examiner::take_replay(CUcontext context, CUstream stream, CUgraphExec executable, int64_t first_number,
                                  int64_t first_place, int64_t kernel_count) {
  last_number_ = first_number + kernel_count - 1;
  Outbox outbox;
  std::unique_lock lock(mutex_);
  const auto found = executable_plans_.find(executable);
  if (found == executable_plans_.end() || found->second->is_spoilt || found->second->pass_count != kernel_count)
    return "it ran inside a CUDA graph that was built or changed in another way than by one capture of a stream";
  if (first_place > request_.last_pass || first_place + kernel_count <= request_.first_pass) return nullptr;
  const std::shared_ptr<GraphPlan> plan = found->second;
  if (is_finished_ || plan->device->context != context || !is_still_mapped(*plan) ||
      plan->schedule->serial_count > Destination::kRingSize / 2)
    return "it ran inside a CUDA graph that is too large, or whose memory or context has changed since its capture";

  const auto flight = std::make_shared<Flight>();
  flight->device = plan->device;
  flight->schedule = plan->schedule;
  flight->first_number = first_number;
  context_.is_past_budget = drain_.is_past_budget();
  const std::shared_ptr<Batch> batch = streams_.use(plan->device, stream, nullptr, outbox);
  batch->settle_all();
  flight->inputs.reserve(plan->inputs.size());
  for (const GraphPlan::Input& input : plan->inputs) flight->inputs.push_back(batch->measure(input));
  outbox.add(batch, batch->take_all());
  flight->keeps_bytes = !context_.is_past_budget;
  if (flight->keeps_bytes) context_.kept_bytes += plan->schedule->byte_count;
  if (plan->may_write_anywhere) context_.memory.forget_contents();
  context_.memory.note_graph_writes(plan->written);
  lock.unlock();

  outbox.send(drain_, spool_);
  std::pair<int64_t, int64_t> run;  // of places in a row
  const auto await_run = [&] {
    if (run.second > run.first) reports_.await(first_number + run.first, run.second - run.first);
  };
  for (const Step& step : plan->schedule->steps) {
    if (!step.kernel || !request_.chooses_number(first_place + step.number)) continue;
    if (step.number != run.second) {
      await_run();
      run.first = step.number;
    }
    run.second = step.number + 1;
  }
  await_run();
  drain_.add(flight);
  begin_work({.batch = batch, .replay = flight, .plan = plan});
  try {
    plan->device->set_graph_origin(plan->origin, flight->origin(), stream);
  } catch (const std::runtime_error&) {
    flight->has_failed = true;
  }
  return nullptr;
}

}  // namespace wg::cuda_recorder
