#include "engine/kernels/code.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "engine/base/text.h"

namespace wg {
namespace {

// index = whole * divisor + rest.
struct Split {
  Index whole;
  Index rest;
};

Split split(const Index& index, int64_t divisor) {
  Split parts{{.offset = index.offset / divisor}, {.offset = index.offset % divisor}};
  for (Index::Term term : index.terms) {
    const bool divides = term.factor % divisor == 0;
    if (divides) term.factor /= divisor;
    (divides ? parts.whole : parts.rest).terms.push_back(std::move(term));
  }
  return parts;
}

// The largest factor of the divisor that some terms share, and that the rest of the index stays below. Taking it out
// leaves the lanes of a run, or the elements of a row, with one quotient.
int64_t common_factor(Index index, int64_t divisor) {
  std::ranges::sort(index.terms, std::greater(), &Index::Term::factor);
  for (const Index::Term& term : index.terms) {
    divisor = std::gcd(divisor, term.factor);
    if (split(index, divisor).rest.largest() < divisor) break;
  }
  return divisor;
}

std::string bracketed(const Index& index) {
  return index.terms.size() == 1 && index.offset == 0 ? index.text() : "(" + index.text() + ")";
}

}  // namespace

int64_t Index::largest() const {
  int64_t sum = offset;
  for (const Term& term : terms) sum += (term.range - 1) * term.factor;
  return sum;
}

std::string Index::text() const {
  std::vector<std::string> parts;
  parts.reserve(terms.size() + 1);
  for (const Term& term : terms)
    parts.push_back(term.factor == 1 ? term.variable : fmt::format("{} * {}u", term.variable, term.factor));
  if (offset != 0 || parts.empty()) parts.push_back(fmt::format("{}u", offset));
  return join(parts, " + ");
}

Index variable(std::string name, int64_t range) { return range <= 1 ? Index{} : Index{{{std::move(name), range}}}; }

Index operator+(Index left, const Index& right) {
  left.terms.insert(left.terms.end(), right.terms.begin(), right.terms.end());
  left.offset += right.offset;
  return left;
}

Index operator*(Index index, int64_t factor) {
  if (factor == 0) return {};
  for (Index::Term& term : index.terms) term.factor *= factor;
  index.offset *= factor;
  return index;
}

void Code::line(const std::string& text) { text_ += std::string(2 * scopes_.size(), ' ') + text + "\n"; }

void Code::open(const std::string& head) {
  line(head + " {");
  scopes_.emplace_back();
}

void Code::reopen(const std::string& head) {
  scopes_.pop_back();
  open("} " + head);
}

void Code::close() {
  scopes_.pop_back();
  line("}");
}

std::string Code::fresh(std::string_view stem) { return fmt::format("{}{}", stem, counts_[std::string(stem)]++); }

std::string Code::recall(const std::string& key) const {
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  return {};
}

Index Code::bind(const std::string& expression, int64_t range) {
  if (range <= 1) return {};
  std::string name = recall(expression);
  if (name.empty()) {
    name = fresh("i");
    line(fmt::format("uint {} = {};", name, expression));
    note(expression, name);
  }
  return variable(name, range);
}

Index Code::quotient(const Index& index, int64_t divisor) {
  const Split parts = split(index, divisor);
  const int64_t common = common_factor(parts.rest, divisor);
  return parts.whole + bind(fmt::format("{} / {}u", bracketed(split(parts.rest, common).whole), divisor / common),
                            parts.rest.largest() / divisor + 1);
}

Index Code::swap_axes(const Index& index, const Rows& rows) {
  const Index above = quotient(index, rows.inner);
  const Index outer = rows.outer == 1 ? Index{} : quotient(above, rows.length);
  const Index along = rows.outer == 1 ? above : remainder(above, rows.length);
  return (outer * rows.inner + remainder(index, rows.inner)) * rows.length + along;
}

Index Code::remainder(const Index& index, int64_t divisor) {
  Index rest = split(index, divisor).rest;
  if (rest.largest() < divisor) return rest;
  const int64_t common = common_factor(rest, divisor);
  const Split parts = split(rest, common);
  return bind(fmt::format("{} % {}u", bracketed(parts.whole), divisor / common), divisor / common) * common +
         parts.rest;
}

}  // namespace wg
