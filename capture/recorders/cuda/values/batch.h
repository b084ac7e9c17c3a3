// The steps of one stream whose tensors have yet to be measured.
//
// A tensor can be measured at any time until something writes over it. Waiting saves launches, since one takes many
// tensors, and lets an operator return the outputs that say what its kernels wrote.
#pragma once

#include <deque>

#include "capture/recorders/cuda/values/device.h"
#include "capture/recorders/cuda/values/views.h"

namespace wg::cuda_recorder {

// The measurements that were captured into a graph.
struct GraphPlan {
  // A tensor that the graph reads before it writes it. Measuring weights in each replay would double a decoder's time,
  // so these are measured outside the graph, when they have changed.
  struct Input {
    Region region;
    Tensor view;
    TypeSource type_source = TypeSource::Guessed;
  };

  std::shared_ptr<Device> device;
  CUstream stream = nullptr;  // on which the capture began
  std::atomic<bool> is_spoilt = false;
  uint64_t origin = 0;  // where its Origin lies
  std::shared_ptr<Schedule> schedule = std::make_shared<Schedule>();
  std::vector<Input> inputs;
  int64_t pass_count = 0;
  AddressRanges written;
  bool may_write_anywhere = false;

  KnownTensors known;
  uint64_t first_region_id = 0;  // Later ones were allocated during the capture.
  uint64_t removal_count = 0;    // of the allocations, when all its tensors were last found to be there
};

// What all streams share. Its user holds a lock, as does a batch's.
struct BatchContext {
  const spool::Request& request;
  Allocations& allocations;
  Memory memory;
  bool is_past_budget = false;
  uint64_t kept_bytes = 0;
  uint64_t shadow_bytes = 0;
};

// What is to be launched, once no lock is held.
struct Parcel {
  std::vector<std::shared_ptr<Schedule>> schedules;  // For a graph, only their probes count.
  std::vector<RescueJob> rescues;                    // of the last schedule
  std::vector<Copy> shadow_copies;
  uint64_t graph_origin = 0;
  Holding holding;
};

class Batch {
 public:
  Batch(BatchContext& context, std::shared_ptr<Device> own_device, CUstream own_stream)
      : device(std::move(own_device)), stream(own_stream), context_(context) {}

  // Before a step runs: takes all that has to be measured first.
  Parcel prepare(Step& step, bool may_write_in_part);
  // Once it has been submitted.
  void add(Step step) { waiting_.push_back(std::move(step)); }
  Parcel take_all();

  // Of a graph's input, which goes with the next parcel unless it is known.
  ProbePtr measure(const GraphPlan::Input& input);
  // Makes the measurements of the steps whose operators have ended, so that what they wrote is known.
  void settle_ended();
  void settle_all();
  KnownTensors& known() { return plan ? plan->known : context_.memory.known; }
  bool is_empty() const { return waiting_.empty() && settled_.empty() && probes_.empty() && held_.count == 0; }

  const std::shared_ptr<Device> device;
  const CUstream stream;
  std::shared_ptr<GraphPlan> plan;  // while the stream is being captured
  uint64_t last_used = 0;
  // Parcels are launched in the order in which they were taken.
  uint64_t taken_count = 0;
  std::atomic<uint64_t> sent_count = 0;

 private:
  bool is_rescuing() const { return context_.request.stops_on_fault && !context_.request.keeps_bytes; }
  bool wants(const Slot& slot) const;
  bool repeats_last(const Step& step) const;
  bool endangers_waiting(const Step& step) const;
  bool endangers_settled(const Step& step) const;
  void settle(Step step);
  bool share_with_earlier(const Step& step, Slot& slot);
  void forget(const Slot& slot);
  ProbePtr find_known(const Region& region, const Layout& layout);
  ProbePtr make_probe(const Tensor& view, const Layout& layout);
  ProbePtr measure_now(const Region& region, const Tensor& view, TypeSource type_source,
                       const char* why_no_bytes = nullptr);
  ProbePtr measure_before(const Slot& slot);
  void add_shadow_copies(Step& step, Parcel& parcel);
  void add_rescues(Schedule& schedule, Parcel& parcel);
  Holding hold_back(bool may_hold);
  Parcel take_settled(bool may_hold);

  BatchContext& context_;
  std::deque<Step> waiting_;  // for their operators to end
  std::vector<Step> settled_;
  std::vector<ProbePtr> probes_;
  Places held_;
  uint64_t probe_bytes_ = 0;
  uint64_t step_kept_bytes_ = 0;
};

}  // namespace wg::cuda_recorder
