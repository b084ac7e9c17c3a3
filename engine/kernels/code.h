// The body of a generated function, and the index arithmetic in it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/graph/primitives.h"

namespace wg {

// A sum of variables with known ranges, so that most divisions by strides can be done while generating.
struct Index {
  struct Term {
    std::string variable;
    int64_t range;  // the variable is below this
    int64_t factor = 1;
  };
  std::vector<Term> terms;
  int64_t offset = 0;

  int64_t largest() const;
  std::string text() const;
};

Index variable(std::string name, int64_t range);
Index operator+(Index left, const Index& right);
Index operator*(Index index, int64_t factor);

class Code {
 public:
  void line(const std::string& text);
  // Blocks. What was worked out inside one is forgotten at its end.
  void open(const std::string& head);
  void reopen(const std::string& head);
  void close();

  // A name not yet used in this function.
  std::string fresh(std::string_view stem);
  // The variable that was noted under the key in this block or one around it, or an empty string.
  std::string recall(const std::string& key) const;
  void note(const std::string& key, const std::string& name) { scopes_.back()[key] = name; }

  // An unsigned variable for the expression.
  Index bind(const std::string& expression, int64_t range);
  Index quotient(const Index& index, int64_t divisor);
  Index remainder(const Index& index, int64_t divisor);
  // From an index into [outer, length, inner] to the same element's in [outer, inner, length].
  Index swap_axes(const Index& index, const Rows& rows);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::vector<std::map<std::string, std::string>> scopes_{1};
  std::map<std::string, int, std::less<>> counts_;
};

}  // namespace wg
