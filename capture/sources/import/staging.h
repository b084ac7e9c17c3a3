// A trace's events, told apart by kind and sorted by time, since they come in any order.
#pragma once

#include "capture/sources/import/call_tree.h"
#include "capture/sources/import/lanes.h"
#include "capture/sources/import/record_sorter.h"
#include "capture/store/database.h"

namespace wg::capture {

// A flow's number is from here on, unless the flow is numbered by the correlation of a call.
inline constexpr int64_t kFirstFlow = int64_t{1} << 60;

// The `kind` of a flow from a forward operator to its backward one.
inline constexpr std::string_view kGradientFlow = "gradient";

// A span or a point of a flow. Times are nanoseconds.
struct StagedSpan {
  int64_t lane = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  Role role = Role::Plain;
  std::string kind;  // Of an event.
  std::string name;
  int64_t correlation = 0;
  int64_t external_id = 0;
  int64_t bytes = 0;
  int64_t flow = 0;      // That of the point, or the one that starts at the span.
  int64_t sequence = 0;  // Shared by a forward operator and its backward one, for which it is negative.
  CallTree::Node stack = 0;
  std::string inputs;  // Packed names and values.
};

struct StagedKernel {
  int64_t lane = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t kernel = 0;  // A place in Staging::kernels.
  Extent grid = kNoExtent;
  int64_t correlation = 0;
  int64_t external_id = 0;
  int64_t stream = 0;
  bool disturbed = false;
  // As far as its own event states them.
  CallTree::Node scope = 0;
  CallTree::Node stack = 0;
  std::string group;
  std::string figures;  // Packed names and values.
};

class Staging {
 public:
  Staging();

  void add(const TraceEvent& event);
  // Pairs the beginnings and the ends, and sets aside the times that cannot be true.
  void finish();

  // In order of start, and a longer span before those inside it.
  void for_each_span(const std::function<void(StagedSpan&)>& visit);
  void for_each_kernel(const std::function<void(const StagedKernel&)>& visit);
  // Takes a span that holds no other as a pass.
  void add_leaf(const StagedSpan& span, std::string_view api, CallTree::Node scope, CallTree::Node stack);

  // False only where no kernel names this correlation or external id, as for most calls and operators.
  bool may_be_named(int64_t id) const { return !has_kernel_events_ || named_ids_[id % named_ids_.size()]; }

  // The flow ends at the span that starts then on that lane.
  void bind_flow(int64_t lane, int64_t start_ns, int64_t flow);
  std::vector<int64_t> flows_into(const StagedKernel& kernel);

  Database database;
  Lanes lanes;
  CallTree tree;
  std::vector<Kernel> kernels;
  int64_t origin_ns = INT64_MAX;
  bool has_correlated_calls = false;
  std::map<std::pair<std::string, std::string>, int64_t> losses;  // Counts by kind and detail.

 private:
  void require_room() const;
  void insert(const StagedSpan& span);
  void insert(const StagedKernel& run);
  void add_edge(const TraceEvent& event, int64_t time_ns);
  void pair_edges();
  void add_flow_point(const TraceEvent& event, int64_t time_ns);
  void add_span(const TraceEvent& event, int64_t start_ns, int64_t duration_ns);
  void add_kernel_run(const TraceEvent& event, std::string_view api, StagedKernel run);
  CallTree::Node stated_scope(const TraceEvent& event);
  void note_named(int64_t id) { named_ids_[id % named_ids_.size()] = true; }
  int64_t kernel_number(Kernel kernel);
  void drop_spans_without_times();
  void void_impossible_durations();

  // A correlation and a lane. torch.profiler follows each call and kernel with a flow that says the same again.
  using Link = std::pair<int64_t, int64_t>;
  Link& recent_link(const Link& link);
  using Interval = std::pair<int64_t, int64_t>;

  RecordSorter spans_;
  RecordSorter kernel_runs_;
  RecordSorter edges_;
  std::vector<int64_t> voided_kernels_;  // Their places in order of start, ascending.
  bool drops_zero_times_ = false;
  std::vector<Link> recent_links_ = std::vector<Link>(4096);
  std::vector<bool> named_ids_ = std::vector<bool>(size_t{1} << 22);  // By their low bits.
  std::unordered_map<std::string, int64_t> kernel_numbers_;
  std::unordered_map<int64_t, Interval> last_kernels_;  // By lane.
  std::optional<Statement> flows_query_;
  size_t held_bytes_ = 0;
  int64_t latest_start_ns_ = INT64_MIN;
  int64_t spans_at_zero_ = 0;
  bool has_kernel_events_ = false;
  bool kernels_may_overlap_ = false;
  bool has_flow_ends_ = false;
};

}  // namespace wg::capture
