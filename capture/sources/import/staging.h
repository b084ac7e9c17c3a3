// A trace's events, told apart by kind and held in a temporary database, since they come in any order.
#pragma once

#include <map>

#include "capture/sources/import/trace_reader.h"
#include "capture/store/database.h"
#include "capture/store/records.h"

namespace wg::capture {

// The database's tables, in which times are nanoseconds and a lane or a kernel is a place in the lists below:
//   span (lane, start, duration, role, kind, name, correlation, external, bytes, inputs)
//   kernel_run (lane, start, duration, kernel, x, y, z, correlation, external, operator, figures, disturbed)
//   flow_end (lane, start, flow)
class Staging {
 public:
  // A frame is a label that never names a group. A flow's start has its number in the place of a correlation.
  enum Role : int64_t { kOperator, kFrame, kEvent, kFlowStart };

  struct Lane {
    std::string process;
    std::string thread;
    bool has_frames = false;
    bool is_device = false;
  };

  Staging();

  void add(const TraceEvent& event);
  // Pairs the beginnings and the ends.
  void finish();
  // Takes a span that holds no other as a pass.
  void add_leaf(int64_t lane, int64_t start_ns, int64_t duration_ns, const std::string& name,
                const std::string& parent);
  Queue queue_of(const Lane& lane) const;

  Database database;
  std::vector<Lane> lanes;
  std::vector<Kernel> kernels;
  std::map<std::string, TraceEvent> devices;  // By id.
  std::string device_in_use;
  int64_t origin_ns = INT64_MAX;
  std::map<std::pair<std::string, std::string>, int64_t> losses;  // Counts by kind and detail.

 private:
  using Thread = std::pair<std::string, std::string>;
  void require_room() const;
  int64_t lane_of(const std::string& process, const std::string& thread, bool has_frames = false);
  int64_t kernel_of(Kernel kernel);
  void add_names(const TraceEvent& event);
  void add_flow(const TraceEvent& event, int64_t start_ns);
  void add_span(const TraceEvent& event, int64_t start_ns, int64_t duration_ns);
  void add_kernel_run(const TraceEvent& event, int64_t lane, int64_t start_ns, int64_t duration_ns);

  std::map<std::tuple<std::string, std::string, bool>, int64_t> lane_places_;
  std::map<std::string, std::string> process_names_;
  std::map<Thread, std::string> thread_names_;
  std::unordered_map<std::string, int64_t> kernel_places_;
  size_t held_bytes_ = 0;
  bool has_correlations_ = false;
};

// The leading whole number, or else 0.
int64_t whole_number(std::string_view text);

}  // namespace wg::capture
