// Turns the bytes that recorders read into values, changed ranges and faults.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "capture/sources/program/changes.h"
#include "capture/sources/program/spool_reader.h"
#include "capture/store/value_options.h"
#include "capture/store/writer.h"

namespace wg::capture {

// All that waits for its pass to get an id.
struct PassValues {
  std::vector<Snapshot> snapshots;
  std::vector<std::pair<int64_t, ByteRange>> changes;  // by slot
  std::vector<Fault> faults;
};

class SnapshotTaker {
 public:
  SnapshotTaker(Writer& writer, const ValueOptions& options) : writer_(writer), options_(options) {}

  // In the order of execution. `bindings` are the launch's, by slot, with the capture's buffers.
  PassValues take(const SpoolReader& spool, const spool::Values& values, const std::vector<Binding>& bindings);
  void write(Id pass, const PassValues& values);

  // Those with a written slot of a known type.
  int64_t examined_passes() const { return examined_passes_; }

 private:
  Tensor load(const SpoolReader& spool, const spool::SlotValues& slot, const spool::Kept& kept) const;
  Value& value_of(const SpoolReader& spool, const spool::SlotValues& slot, const spool::Kept& kept);
  void keep_bytes(Value& value, const Tensor& tensor, const spool::Kept& kept, bool regardless);
  bool reads_known_faults(const SpoolReader& spool, const spool::Values& values,
                          const std::vector<Binding>& bindings) const;
  void add_faults(const Changes& changes, const Snapshot& after, const Binding& binding, bool is_spread,
                  bool was_given_some, PassValues& result);

  Writer& writer_;
  const ValueOptions& options_;
  std::unordered_map<uint64_t, Value> values_;  // by the hash of their pieces' places
  std::unordered_set<uint64_t> kept_chunks_;
  int64_t kept_bytes_ = 0;
  std::map<Id, std::map<int64_t, DType>> written_faults_;  // some places in each buffer where a pass wrote a NaN or Inf
  std::map<Severity, int64_t> fault_counts_;
  int64_t examined_passes_ = 0;
};

}  // namespace wg::capture
