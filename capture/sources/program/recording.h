// The one run of a recorded program, into which all its processes are merged.
#pragma once

#include <map>

#include "capture/sources/program/debug_info.h"
#include "capture/sources/program/parts.h"
#include "capture/sources/program/snapshots.h"
#include "capture/sources/program/user_sources.h"

namespace wg::capture {

class Recording {
 public:
  // Times count from `origin_ns` on the host's clock.
  Recording(Writer& to, const ValueOptions& options, int64_t origin_ns, const PartOptions& part = {},
            const Parts::Tell& tell = {});

  Writer& writer;
  std::unique_ptr<SnapshotTaker> snapshots;
  Parts parts;
  DebugInfo debug_info;
  UserSources sources;
  bool has_true_times = false;  // Some pass is not disturbed.
  int64_t counted_passes = 0;

  // Each of these gives the same id for the same thing, whichever process asks.
  Id kernel(const spool::Kernel& kernel, const std::vector<const spool::Code*>& code);
  Id group(const std::string& name, const std::string& kind);
  // 0 for a new label once there are very many launches.
  Id label_group(const std::string& name);
  Id launch(Launch launch, const std::string& name, int64_t slot_count);

  Id add_device(Id process, const spool::Device& device);
  // These take times on the host's clock.
  Id add_pass(Pass pass, std::optional<Event> call = std::nullopt);
  void add_label(Label label);
  void add_event(Event event);

  int64_t pass_count() const { return pass_count_; }
  const std::vector<spool::Device>& devices() const { return devices_; }
  int64_t origin_ns() const { return origin_ns_; }
  int64_t latest_ns() const { return origin_ns_ + end_ns_; }
  // Brings the run's length up to date, and commits.
  void commit();
  // Empties the capture, which others go on seeing as it was until the next commit. No merger may be left.
  void restart();

 private:
  const ValueOptions& options_;
  int64_t origin_ns_;
  Id run_;
  std::optional<int64_t> start_ns_;  // of the first pass, and the end of the last
  int64_t end_ns_ = 0;
  int64_t pass_count_ = 0;
  std::vector<spool::Device> devices_;
  std::unordered_map<uint64_t, Id> kernels_;  // by hash, as are the launches
  std::unordered_map<uint64_t, Id> launches_;
  std::map<std::pair<std::string, std::string>, Id> groups_;
};

}  // namespace wg::capture
