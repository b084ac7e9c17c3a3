#include "engine/onnx/dimensions.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/onnx/formula.h"

namespace wg {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 48;

// The symbols of a dimension that is a formula; none for one that is a name. "n-samples" is a name, unless the model
// has an "n" and a "samples" too.
std::set<std::string> symbols_of(const std::string& dim, const std::set<std::string>& all_dims) {
  const std::optional<FormulaResult> formula = evaluate_formula(dim, {});
  if (!formula || formula->symbols.contains(dim)) return {};
  const bool is_plainly_arithmetic = dim.find_first_of("+*/%( ") != std::string::npos;
  return is_plainly_arithmetic || std::ranges::includes(all_dims, formula->symbols) ? formula->symbols
                                                                                    : std::set<std::string>();
}

double value_of(const std::string& formula, const std::map<std::string, int64_t>& sizes) {
  return std::floor(evaluate_formula(formula, sizes).value_or(FormulaResult{}).value);
}

}  // namespace

std::optional<int64_t> fixed_size(const std::string& dim) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(dim.data(), dim.data() + dim.size(), size);
  return error == std::errc() && end == dim.data() + dim.size() && size >= 0 ? std::optional(size) : std::nullopt;
}

Dimensions::Dimensions(const std::vector<SourceInput>& inputs, std::map<std::string, int64_t> flags)
    : sizes_(std::move(flags)) {
  std::set<std::string> dims;
  for (const SourceInput& input : inputs) dims.insert(input.dims.begin(), input.dims.end());
  std::erase_if(dims, [](const std::string& dim) { return fixed_size(dim).has_value(); });
  std::set<std::string> settable = dims;
  for (const std::string& dim : dims) {
    const std::set<std::string> symbols = symbols_of(dim, dims);
    if (!symbols.empty()) formulas_[dim] = symbols;
    settable.insert(symbols.begin(), symbols.end());
  }
  for (const auto& [name, size] : sizes_) {
    if (!settable.contains(name)) {
      throw bad_input("the model has no dimension '{}'; it has {}", name,
                      settable.empty() ? "none" : join({settable.begin(), settable.end()}, ", "));
    }
    if (size < 0) throw bad_input("--dim {}={} is negative", name, size);
  }
}

int64_t Dimensions::bind(const std::string& dim, int64_t size) {
  if (const std::optional<int64_t> fixed = fixed_size(dim)) return *fixed;
  return sizes_.emplace(dim, size).first->second;
}

// By bisection, since a dimension grows with the sizes that it is made from.
std::optional<int64_t> Dimensions::solve_for(const std::string& symbol) const {
  for (const auto& [formula, symbols] : formulas_) {
    if (!symbols.contains(symbol) || !sizes_.contains(formula)) continue;
    const auto wanted = static_cast<double>(sizes_.at(formula));
    std::map<std::string, int64_t> trial = sizes_;
    int64_t low = 0;
    for (int64_t high = kLargestSize; low < high;) {
      const int64_t middle = trial[symbol] = (low + high) / 2;
      if (value_of(formula, trial) >= wanted) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    trial[symbol] = low;
    if (value_of(formula, trial) == wanted) return low;
  }
  return std::nullopt;
}

int64_t Dimensions::size_of(const std::string& dim, std::vector<std::string>& notices) {
  if (fixed_size(dim) || sizes_.contains(dim)) return bind(dim, 0);
  if (const auto formula = formulas_.find(dim); formula != formulas_.end()) {
    const size_t assumed = notices.size();
    for (const std::string& symbol : formula->second) size_of(symbol, notices);
    double size = value_of(dim, sizes_);
    // Half of a length that nobody chose must not leave the input empty.
    if (size == 0 && notices.size() > assumed) size = 1;
    if (!(size >= 0 && size <= kLargestSize))
      throw bad_input("the dimension '{}' comes to {}; set what it is made from with --dim", dim, size);
    return bind(dim, static_cast<int64_t>(size));
  }
  if (const std::optional<int64_t> solved = solve_for(dim)) return bind(dim, *solved);
  notices.push_back(fmt::format("the dimension '{0}' is taken as 1; set it with --dim {0}=N", dim));
  return bind(dim, 1);
}

}  // namespace wg
