// The batches of all streams, and the launching of the parcels that are taken from them.
#pragma once

#include "capture/recorders/cuda/values/batch.h"
#include "capture/recorders/cuda/values/drain.h"

namespace wg::cuda_recorder {

// Parcels are taken under the recorder's lock, and launched once that has been released.
class Outbox {
 public:
  void add(const std::shared_ptr<Batch>& batch, Parcel parcel);
  // It returns once all earlier parcels of these batches have been launched too, by whichever thread.
  void send(Drain& drain, spool::Writer& spool);

 private:
  struct Entry {
    std::shared_ptr<Batch> batch;
    Parcel parcel;
    uint64_t turn = 0;
  };
  std::vector<Entry> entries_;
};

// Its user holds a lock.
class Streams {
 public:
  explicit Streams(BatchContext& context) : context_(context) {}

  // For work that is about to go to the stream. What has to be measured on other streams first goes into the outbox.
  std::shared_ptr<Batch> use(const std::shared_ptr<Device>& device, CUstream stream, std::shared_ptr<GraphPlan> plan,
                             Outbox& outbox);
  // Takes all that waits in the stream, in all that it is ordered with, or with no stream in all but those of captures.
  void flush(CUcontext context, std::optional<CUstream> stream, Outbox& outbox);
  void end_capture(const GraphPlan& plan);
  void remove(CUcontext context, std::optional<CUstream> stream);

 private:
  // A thread's own default stream is named alike in all threads.
  using Key = std::tuple<CUstream, CUcontext, pid_t>;
  static Key key_of(CUcontext context, CUstream stream);

  BatchContext& context_;
  std::map<Key, std::shared_ptr<Batch>> batches_;
  std::vector<std::shared_ptr<Batch>> active_;  // that may hold something
  uint64_t use_count_ = 0;
};

bool is_per_thread(CUstream stream);

}  // namespace wg::cuda_recorder
