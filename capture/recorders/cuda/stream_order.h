// Which launches and operations must finish before another starts, by the streams and events that order them, and how
// far each stream has come.
#pragma once

#include <cupti.h>

#include <atomic>
#include <functional>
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

  // Of an event that another process records.
  void open_event(CUevent event);
  bool is_of_another_process(CUevent event);

  // Before its call. It gives the operation its serial, lane and time and what it awaits, and sends it. Returns the
  // serial, or 0 where its end could not be seen.
  spool::Id begin_operation(CUcontext context, CUstream stream, spool::Operation operation);
  // After that call. A stream writes the serial of a marked one to a second mark.
  void conclude_operation(CUcontext context, CUstream stream, spool::Id serial, bool succeeded);
  spool::Id begin_host_call(spool::Operation call);
  void end_host_call(spool::Id serial);
  // Whether any has not been seen to end. CUPTI's records of copies are not looked at for this.
  bool has_operations();
  // Tells the spool of the marked operations that have ended.
  void read_operation_marks();
  // Once CUPTI gives no more records.
  void give_operations_up();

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
    // The same for operations, by their serials. Those that it awaits include its own last one.
    spool::Id last_operation = 0;
    spool::Id enqueued_operation = 0;
    spool::Id ended_operation = 0;
    spool::Id marked_operation = 0;
    uint32_t* operation_mark = nullptr;
    std::vector<int64_t> awaited_operations;
    bool is_of_another_process = false;  // as an event's
  };
  using Key = std::pair<CUcontext, const void*>;

  // It lets go of the lock to ask the driver about a stream that is new.
  Stream& find(std::unique_lock<std::mutex>& lock, CUcontext context, CUstream stream);
  void await_turn(CUcontext context, Stream& stream);
  void reach(Stream& stream, int64_t last);
  void reach_number(Stream& stream, int64_t last);
  void end_operations(Stream& stream, spool::Id last);
  void forget_streams(const std::function<bool(const Key&)>& is_gone);
  uint32_t* take_mark(std::unique_lock<std::mutex>& lock, CUcontext context);
  void await_asker();

  spool::Writer& spool_;
  Catalog& catalog_;
  std::mutex mutex_;
  std::map<Key, Stream> streams_;
  frameworks::Cache<Stream, 4096> events_;  // their streams, as they were
  std::map<CUcontext, std::span<uint32_t>> spare_marks_;
  bool has_blocking_ = false;
  spool::Id operation_count_ = 0;
  int64_t open_host_calls_ = 0;
  std::atomic<bool> is_capturing_ = false;
  // Nobody waits long for this, since its holder calls the driver.
  std::timed_mutex asking_;
};

}  // namespace wg::cuda_recorder
