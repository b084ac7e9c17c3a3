#include "engine/onnx/formula.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace wg {
namespace {

double modulo(double a, double b) { return a - b * std::floor(a / b); }

// Recursive descent, with a method for each level of precedence.
class Parser {
 public:
  Parser(std::string_view text, const std::map<std::string, int64_t>& sizes) : rest_(text), sizes_(sizes) {}

  std::optional<FormulaResult> run() {
    const double value = sum();
    skip_spaces();
    if (failed_ || !rest_.empty()) return std::nullopt;
    return FormulaResult{symbols_, has_unknown_ ? NAN : value};
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool take(std::string_view token) {
    skip_spaces();
    if (failed_ || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { failed_ = !take(token); }

  double sum() {
    for (double value = term();;) {
      if (take("+")) {
        value += term();
      } else if (take("-")) {
        value -= term();
      } else {
        return value;
      }
    }
  }

  double term() {
    for (double value = factor();;) {
      if (take("*")) {
        value *= factor();
      } else if (take("//")) {
        value = std::floor(value / factor());
      } else if (take("/")) {
        value /= factor();
      } else if (take("%")) {
        value = modulo(value, factor());
      } else {
        return value;
      }
    }
  }

  double factor() {
    if (take("-")) return -factor();
    const double base = atom();
    return take("**") ? std::pow(base, factor()) : base;
  }

  double atom() {
    if (take("(")) {
      const double value = sum();
      expect(")");
      return value;
    }
    const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    rest_.remove_prefix(word.size());
    failed_ |= word.empty();
    if (take("(")) return call(word);
    int64_t number = 0;
    if (const char* end = word.data() + word.size(); std::from_chars(word.data(), end, number).ptr == end)
      return static_cast<double>(number);
    symbols_.insert(word);
    has_unknown_ |= !sizes_.contains(word);
    return sizes_.contains(word) ? static_cast<double>(sizes_.at(word)) : 1;
  }

  double call(const std::string& name) {
    double value = sum();
    if (name == "floor") {
      value = std::floor(value);
    } else if (name == "ceiling" || name == "ceil") {
      value = std::ceil(value);
    } else if (name == "Min" || name == "min") {
      while (take(",")) value = std::min(value, sum());
    } else if (name == "Max" || name == "max") {
      while (take(",")) value = std::max(value, sum());
    } else if (name == "Mod" && take(",")) {
      value = modulo(value, sum());
    } else {
      failed_ = true;
    }
    expect(")");
    return value;
  }

  std::string_view rest_;
  const std::map<std::string, int64_t>& sizes_;
  std::set<std::string> symbols_;
  bool has_unknown_ = false;
  bool failed_ = false;
};

}  // namespace

std::optional<FormulaResult> evaluate_formula(std::string_view text, const std::map<std::string, int64_t>& sizes) {
  // This bounds the depth of the recursion.
  constexpr size_t kLongest = 256;
  return text.size() > kLongest ? std::nullopt : Parser(text, sizes).run();
}

}  // namespace wg
