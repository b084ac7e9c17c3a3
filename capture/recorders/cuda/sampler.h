// Takes CUPTI's stall samples: which instruction a warp was at, and what it waited for.
#pragma once

#include <cuda.h>

#include "capture/recorders/cuda/catalog.h"

namespace wg::cuda_recorder {

// For any number of threads. What fails is told to the spool, and the program runs on.
class Sampler {
 public:
  Sampler(spool::Writer& spool, Catalog& catalog);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  // Samples name a module by a checksum of this.
  void add_cubin(const std::shared_ptr<Code>& cubin);

  // Before each launch that is to be sampled, outside any graph's capture. Sampling then goes on until pause().
  void start(CUcontext context);
  void pause();
  // Hands what has been sampled so far to the spool.
  void fetch();
  void end_context(CUcontext context);
  void finish();

 private:
  class Context;
  struct Batch;

  template <typename Work>
  void attempt(std::unique_ptr<Context>& context, const Work& work);
  void write(const Batch& batch);

  spool::Writer& spool_;
  Catalog& catalog_;
  std::mutex cubins_mutex_;
  std::map<uint64_t, std::shared_ptr<Code>> cubins_;  // by checksum
  // CUPTI's sampling calls are not safe on several threads at once. No callback that they raise takes this.
  std::mutex sampling_;
  std::map<CUcontext, std::unique_ptr<Context>> contexts_;  // null for one that cannot be sampled
};

}  // namespace wg::cuda_recorder
