// Follows errors through A's memory, pass by pass, to tell what each pass adds to those that it is given.
#pragma once

#include "capture/analysis/diff/value_error.h"
#include "capture/analysis/memory/range_map.h"
#include "capture/store/value_scans.h"

namespace wg::capture {

// What is known of some values, against their counterparts in B.
struct Drift {
  double error = 0;  // The largest.
  bool differs = false;
  bool is_whole = true;  // Whether all of them were compared.

  void add(const Drift& other) {
    error = std::max(error, other.error);
    differs |= other.differs;
    is_whole &= other.is_whole;
  }
};

class ErrorFlow {
 public:
  explicit ErrorFlow(const Reader& reader) : reader_(reader), transfers_(reader, TransferCursor::Direction::Forward) {}

  // Makes that pass of A the current one; ids rise. The passes on the way hand on the errors of their inputs.
  void go_to(Id pass);

  // Of the current pass.
  const std::vector<Binding>& bindings() const { return bindings_; }
  Drift held_at(int64_t slot) const;
  Drift given() const;
  // What a comparison showed of a slot before the pass, and after it.
  void set_input(int64_t slot, const ValueError& error);
  void set_output(int64_t slot, const ValueError& error);

 private:
  void finish_pass();
  void follow(const Transfer& transfer);
  Drift held_at(const Binding& binding) const;

  const Reader& reader_;
  TransferCursor transfers_;
  RangeMap<Drift> memory_;
  std::vector<Pass> ahead_;  // The next few passes, the nearest last.
  Id pass_ = 0;
  std::vector<Binding> bindings_;
  std::map<int64_t, Drift> inputs_;  // By slot, those that were compared.
  std::map<int64_t, Drift> outputs_;
};

}  // namespace wg::capture
