#include "capture/code/tiles/tokens.h"

#include <algorithm>
#include <cctype>

#include "engine/base/error.h"

namespace wg::tiles {
namespace {

// Bytes outside ASCII count, so that a message never quotes half a character.
bool is_of_word(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter > 127; }

}  // namespace

bool Tokens::at_name() const {
  return !token_.empty() && is_of_word(token_[0]) && (token_[0] < '0' || token_[0] > '9');
}

std::string Tokens::quoted() const { return token_.empty() ? "the end" : fmt::format("'{}'", token_); }

void Tokens::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//") || rest_.starts_with('#')) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/", 2), rest_.size() - 2) + 2;
    } else if (std::isspace(static_cast<unsigned char>(rest_[0])) == 0) {
      return;
    }
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    rest_.remove_prefix(length);
  }
}

std::string_view Tokens::next() {
  const std::string_view passed = token_;
  const int passed_line = line_;
  skip_blanks();
  starts_line_ = passed.empty() || line_ > passed_line;
  auto length = static_cast<size_t>(std::ranges::find_if_not(rest_, is_of_word) - rest_.begin());
  if (length == 0) length = rest_.starts_with("::") || rest_.starts_with("<<") || rest_.starts_with(">>") ? 2 : 1;
  token_ = rest_.substr(0, length);
  rest_.remove_prefix(token_.size());
  return passed;
}

bool Tokens::take(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!take(token)) throw bad_input("expected '{}' before {}", token, quoted());
}

}  // namespace wg::tiles
