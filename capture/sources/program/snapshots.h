// Turns what recorders saw into facts: values, the places of their NaNs and infinities, and changed ranges.
#pragma once

#include "capture/sources/program/changes.h"
#include "capture/sources/program/fault_watch.h"
#include "capture/sources/program/kept_bytes.h"
#include "capture/sources/program/statistics.h"
#include "capture/store/fact_writer.h"
#include "capture/store/value_options.h"

namespace wg::capture {

// What a pass was started with, in the capture's own ids.
struct InspectedLaunch {
  Id kernel = 0;
  Extent grid;
  Extent workgroup;
  std::string argument_bytes;
  std::vector<Binding> bindings;  // by slot
};

class SnapshotTaker {
 public:
  SnapshotTaker(Writer& writer, const ValueOptions& options)
      : writer_(writer), options_(options), bytes_(writer, options.budget_bytes) {}

  // In the order of execution. The result waits for its pass to get an id.
  PassFacts take(const SpoolReader& spool, const spool::Values& values, InspectedLaunch launch);
  // In the order of ids.
  void write(Id pass, PassFacts facts, Id scope = 0, Id stack = 0);
  void write(const Transfer& transfer);
  // Hands the writer all that has been taken and written. It is due before each commit.
  void flush();

  // Only where the options ask to stop on a fault. It is among the passes that have been written.
  bool has_fault() const { return watch_.has_fault(); }

  // Those of which all that they may write was examined.
  int64_t examined_passes() const { return examined_passes_; }

 private:
  const SlotLayout& layout_of(const spool::SlotValues& slot);
  void give_bytes(Id value, SpooledBytes& bytes);
  SlotFacts take_slot(const SpoolReader& spool, const spool::SlotValues& slot, const Binding& binding);
  std::shared_ptr<const Contents> contents_of(SpooledBytes& bytes, const spool::Summary& summary,
                                              const SlotLayout& layout);
  Contents scan(SpooledBytes& bytes, const SlotLayout& layout);
  bool deserves_bytes(const spool::Values& values, PassFacts& facts);
  void keep_regardless(const SpoolReader& spool, const spool::Kept& kept, const Value& value);

  Writer& writer_;
  const ValueOptions& options_;
  Statistics statistics_;
  KeptBytes bytes_;
  FactWriter facts_;
  std::unordered_map<uint64_t, SlotLayout> layouts_;
  // By their contents and layout. What was not asked for while `values_` filled up twice is forgotten.
  std::unordered_map<uint64_t, std::shared_ptr<const Contents>> values_;
  std::unordered_map<uint64_t, std::shared_ptr<const Contents>> older_values_;
  size_t remembered_ = 0;  // values and runs
  std::vector<std::byte> before_memory_;
  std::vector<std::byte> after_memory_;

  // Finds the passes that may be faulty while their bytes are still in the spool.
  FaultRules suspects_;
  FaultWatch watch_{writer_};
  int64_t taken_passes_ = 0;
  bool has_kept_fault_ = false;
  int64_t suspect_bytes_ = 0;
  int64_t examined_passes_ = 0;
};

}  // namespace wg::capture
