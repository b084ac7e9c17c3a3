// Joins the launches that a program makes with the activity records that CUPTI delivers later, in any order.
// It never calls CUDA.
#pragma once

#include <cupti_activity.h>
#include <cupti_activity_deprecated.h>

#include <atomic>
#include <set>

#include "capture/recorders/cuda/catalog.h"
#include "capture/recorders/cuda/conditional_bodies.h"
#include "capture/recorders/cuda/graphs.h"
#include "capture/recorders/cuda/values/reports.h"

namespace wg::cuda_recorder {

// A call that will run kernels.
struct ExpectedLaunch {
  spool::Id scope = 0;
  spool::Id origin = 0;
  int64_t kernel_count = 1;
  bool may_run_more = false;  // as a graph with conditional nodes does
  bool starts_with_condition = false;
  KernelCall call;  // with no signature for a graph
  bool is_in_chosen_range = false;
  bool is_examined = false;  // The chosen kernels get snapshots.
  // Why its kernels get no snapshots or counters if they are chosen, as a clause.
  const char* obstacle = "it was not launched by a call that the recorder follows";
};

// For any number of threads.
class Activities {
 public:
  Activities(const spool::Request& request, spool::Writer& spool, Catalog& catalog, Modules& modules)
      : reports(spool, catalog), request_(request), spool_(spool), catalog_(catalog), modules_(modules) {}

  Graphs graphs;
  Reports reports;

  // Gives out the numbers of that many passes, and returns the first.
  int64_t take_numbers(int64_t count);
  // Kernels that no launch could count, such as a conditional node's, have negative numbers, and stand in the capture
  // where their records arrive. This is the place there of a pass that is launched now.
  int64_t place_of(int64_t number) const { return number + uncounted_; }
  void expect(uint32_t correlation, int64_t first_number, ExpectedLaunch launch);
  // Any record of the call is dropped.
  void ignore(uint32_t correlation);
  // What the recorder does on its own stream is not the program's work.
  void hide_stream(uint32_t stream);

  // It follows its Values, if it is to get any.
  void add_pass(const spool::Pass& pass);
  void take(const CUpti_Activity& record);
  // After each flush. Once a graph with conditional nodes has run, kernels wait for this, to be taken in order of time.
  void take_held_kernels();
  // From here on, a record with no times is of a kernel that never finished: the device has failed, or the program
  // ends.
  void expect_unfinished() { expects_unfinished_ = true; }
  // So it is no fault of CUPTI's if launches get no records.
  void note_device_failure() { has_device_failed_ = true; }
  // CUPTI has shut itself down, with these words.
  void take_fatal_error(const std::string& reason);
  bool has_failed() const { return has_failed_; }
  // Whether any launch still lacks its records.
  bool has_pending();
  // Counts the launches whose records never came.
  void finish();

 private:
  struct Pending {
    ExpectedLaunch launch;
    int64_t next_number = 0;
    int64_t first_number = next_number;
  };

  Pending match_uncounted(uint32_t correlation);
  Pending match(uint32_t correlation);
  uint32_t correlation_of(const CUpti_ActivityKernel9& ran);
  void take_kernel(const CUpti_ActivityKernel9& ran);
  void report_untimed(const std::string& what);
  void report_uninspected(const Pending& pending, const Signature& signature, spool::Id launch);
  template <typename Record>
  void add_transfer(const Record& moved, const char* kind, const char* name, int64_t bytes);
  template <typename Record>
  void take_transfer(const CUpti_Activity& record, const char* kind, const char* name);

  const spool::Request& request_;
  spool::Writer& spool_;
  Catalog& catalog_;
  Modules& modules_;
  std::mutex mutex_;
  std::map<uint32_t, Pending> pending_;  // by correlation
  std::map<uint32_t, Pending> open_;     // those that have had their count of records, and may get more
  ConditionalBodies bodies_;
  std::vector<CUpti_ActivityKernel9> held_;
  std::set<uint32_t> ignored_;
  std::set<uint32_t> hidden_streams_;
  std::atomic<int64_t> pass_count_ = 0;
  std::atomic<int64_t> uncounted_ = 0;
  std::atomic<bool> expects_unfinished_ = false;
  std::atomic<bool> has_device_failed_ = false;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace wg::cuda_recorder
