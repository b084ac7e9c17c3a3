// Reads what was seen of recorded passes' values, in time that follows the passes with snapshots alone.
#pragma once

#include "capture/store/reader.h"
#include "capture/store/value_facts.h"

namespace wg::capture {

// Passes of one kernel that may write memory which was not searched, for one reason.
struct Unsearched {
  Id first_pass = 0;
  int64_t pass_count = 0;
  std::optional<int64_t> slot;  // Nothing where the memory is in no slot.
  std::string reason;           // The recorder's. Empty where the slot was read, but its type is unknown.
};

// For one thread.
class FactReader {
 public:
  explicit FactReader(const Reader& reader);
  FactReader(const FactReader&) = delete;
  FactReader& operator=(const FactReader&) = delete;
  ~FactReader();

  // Those that were chosen for snapshots, and those among them for which PassFacts::is_searched() fails.
  int64_t inspected_count() const;
  int64_t unsearched_count() const;
  bool is_inspected(Id pass);
  // In order of first pass.
  std::vector<Unsearched> unsearched() const;
  // The inspected passes with a special element in any snapshot, in order.
  void for_each_pass_with_specials(const std::function<void(const PassFacts&)>& visit);
  // The inspected passes from `first` to `last`, in order.
  void for_each_pass(Id first, Id last, const std::function<void(const PassFacts&)>& visit);
  // Those that come after one of the passes from `first` to `last`, in order. Pass 0 stands for the start.
  std::vector<Transfer> transfers(Id first = 0, Id last = INT64_MAX) const;
  // These give nothing unless the pass was inspected.
  std::optional<PassFacts> facts(Id pass);
  std::optional<CodeUse> code_use(Id pass, int64_t slot);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wg::capture
