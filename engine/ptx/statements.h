// Splits PTX into its statements, wherever its lines break.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

namespace wg {

struct PtxToken {
  std::string_view text;  // A word with its dots, a quoted string, or one mark.
  int line = 0;
};

// A directive, an instruction without its guard, or a block's brace alone. A function's header ends before its brace.
using PtxStatement = std::vector<PtxToken>;

// Labels, comments and debug information are left out. No statement is empty.
void for_each_ptx_statement(std::string_view ptx, const std::function<void(const PtxStatement&)>& visit);

}  // namespace wg
