// Turns what an execution left behind into records of passes, copies and values.
#pragma once

#include "capture/recorders/vulkan/clock.h"
#include "capture/recorders/vulkan/queue.h"

namespace wg::layer {

class Results {
 public:
  Results(const Driver& driver, Launches& launches) : driver_(driver), launches_(launches), clock_(driver) {}

  void report_finished(Queue& queue, Execution& execution);
  // As far as its timestamps show that it has come, without values. Says whether that was to its end.
  bool report_progress(Queue& queue, Execution& execution);

 private:
  struct Span {
    int64_t start_ns;
    int64_t duration_ns;
  };

  void report(Queue& queue, Execution& execution, const Staging* results, bool is_finished);
  void report_transfer(const Queue& queue, const Execution& execution, std::optional<Span> span);
  void report_pass(const Queue& queue, const Execution& execution, const Staging* results, std::optional<Span> span);

  const Driver& driver_;
  Launches& launches_;
  Clock clock_;
  std::vector<uint64_t> ticks_;
};

}  // namespace wg::layer
