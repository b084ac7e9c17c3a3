// Stands between a process's spool and its merger, and passes on only what belongs in a partial recording.
//
// It reads the spool twice. The leading reader learns what is to be left out: all but the last seconds, or what a
// recorder took before it knew the program's iterations. The trailing reader follows as far as that is certain, so what
// is still in doubt waits in the spool. The passes that are left are numbered without gaps.
#pragma once

#include <deque>

#include "capture/sources/program/parked_launches.h"
#include "capture/sources/program/spool_reader.h"

namespace wg::capture {

class PartFilter {
 public:
  // With `last_ns`, only that much of the process's end is kept. Unless `may_hold`, no recorder sends a Hold.
  PartFilter(const std::string& spool_path, std::optional<int64_t> last_ns, bool may_hold);

  // Goes through a bounded number of records. Returns whether there were any.
  bool read_ahead();
  // Nothing until more is certain. It may also stop after leaving many out; then is_busy() is true.
  std::optional<spool::Record> next();
  bool is_busy() const { return is_busy_; }
  // No more is read ahead, and all that has been is certain. Returns whether any may be waiting.
  bool end() {
    has_ended_ = true;
    expire_by_decided();
    return leading_.has_value();
  }

  SpoolReader& spool() { return trailing_; }
  // Whether passes were left out for their age.
  bool has_expired_any() const { return first_unexpired_ > 1; }
  bool is_holding() const { return hold_.has_value(); }

 private:
  enum class Verdict { Keep, Drop, Wait };
  struct Gap {
    spool::Surplus surplus;
    // Of the host's calls in it, whose work on the device may lie later.
    int64_t least_correlation = INT64_MAX;
    int64_t greatest_correlation = 0;
  };

  void learn(const spool::Record& record);
  void expire_by_decided();
  bool is_surplus(int64_t number) const;
  void expire(const spool::Pass& pass);
  Verdict judge_number(int64_t number) const;
  Verdict judge_time(int64_t start_ns, int64_t end_ns, int64_t correlation, bool is_on_host);
  int64_t renumbered(int64_t number) const;
  template <typename Record>
  Verdict filter(Record& record);
  Verdict filter(spool::Submitted& batch);
  Verdict filter(spool::Event& event);
  Verdict filter(spool::MemoryEvents& batch);
  Verdict filter(spool::Part& part);
  Verdict filter(spool::Launch& launch);
  void bring_back(spool::Id launch);

  SpoolReader trailing_;
  std::optional<SpoolReader> leading_;
  int64_t lead_ = 0;  // in records
  bool has_ended_ = false;
  bool is_busy_ = false;
  std::optional<spool::Record> waiting_;
  std::deque<spool::Record> ready_;

  std::optional<int64_t> last_ns_;
  std::deque<spool::Pass> undecided_;  // Held, so they may yet turn out to be surplus.
  spool::Mark latest_;
  std::deque<spool::Mark> recent_;  // now and then, the highest number and the latest end so far
  int64_t first_unexpired_ = 1;
  int64_t horizon_ns_ = INT64_MIN;
  ParkedLaunches parked_;

  std::optional<spool::Mark> hold_;
  std::vector<Gap> gaps_;
};

}  // namespace wg::capture
