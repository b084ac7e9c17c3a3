// Switches what costs time on and off as the gate asks: CUPTI's records, the callbacks of frequent calls, and PyTorch's
// operator callbacks.
#pragma once

#include <cupti.h>

#include <deque>
#include <mutex>

#include "capture/recorders/cuda/call_queue.h"
#include "capture/recorders/spool/gate.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Tracing {
 public:
  Tracing(const spool::Gate& gate, CallQueue& queue, Activities& activities)
      : gate_(gate), queue_(queue), activities_(activities) {}

  // Throws if CUPTI refuses.
  void start(CUpti_SubscriberHandle subscriber, std::vector<CUpti_CallbackId> frequent_calls);
  // Switches on all that is needed now.
  void follow_gate();
  // A graph's kernels need their origins whenever it is captured.
  void set_capturing(bool is_capturing);

  // Around each call whose work is to be recorded.
  void begin_recorded_call(uint32_t correlation);
  void end_recorded_call();
  // After any other call. CUPTI is switched off from here, once it has delivered the part's last records.
  void end_other_call();

  bool has_records() const { return has_records_; }
  // Whether the record is of a call in the part. It may be one for the program's own profiler.
  bool wants(const CUpti_Activity& record);

 private:
  // The first and the last call of one opening of the gate. CUPTI's numbers wrap around.
  struct Calls {
    int64_t opening = 0;
    uint32_t first = 0;
    uint32_t last = 0;
  };

  bool needs_records() const { return gate_.is_open() || gate_.is_about_to_open(); }
  bool needs_callbacks() const { return needs_records() || gate_.needs_launches() || is_capturing_; }
  void switch_callbacks(bool is_on);
  void switch_records(bool is_on);

  const spool::Gate& gate_;
  CallQueue& queue_;
  Activities& activities_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::vector<CUpti_CallbackId> frequent_calls_;
  std::atomic<bool> is_started_ = false;
  std::atomic<bool> is_capturing_ = false;

  // Nobody waits long for this, since its holder calls CUPTI.
  std::timed_mutex switching_;
  std::atomic<bool> has_callbacks_ = false;
  std::atomic<bool> has_records_ = false;
  std::atomic<int> calls_in_progress_ = 0;
  std::atomic<int64_t> last_needed_ns_ = 0;

  std::mutex mutex_;
  std::deque<Calls> recorded_;
};

}  // namespace wg::cuda_recorder
