// The arithmetic that exporters write as the name of a dimension: "past_sequence_length + 1", "floor(height/2)".
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace wg {

struct FormulaResult {
  std::set<std::string> symbols;
  double value = 0;  // NaN if a symbol has no size
};

// Takes numbers, names, brackets, + - * / // % ** and floor, ceiling, Min, Max and Mod, as Python or SymPy writes
// them. Gives nothing for any other text.
std::optional<FormulaResult> evaluate_formula(std::string_view text, const std::map<std::string, int64_t>& sizes);

}  // namespace wg
