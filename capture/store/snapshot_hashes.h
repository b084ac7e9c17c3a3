// Looks up the hashes of passes' own snapshots, fast enough to do so for millions of passes.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

struct SnapshotHash {
  int64_t slot = 0;
  Moment moment = Moment::After;
  Id value = 0;
  uint64_t hash = 0;
};

// For one thread. It has a connection of its own, and compiles its query once.
class SnapshotHashes {
 public:
  explicit SnapshotHashes(const Reader& reader);
  SnapshotHashes(const SnapshotHashes&) = delete;
  SnapshotHashes& operator=(const SnapshotHashes&) = delete;
  ~SnapshotHashes();

  // In order of slot, then moment. Slots that the code is known neither to read nor to write are left out.
  std::vector<SnapshotHash> of(Id pass);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wg::capture
