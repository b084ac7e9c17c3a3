// Stands between a process's spool and its merger, and passes on only what belongs in a partial recording.
//
// It reads the spool twice. The leading reader learns what is to be left out: all but the last seconds, or what a
// recorder took before it knew the program's iterations. The trailing reader follows as far as that is certain, so what
// is still in doubt waits in the spool. The passes that are left are numbered without gaps.
#pragma once

#include <deque>

#include "capture/sources/program/in_flight.h"
#include "capture/sources/program/record_file.h"
#include "capture/sources/program/spool_reader.h"

namespace wg::capture {

class PartFilter {
 public:
  // Unless `may_hold`, no recorder sends a Hold. With `last_ns`, it stays that far behind the process's last pass, so
  // it leaves every pass out, and gives only what describes things.
  PartFilter(const std::string& spool_path, bool may_hold, std::optional<int64_t> last_ns = std::nullopt);
  // It goes on from where one with `last_ns` stands, and leaves nothing more out for its age. The other must outlive
  // it.
  struct Following {};
  PartFilter(const PartFilter& ageing, Following /*tag*/);

  // Goes through a bounded number of records, up to about that position. Returns whether there were any.
  bool read_ahead(int64_t up_to = INT64_MAX);
  // Nothing until more is certain. It may also stop after leaving many out; then is_busy() is true.
  std::optional<spool::Record> next(int64_t up_to = INT64_MAX);
  bool is_busy() const { return is_busy_; }
  // No more is read ahead, and all that has been is certain. Returns whether any may be waiting.
  bool end() {
    has_ended_ = true;
    return leading_.has_value();
  }
  // With `last_ns`, once the whole spool has been read ahead: passes that are still held count too.
  void expire_by_all() { expire_by_decided(true); }

  const SpoolReader& spool() const { return trailing_; }
  int64_t position_ahead() const { return leading_ ? leading_->position() : trailing_.position(); }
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

  // The passes before a number had ended by a time.
  struct Ended {
    spool::Mark mark;
    int64_t overtaken_ns = INT64_MAX;  // The earliest start of those that ran on, and so hold the number back.
  };

  void learn(const spool::Record& record);
  void follow_launches(const spool::Record& record);
  void expire_by_decided(bool are_all_decided);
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
  Verdict filter(spool::MemoryRefusal& refusal);
  Verdict filter(spool::Part& part);
  Verdict filter(spool::IterationStart& start);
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
  std::deque<Ended> recent_;  // now and then, the highest number and the latest end so far
  InFlight in_flight_;
  int64_t kept_from_ns_ = INT64_MAX;  // Where work that is older than `last_ns` is kept.
  int64_t first_unexpired_ = 1;
  int64_t horizon_ns_ = INT64_MIN;
  ParkedRecords parked_;

  std::optional<spool::Mark> hold_;
  std::vector<Gap> gaps_;
};

}  // namespace wg::capture
