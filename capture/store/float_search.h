// Finds the NaNs, the infinities and the values near fp16's limit in a binding's bytes.
#pragma once

#include <array>

#include "capture/store/value_facts.h"
#include "engine/tensor/partial_stats.h"

namespace wg::capture {

// Takes runs in order, and keeps few: the first of each kind as they are, and the nearest of the later ones merged.
class RunCollector {
 public:
  void add(const SpecialRun& run);
  // By kind, then in order.
  std::vector<SpecialRun> runs() const;

 private:
  struct Kind {
    std::vector<SpecialRun> runs;
    int64_t merged_gap = 0;
  };
  std::array<Kind, kSpecialCount> kinds_;
};

// Where the floats of a binding lie.
class FloatLayout {
 public:
  FloatLayout() = default;  // It has none.
  explicit FloatLayout(DType dtype);
  // A member that is no float, or that makes no sense, is left out.
  explicit FloatLayout(const std::vector<FloatMember>& members);

  // The size of its widest float, or 0.
  int64_t widest() const;
  // Whether bytes of these statistics, taken in the layout's own type where it is a plain array, need a search.
  bool may_hold_specials(const PartialStats& stats) const;

  // These look at the floats that lie wholly in `bytes`, which start `offset` bytes into the binding.
  void find_specials(int64_t offset, ByteSpan bytes, RunCollector& found) const;
  void count_magnitudes(int64_t offset, ByteSpan bytes, Magnitudes& magnitudes) const;

 private:
  struct Member {
    DType dtype;
    int64_t offset;
    int64_t width;
    int64_t stride;
    int64_t count;
  };
  // Calls visit(dtype, offset, data, count) for each stretch of floats that lie side by side, a member at a time.
  template <typename Visit>
  void for_each_stretch(int64_t offset, ByteSpan bytes, const Visit& visit) const;

  std::optional<DType> plain_;
  std::vector<Member> members_;
};

}  // namespace wg::capture
