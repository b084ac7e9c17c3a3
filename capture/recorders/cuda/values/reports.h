// Tells the spool of steps whose measurements have come back. A pass's Values have to precede its Pass, which CUPTI's
// record may bring earlier or later, so the two meet here.
#pragma once

#include <functional>
#include <unordered_map>

#include "capture/recorders/cuda/values/steps.h"

namespace wg::cuda_recorder {

spool::Summary summary_of(const Totals& totals, const Probe& probe);

// For any number of threads.
class Reports {
 public:
  Reports(spool::Writer& spool, Catalog& catalog) : spool_(spool), catalog_(catalog) {}

  // These passes will get Values. They are told before they are launched.
  void await(int64_t first_number, int64_t count);
  bool awaits(int64_t number);
  // Of one that is awaited. It is given the launch of its Values.
  void take_pass(spool::Pass pass);

  // Whether any waits for its Values.
  bool holds_passes();

  using Readings = std::function<const Reading&(const Probe& probe)>;
  spool::Values values_of(const Step& step, int64_t number, const Readings& readings);
  void add(spool::Values values);

 private:
  spool::Id launch_of(const Step& step);

  spool::Writer& spool_;
  Catalog& catalog_;
  std::mutex mutex_;
  std::map<int64_t, int64_t> awaited_;  // ends by first number
  std::unordered_map<int64_t, spool::Pass> passes_;
  std::map<int64_t, spool::Id> launches_;
};

}  // namespace wg::cuda_recorder
