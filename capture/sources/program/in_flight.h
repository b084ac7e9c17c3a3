// Follows a process's launches from when they are made until their passes come, and works out which the device is in.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

#include "capture/recorders/frameworks/cache.h"
#include "capture/recorders/spool/records.h"
#include "capture/store/halts.h"

namespace wg::capture {

class InFlight {
 public:
  using State = UnfinishedLaunch::State;
  // A pass that has not come. It is valid until the next record is taken.
  struct Missing {
    spool::Pass pass;                           // Without times, unless it has finished and they are known.
    const spool::KernelStart* start = nullptr;  // Null where the pass has a launch.
    bool has_finished = false;
    State state = State::Queued;
    bool is_in_graph = false;
    int64_t launched_ns = 0;
    int64_t since_ns = 0;
    int64_t behind = 0;
    std::string_view operation;  // The name of work that is no kernel, and so gets no pass.
    bool is_transfer = false;

    bool is_operation() const { return !operation.empty(); }
  };

  void take(const spool::GraphOutline& graph);
  void take(const spool::Launched& launched);
  void take(const spool::Submitted& submitted);
  void take(const spool::Pass& pass);
  void take(const spool::Ran& ran);
  void take(const spool::Reached& reached);
  void take(const spool::Withdrawn& withdrawn);
  void take(const spool::Operation& operation);
  void take(const spool::OperationEnded& ended) { end_operation(ended.serial, ended.time_ns); }
  // Of a copy or a fill.
  void take(const spool::Event& transfer);
  void take(const spool::Looked& looked);

  int64_t seen_ns() const { return looked_.time_ns; }
  // It changes whenever missing() may.
  int64_t version() const { return version_; }
  // The longest that any lane had been in one launch or operation, when the recorder last looked.
  int64_t longest_stay_ns() const;
  // The least number and the earliest launch of all the work that has not finished. Both are INT64_MAX without any.
  spool::Mark oldest_unfinished() const;
  // In order of number.
  std::vector<Missing> missing() const;

 private:
  // A launch, a graph's replay or a submit.
  struct Batch {
    spool::Launched launched;
    std::shared_ptr<const spool::GraphOutline> graph;
    spool::Submitted submitted;
    // Where it has several passes: which of them are accounted for, by number, and which of its nodes have finished.
    std::vector<bool> has_come;
    std::vector<bool> has_node_finished;
    int64_t finished_count = 0;
    int64_t come_count = 0;
    bool follows_condition = false;

    int64_t last_number() const { return launched.number + launched.count - 1; }
  };
  struct Lane {
    int64_t finished_through = 0;  // A number. Work on one lane runs in order.
    int64_t last_end_ns = 0;
    bool ends_with_condition = false;
    std::deque<spool::Id> operations;  // Those that have not ended, in order.
  };

  // A recorder looks more often than this. What stays that long was still there when its process ended.
  static constexpr int64_t kSettledNs = 200'000'000;

  void add(Batch batch);
  void erase(int64_t first_number);
  Batch* batch_of(int64_t number);
  void note_finished(Batch& batch, int64_t number, int64_t node, int64_t end_ns);
  bool has_finished(const Batch& batch) const;
  // `distances` lie back from `number`.
  bool is_any_unfinished(int64_t number, const std::vector<int64_t>& distances) const;
  bool waits_for_another(const Batch& batch) const;
  int64_t latest_end_ns(int64_t number, const std::vector<int64_t>& distances,
                        const std::vector<spool::Id>& operations) const;
  int64_t since_ns(const Batch& batch) const;
  bool sees_only_earliest(const Batch& batch) const;
  State state_of_first(const Batch& batch, bool is_earliest) const;
  void list_in_order(const Batch& batch, State first, std::vector<Missing>& all) const;
  void list_of_graph(const Batch& batch, State first, std::vector<Missing>& all) const;
  Missing describe(const Batch& batch, int64_t number) const;

  // These are in in_flight_operations.cpp.
  void end_operation(spool::Id serial, int64_t end_ns);
  bool is_any_copy_before(const Batch& batch) const;
  std::optional<State> state_behind_operations(const Batch& batch, bool is_earliest) const;
  std::vector<Missing> running_operations() const;
  void list_graph_operations(const Batch& batch, const std::vector<size_t>& places, std::vector<Missing>& all) const;

  std::map<int64_t, Batch> batches_;   // By first number.
  std::map<int64_t, spool::Ran> ran_;  // By number, until their passes come.
  std::unordered_map<spool::Id, std::shared_ptr<const spool::GraphOutline>> graphs_;
  std::unordered_map<spool::Id, Lane> lanes_;
  mutable frameworks::Cache<int64_t, 4096> ends_ns_;  // Of the recent batches, by last number.
  std::map<spool::Id, spool::Operation> operations_;  // Those that have not ended, by serial.
  std::unordered_map<int64_t, spool::Id> transfers_;  // The serials of those that are copies or fills, by correlation.
  std::unordered_map<int64_t, int64_t> replays_;      // The first numbers of graphs' batches, likewise.
  mutable frameworks::Cache<int64_t, 4096> operation_ends_ns_;
  int64_t last_operation_end_ns_ = 0;
  spool::Looked looked_;
  int64_t settled_through_ = 0;  // A number. Of those up to it, no more will finish.
  int64_t version_ = 0;
};

}  // namespace wg::capture
