// Keeps what --last needs to write a process's capture anew, without what has grown too old.
//
// The capture is written all the time, so that it outlasts a kill. Behind its merger, this goes through the spool
// again, gives back the space of what has expired, and keeps only what later records may refer to.
#pragma once

#include <functional>
#include <unordered_set>

#include "capture/sources/program/live_memory.h"
#include "capture/sources/program/part_filter.h"

namespace wg::capture {

class LastSeconds {
 public:
  LastSeconds(const std::string& spool_path, bool may_hold, int64_t last_ns) : filter_(spool_path, may_hold, last_ns) {}

  // Goes through a bounded number of the records that the merger's filter is past. Returns whether there were any.
  bool advance(const PartFilter& ahead) { return advance(ahead.position_ahead(), ahead.spool().position()); }
  // Once the process's records have ended at that position.
  void finish(int64_t position);

  const PartFilter& filter() const { return filter_; }
  // In the spool.
  int64_t expired_bytes() const { return filter_.spool().position(); }
  // What writing the capture anew would have to read.
  int64_t kept_bytes() const { return filter_.position_ahead() - expired_bytes() + descriptions_.size(); }

  // For a new merger, of what had expired when this was made. Its owner must outlive it.
  class Earlier {
   public:
    using Take = std::function<void(const spool::Record&)>;

    explicit Earlier(LastSeconds& owner)
        : owner_(owner),
          launches_{owner.launches_, owner.launches_.size()},
          scopes_{owner.scopes_, owner.scopes_.size()} {}

    // At once, before any record of the spool.
    void replay(const Take& take);
    // Before each record: the launches and labels that it needs, and that have not been given yet.
    void describe_for(const spool::Record& record, const Take& take);

   private:
    struct Parked {
      ParkedRecords& records;
      int64_t size = 0;
      std::unordered_set<spool::Id> given;

      std::optional<spool::Record> give(spool::Id id);
    };

    void describe_launch(spool::Id id, const Take& take);
    void describe_scope(spool::Id id, const Take& take);

    LastSeconds& owner_;
    Parked launches_;
    Parked scopes_;
  };

 private:
  bool advance(int64_t ahead_up_to, int64_t up_to);
  void keep(const spool::Record& record);

  PartFilter filter_;
  RecordFile descriptions_;
  ParkedRecords launches_;
  ParkedRecords scopes_;
  LiveMemory memory_;
  std::map<std::pair<std::string, std::string>, int64_t> losses_;  // By kind and detail.
  std::map<spool::Id, spool::GraphOutline> graphs_;
  std::optional<spool::IterationStart> iteration_;
};

}  // namespace wg::capture
