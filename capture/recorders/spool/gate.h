// Decides which part of a long job a recorder takes, as `record`'s --iterations, --delay, --duration, --range,
// --profiler-api and --on-signal ask. For --last it only counts the iterations.
//
// A recorder tells the gate of each range and each launch, in the order in which the program submits them. Only a
// launch that is admitted becomes a pass and takes a number. Host calls, copies and losses are sent only while the gate
// is open.
#pragma once

#include <atomic>
#include <functional>

#include "capture/recorders/spool/iteration_counter.h"
#include "capture/recorders/spool/writer.h"

namespace wg::spool {

// For any number of threads. Where the whole program is recorded, it is always open, and no call takes a lock unless it
// counts.
class Gate {
 public:
  // `on_change` follows each change of the three states below, on the thread that caused it and under no lock.
  Gate(const Request& request, Writer& spool, std::function<void()> on_change = {});

  bool is_partial() const { return part_.kind != PartRequest::Kind::Whole; }
  // Unless this is true, a recorder need never call admit().
  bool watches_launches() const { return is_partial() || part_.counts_iterations(); }
  bool is_open() const { return is_open_.load(std::memory_order_relaxed); }
  // While it is closed and this is false, a recorder need not call admit().
  bool needs_launches() const { return needs_launches_.load(std::memory_order_relaxed); }
  // In the iteration before the part, so that a recorder can get ready.
  bool is_about_to_open() const { return is_about_to_open_.load(std::memory_order_relaxed); }
  // It is closed for good, as far as is known.
  bool is_over() const { return is_over_.load(std::memory_order_relaxed); }
  // How often it has opened.
  int64_t opening_count() const { return opening_count_.load(std::memory_order_relaxed); }

  // Whether to record a launch, whose passes would be numbered from `first_number`.
  bool admit(const LaunchKey& launch, int64_t first_number, int64_t pass_count = 1);
  // Labels, NVTX ranges and record_function ranges, of all threads. The second gets the name that the first did.
  void open_range(std::string_view name);
  void close_range(std::string_view name);
  // After the launch of a graph that holds an optimiser's step.
  void end_step();
  // cudaProfilerStart and cudaProfilerStop.
  void set_profiling(bool is_on);
  // For a process that records blocks of itself.
  void set_in_block(bool is_in_block);
  // Looks at the clock and for a signal, as all of the above do. Returns the time at which to do so again.
  int64_t poll();
  // As the program ends, before the last flush. Calls may still follow.
  void settle();

 private:
  template <typename Change>
  bool change(const Change& make);
  bool update(int64_t now);
  void take_signal(int64_t now);
  void tell_iteration_starts();
  void release(int64_t now);
  bool is_wanted(int64_t now) const;
  void begin_part(const Mark& mark, int64_t iteration);
  void end_part(int64_t end_ns, int64_t last_iteration);
  bool is_chosen(std::string_view range) const;

  const PartRequest part_;
  Writer& spool_;
  const std::function<void()> on_change_;
  std::atomic<bool> is_open_;
  std::atomic<bool> needs_launches_ = false;
  std::atomic<bool> is_about_to_open_ = false;
  std::atomic<bool> is_over_ = false;
  std::atomic<int64_t> opening_count_ = 0;

  std::mutex mutex_;
  int64_t next_number_ = 1;
  std::optional<Part> current_;
  int64_t chosen_ranges_ = 0;  // that are open
  bool is_profiling_ = false;

  IterationCounter counter_;
  int64_t first_iteration_ = INT64_MAX;
  int64_t last_iteration_ = 0;
  std::optional<Mark> held_since_;
  int64_t told_iteration_ = 0;
  int64_t told_learning_count_ = 0;

  int64_t signal_count_ = 0;
  int64_t next_look_ns_ = 0;
  std::optional<int64_t> early_signal_ns_;  // of one that came while the counter was learning
};

}  // namespace wg::spool
