// Merges one process's records into the recording.
#pragma once

#include "capture/sources/program/recording.h"

namespace wg::capture {

class Merger {
 public:
  // `ordinal` counts the processes from 0.
  Merger(Recording& recording, const std::string& spool_path, int64_t ordinal)
      : recording_(recording), spool_(spool_path), ordinal_(ordinal) {}

  // Takes a bounded number of the records that are waiting. Returns whether there were any.
  bool advance();
  // Writes what was held back, and the passes that never finished. Returns whether the process's records are whole.
  bool finish();
  bool has_ended() const;

 private:
  struct KnownKernel {
    Id id = 0;
    std::string name;
    std::vector<spool::Parameter> parameters;
  };
  struct KnownLaunch {
    spool::Launch record;
    std::map<Id, Id> by_group;
  };
  struct KnownScope {
    spool::Id parent = 0;
    const std::string* name = nullptr;
  };
  struct OpenLabel {
    spool::Id scope = 0;
    Label label;
  };
  struct KnownLane {
    int64_t queue = 0;
    std::vector<OpenLabel> labels;  // by depth
  };

  void take(const spool::Device& device) { recording_.add_device(device); }
  void take(const spool::Lane& lane);
  void take(const spool::Buffer& buffer) {
    buffers_[buffer.id] = recording_.writer.add_buffer({0, buffer.name, buffer.size});
  }
  void take(const spool::Code& code) { code_[code.id] = code; }
  void take(const spool::Kernel& kernel);
  void take(const spool::Launch& launch) { launches_[launch.id] = {launch}; }
  void take(const spool::Scope& scope);
  void take(const spool::Pass& pass);
  void take(const spool::Submitted& submitted);
  void take(const spool::Event& event);
  void take(const spool::Values& values);
  void take(const spool::Counted& counted) { counted_[counted.number] = counted.counters; }
  void take(const spool::Loss& loss) { recording_.writer.add_loss({loss.kind, loss.count, loss.detail}); }
  void take(const spool::Notice& notice) { recording_.writer.add_notice(notice.text); }

  std::vector<Binding> bindings_of(const spool::Launch& launch) const;
  Id launch_of(const spool::Pass& pass);
  Id write(const spool::Pass& pass);
  void extend_labels(KnownLane& lane, const spool::Pass& pass);
  void close_labels(KnownLane& lane, size_t depth);
  // Correlations of different processes must not meet.
  int64_t correlation_of(int64_t own) const { return own == 0 ? 0 : ordinal_ << 40 | own; }

  Recording& recording_;
  SpoolReader spool_;
  int64_t ordinal_;
  std::unordered_map<spool::Id, KnownLane> lanes_;
  std::unordered_map<spool::Id, Id> buffers_{{0, 0}};
  std::unordered_map<spool::Id, spool::Code> code_;
  std::unordered_map<spool::Id, KnownKernel> kernels_;
  std::unordered_map<spool::Id, KnownLaunch> launches_;
  std::vector<KnownScope> scopes_{1};
  std::set<std::string> scope_names_;

  // Passes are written in the order of their numbers, so that a user can tell --passes from an earlier capture.
  int64_t next_number_ = 1;
  std::map<int64_t, spool::Pass> early_;
  std::map<int64_t, spool::Submitted> submitted_;  // by last number
  std::map<int64_t, PassValues> values_;           // by number, as is the next
  std::map<int64_t, std::vector<spool::Counted::Counter>> counted_;
};

}  // namespace wg::capture
