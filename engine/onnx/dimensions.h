// The sizes of a model's symbolic dimensions, from --dim, from the given inputs and from each other.
#pragma once

#include <set>

#include "engine/onnx/source.h"

namespace wg {

// The size of a dimension that is a number.
std::optional<int64_t> fixed_size(const std::string& dim);

class Dimensions {
 public:
  // Throws if a flag names no dimension, or is negative.
  Dimensions(const std::vector<SourceInput>& inputs, std::map<std::string, int64_t> flags);

  // Gives the dimension this size unless it has one. Returns the size that it then has.
  int64_t bind(const std::string& dim, int64_t size);

  // For use after all binding. A formula follows from its symbols, and a symbol from a formula whose size is known.
  // Any other symbol is taken as 1, with a notice.
  int64_t size_of(const std::string& dim, std::vector<std::string>& notices);

 private:
  std::optional<int64_t> solve_for(const std::string& symbol) const;

  std::map<std::string, int64_t> sizes_;
  std::map<std::string, std::set<std::string>> formulas_;  // each with its symbols
};

}  // namespace wg
