// Reads the operands and constant expressions of a PTX statement.
#pragma once

#include <span>

#include "engine/ptx/statements.h"
#include "engine/ptx/syntax.h"

namespace wg {

// The tokens of a statement that are still to be read.
class PtxCursor {
 public:
  explicit PtxCursor(std::span<const PtxToken> tokens) : rest_(tokens) {}

  bool is_done() const { return rest_.empty(); }
  // Both are empty at the end.
  std::string_view next(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead].text : ""; }
  std::string_view take();
  bool take_if(std::string_view text);

  // It takes a token at least, if there is one.
  PtxOperand take_operand();
  // 0 for what is no integer.
  uint64_t take_integer();

 private:
  PtxOperand take_expression(int least_precedence);
  PtxOperand take_term();
  PtxOperand take_number();
  PtxOperand take_list(PtxOperand::Kind kind, std::string_view closer);

  std::span<const PtxToken> rest_;
  int depth_ = 0;
};

}  // namespace wg
