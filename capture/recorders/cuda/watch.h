// Finds out how far the device has come, and notices when it has failed.
//
// A flush completes CUPTI's records in the order of their launches, up to the first kernel that has not finished, and
// withholds that one's buffer. A forced flush completes the rest too, but the unfinished ones then never get times.
#pragma once

#include <condition_variable>

#include "capture/recorders/cuda/record_buffers.h"
#include "capture/recorders/cuda/stream_order.h"
#include "capture/recorders/cuda/tracing.h"
#include "capture/recorders/frameworks/origins.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Watch {
 public:
  Watch(spool::Writer& spool, Activities& activities, CallQueue& queue, Tracing& tracing, RecordBuffers& buffers,
        StreamOrder& streams, frameworks::Origins& origins)
      : spool_(spool),
        activities_(activities),
        queue_(queue),
        tracing_(tracing),
        buffers_(buffers),
        streams_(streams),
        origins_(origins) {}

  // From CUPTI.
  void take_buffer(std::span<uint8_t> records);
  void fetch_finished();
  // Now and then, from one thread.
  void look();
  // Asks the driver whenever look() finds that the device stands still, until the program ends. It needs a thread of
  // its own, since the driver may not answer while another thread waits inside it.
  void keep_asking();
  // As the program ends.
  void finish();
  // After a call of the program's that did not succeed. Its next act may be to abort.
  void take_error(CUresult error, const CUpti_CallbackData& call);

 private:
  enum class Asking { Idle, Wanted, Busy, Over };

  void take(const CUpti_Activity& record);
  void fetch_all();
  void note_failure(CUresult error, const char* call);

  spool::Writer& spool_;
  Activities& activities_;
  CallQueue& queue_;
  Tracing& tracing_;
  RecordBuffers& buffers_;
  StreamOrder& streams_;
  frameworks::Origins& origins_;

  std::atomic<int64_t> taken_count_ = 0;
  int64_t count_at_last_look_ = 0;
  std::optional<int64_t> last_look_ns_;  // while any launch or operation has not been seen to end

  std::mutex mutex_;
  std::condition_variable changed_;
  Asking asking_ = Asking::Idle;

  std::timed_mutex failing_;
  std::atomic<bool> has_device_failed_ = false;
  std::atomic<bool> has_program_learnt_ = false;
};

}  // namespace wg::cuda_recorder
