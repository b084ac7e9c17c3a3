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

// A directive, an instruction, the guard before one, a label with its colon, or a block's brace alone. A function's
// header ends before its brace, and a section holds all that is between its own.
using PtxStatement = std::vector<PtxToken>;

inline bool is_ptx_label(const PtxStatement& statement) { return statement.size() == 2 && statement[1].text == ":"; }

// Comments are left out. No statement is empty.
void for_each_ptx_statement(std::string_view ptx, const std::function<void(const PtxStatement&)>& visit);

}  // namespace wg
