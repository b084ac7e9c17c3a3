// Which launches must finish before another starts, by the streams and events that order them, and how far each
// stream has come.
#pragma once

#include <cupti.h>

#include <atomic>
#include <span>

#include "capture/recorders/cuda/catalog.h"
#include "capture/recorders/frameworks/cache.h"

namespace wg::cuda_recorder {

// For any number of threads.
class StreamOrder {
 public:
  StreamOrder(spool::Writer& spool, Catalog& catalog) : spool_(spool), catalog_(catalog) {}

  // Gives a launch that has its number and count its lane, and what it awaits.
  void place(CUcontext context, CUstream stream, spool::Launched& launched);
  // Its call has returned. Until then, an idle stream says nothing of it.
  void note_enqueued(CUcontext context, CUstream stream, int64_t last_number);
  void record_event(CUcontext context, CUstream stream, CUevent event);
  // Before the call. The stream first writes the number of its last launch to a word in the host's memory, its mark.
  void await_event(CUcontext context, CUstream stream, CUevent event);

  // After a wait that began when the last launch had the number `last`. Each tells the spool what has finished.
  void reach_context(CUcontext context, int64_t last);
  void reach_stream(CUcontext context, CUstream stream, int64_t last);
  void reach_event(CUevent event, int64_t last);

  // These two tell the spool what has finished behind a kernel that holds CUPTI's records up.
  void read_marks();
  // Returns an error that a context has met.
  CUresult ask_driver();

  // Before the calls that make it unsafe to ask about a stream.
  void set_capturing(bool is_capturing);
  void forget_stream(CUstream stream);
  void forget_context(CUcontext context);

 private:
  struct Stream {
    uint32_t device = 0;
    uint32_t id = 0;
    bool is_legacy = false;
    bool is_blocking = false;  // It takes turns with the legacy stream.
    spool::Id lane = 0;        // from its first launch on
    int64_t last_number = 0;
    int64_t enqueued_number = 0;
    int64_t reached_number = 0;
    int64_t marked_number = 0;
    uint32_t* mark = nullptr;
    CUstream handle = nullptr;
    std::vector<int64_t> awaited;  // numbers, since its last launch
  };
  using Key = std::pair<CUcontext, const void*>;

  // It lets go of the lock to ask the driver about a stream that is new.
  Stream& find(std::unique_lock<std::mutex>& lock, CUcontext context, CUstream stream);
  void await_turn(CUcontext context, Stream& stream);
  void reach(Stream& stream, int64_t last);
  uint32_t* take_mark(std::unique_lock<std::mutex>& lock, CUcontext context);
  void await_asker();

  spool::Writer& spool_;
  Catalog& catalog_;
  std::mutex mutex_;
  std::map<Key, Stream> streams_;
  frameworks::Cache<Stream, 4096> events_;  // their streams, as they were
  std::map<CUcontext, std::span<uint32_t>> spare_marks_;
  bool has_blocking_ = false;
  std::atomic<bool> is_capturing_ = false;
  // Nobody waits long for this, since its holder calls the driver.
  std::timed_mutex asking_;
};

}  // namespace wg::cuda_recorder
