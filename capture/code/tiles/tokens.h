// C-like text, a token at a time.
#pragma once

#include <string>
#include <string_view>

namespace wg::tiles {

// A token is a word, a number, "::", "<<", ">>" or any other one character. Comments and # lines are passed over.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  // Empty at the end.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  bool starts_line() const { return starts_line_; }
  bool at_name() const;
  // "'x'" or "the end", for a message.
  std::string quoted() const;

  std::string_view next();
  bool take(std::string_view token);
  // Throws if the token is another.
  void expect(std::string_view token);

 private:
  void skip_blanks();

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
  bool starts_line_ = true;
};

}  // namespace wg::tiles
