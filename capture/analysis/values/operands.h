// Which element of which input an element of a pass's output follows from.
#pragma once

#include "capture/analysis/values/pass_role.h"
#include "capture/analysis/values/slot_reader.h"

namespace wg::capture {

struct Operand {
  const SlotFacts* slot = nullptr;  // Null where no input leads on, and the pass is the cause.
  std::optional<int64_t> element;
  ElementValue value;
  bool is_exact = false;
  Id node = 0;  // Where the pass's definition tells which node made the output's value.
};

// A NaN or an infinity leads to an input that holds one. A number leads to the largest element that it is computed
// from, where those are known: by the pass's definition, or because an input has the output's shape.
Operand find_operand(const Reader& reader, const PassFacts& pass, const PassRole& role, const SlotFacts& output,
                     std::optional<int64_t> element, const ElementValue& value, const Progress& progress);

bool is_operand(const PassFacts& pass, const SlotFacts& slot);

}  // namespace wg::capture
