// Gathers faults, warnings, notes and doubts in bounded memory, in whatever order they are found.
#pragma once

#include <array>

#include "capture/analysis/values/coverage.h"
#include "capture/analysis/values/lineage.h"

namespace wg::capture {

class FaultLog {
 public:
  static constexpr size_t kMostListed = 1000;  // Of each severity, and of spreads.

  void add(Fault fault);
  // Only the earliest of its kind and severity at the site is listed.
  void add_once(const SlotSite& site, Fault fault);
  // The facts do not say whether the fault's slot is sound. The reason is a clause.
  void add_doubt(const SlotSite& site, const Fault& fault, const std::string& reason, bool is_only_gap);

  // Earliest first.
  std::vector<Fault> faults() const;
  int64_t unlisted_faults() const;
  bool are_notes_cut() const;
  // Their kernels are left empty.
  std::vector<CoverageGap> doubts() const;
  // Those that have no other gap.
  int64_t doubtful_passes() const { return doubtful_passes_; }

 private:
  // The earliest of the entries that were added.
  struct List {
    std::vector<Fault> kept;
    int64_t count = 0;

    void add(Fault fault);
    void cut();
  };
  std::array<List, 4> lists() const;

  std::array<List, 4> lists_;  // By severity, and then the spreads.
  std::map<std::tuple<SlotSite, Severity, std::string, Moment>, Fault> once_;
  std::map<std::tuple<Id, int64_t, std::string>, CoverageGap> doubts_;  // By kernel, slot and reason.
  int64_t doubtful_passes_ = 0;
  Id last_doubtful_ = 0;
};

}  // namespace wg::capture
