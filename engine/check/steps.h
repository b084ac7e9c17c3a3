// What the checks share: a group's own steps, and sets of a tensor's elements.
#pragma once

#include <algorithm>

#include "engine/plan/masks.h"

namespace wg {

// The values that lie between the known ones and `output`, with it, in ascending order.
std::vector<ValueId> steps_between(const Graph& graph, const TensorMap& known, ValueId output);

// One for each element. Empty where none is set.
using Flags = std::vector<bool>;

template <typename Test>
Flags flag_where(int64_t count, Test test) {
  Flags flags;
  for (int64_t i = 0; i < count; ++i) {
    if (!test(i)) continue;
    if (flags.empty()) flags.resize(count);
    flags[i] = true;
  }
  return flags;
}

inline bool is_set(const Flags& flags, int64_t index) { return !flags.empty() && flags[index]; }
inline int64_t count_set(const Flags& flags) { return std::count(flags.begin(), flags.end(), true); }
inline int64_t first_set(const Flags& flags) { return std::find(flags.begin(), flags.end(), true) - flags.begin(); }

// The NaNs, and the infinities that are not intended.
Flags non_finite(const Tensor& tensor, const Infinities& intended);

// Whether the number is finite, and becomes an infinity in the type.
bool overflows(DType dtype, double number);
// The elements that overflow the type, unless they become an intended -Inf.
Flags too_large_for(DType dtype, const Tensor& tensor, const Infinities& intended);

// Whether the value is a tensor of the model that its node computes, and not a leaf or a mere view of another's.
bool is_node_result(const Graph& graph, ValueId id);

// Calls `visit` with the flat indices of each row's elements.
template <typename Visit>
void for_each_row(const Rows& rows, Visit visit) {
  Shape row(rows.length);
  for (int64_t outer = 0; outer < rows.outer; ++outer) {
    for (int64_t inner = 0; inner < rows.inner; ++inner) {
      for (int64_t i = 0; i < rows.length; ++i) row[i] = (outer * rows.length + i) * rows.inner + inner;
      visit(row);
    }
  }
}

// Null unless the value is a Softmax or a Normalize, whose elements each depend on their whole row.
const Rows* whole_rows(const Value& value);

}  // namespace wg
