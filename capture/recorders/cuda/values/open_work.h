// What the examiner has taken on in the call of the driver that a thread is in.
#pragma once

#include <utility>

#include "capture/recorders/cuda/values/streams.h"

namespace wg::cuda_recorder {

struct OpenWork {
  std::shared_ptr<Batch> batch;
  Step step;
  std::shared_ptr<Flight> replay;   // in the place of a step
  std::shared_ptr<GraphPlan> plan;  // that is replayed, or whose capture is ending
};

// A plain pointer, since programs call CUDA after their thread_locals have been destroyed.
inline thread_local OpenWork* open_work = nullptr;

inline void begin_work(OpenWork work) { delete std::exchange(open_work, new OpenWork(std::move(work))); }
inline std::unique_ptr<OpenWork> end_work() { return std::unique_ptr<OpenWork>(std::exchange(open_work, nullptr)); }

}  // namespace wg::cuda_recorder
