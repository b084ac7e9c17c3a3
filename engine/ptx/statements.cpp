#include "engine/ptx/statements.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace wg {
namespace {

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {
    if (rest_.starts_with("\xEF\xBB\xBF")) skip(3);
    take();
  }

  // Its text is empty at the end.
  const PtxToken& next() const { return next_; }

  PtxToken take() {
    skip_blanks();
    const size_t length = token_length();
    const PtxToken token{rest_.substr(0, length), line_};
    skip(length);
    return std::exchange(next_, token);
  }

  bool take_if(std::string_view text) { return next_.text == text && !take().text.empty(); }

 private:
  void skip(size_t length) {
    const std::string_view gone = rest_.substr(0, length);
    line_ += static_cast<int>(std::ranges::count(gone, '\n'));
    rest_.remove_prefix(gone.size());
  }

  void skip_blanks() {
    while (!rest_.empty()) {
      if (rest_.starts_with("//") || rest_.starts_with('#') || rest_.starts_with("@@")) {
        skip(rest_.find('\n'));
      } else if (rest_.starts_with("/*")) {
        skip(std::min(rest_.find("*/", 2), rest_.size()) + 2);
      } else if (static_cast<unsigned char>(rest_[0]) <= ' ') {
        skip(1);
      } else {
        return;
      }
    }
  }

  size_t token_length() const {
    if (rest_.starts_with('"')) return std::min(rest_.find_first_of("\"\n", 1), rest_.size()) + 1;
    size_t length = 0;
    while (length < rest_.size()) {
      const auto letter = static_cast<unsigned char>(rest_[length]);
      if (rest_.substr(length).starts_with("::")) {
        length += 2;
      } else if (std::isalnum(letter) != 0 || letter > 127 || std::string_view("_$%.").find(rest_[length]) < 4) {
        ++length;
      } else {
        break;
      }
    }
    return std::max<size_t>(length, 1);
  }

  std::string_view rest_;
  int line_ = 1;
  PtxToken next_;
};

// Up to the semicolon, or the brace of a function's body.
void read_rest(Lexer& lexer, PtxStatement& statement) {
  const bool is_directive = statement[0].text.starts_with('.');
  bool braces_are_lists = !is_directive;
  for (int depth = 0; !lexer.next().text.empty();) {
    const std::string_view text = lexer.next().text;
    if (lexer.take_if(";")) {
      // A kernel's header may hold a pragma, with its semicolon.
      if (statement.size() > 2 && statement[0].text != ".pragma" && statement.back().text.starts_with('"')) continue;
      return;
    }
    if (text == "=") braces_are_lists = true;
    if (text == "{" && !braces_are_lists) return;
    if (text == "{") ++depth;
    if (text == "}" && depth-- == 0) return;
    statement.push_back(lexer.take());
  }
}

}  // namespace

void for_each_ptx_statement(std::string_view ptx, const std::function<void(const PtxStatement&)>& visit) {
  PtxStatement statement;
  for (Lexer lexer(ptx); !lexer.next().text.empty();) {
    const PtxToken first = lexer.take();
    statement.assign(1, first);
    const auto take = [&] {
      if (!lexer.next().text.empty()) statement.push_back(lexer.take());
    };
    if (first.text == ";") continue;
    if (lexer.next().text == ":") {
      take();
    } else if (first.text == "@") {
      if (lexer.next().text == "!") take();
      take();
    } else if (first.text == ".loc" || first.text == ".file") {
      while (lexer.next().line == first.line && !lexer.next().text.empty()) take();
    } else if (first.text == ".section") {
      while (!lexer.next().text.empty() && statement.back().text != "}") take();
    } else if (first.text == ".version" || first.text == ".target" || first.text == ".address_size") {
      do take();
      while (lexer.take_if(","));
    } else if (first.text != "{" && first.text != "}") {
      read_rest(lexer, statement);
    }
    visit(statement);
  }
}

}  // namespace wg
