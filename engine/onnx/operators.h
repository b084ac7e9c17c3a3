// The operators that a model may use, for showing to the user.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace wg {

struct OperatorInfo {
  std::string_view name;
  std::string_view topic;
  int64_t first_opset;
  std::string_view note;
};

// Sorted by name.
std::vector<OperatorInfo> list_operators();

// The table in docs/operators.md.
std::string operators_as_markdown();

}  // namespace wg
