// Takes lines, words and numbers off the front of a text.
#pragma once

#include <algorithm>
#include <charconv>
#include <string_view>

namespace wg::scan {

inline std::string_view next_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

inline std::string_view next_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t\r"), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(" \t\r"));
  line.remove_prefix(word.size());
  return word;
}

// 0 where the word does not start with one.
inline int next_number(std::string_view& line) {
  const std::string_view word = next_word(line);
  int number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number);
  return number;
}

// What follows the first `mark`; empty where there is none.
inline std::string_view after(std::string_view text, std::string_view mark) {
  const size_t at = text.find(mark);
  return at == std::string_view::npos ? "" : text.substr(at + mark.size());
}

inline int number_after(std::string_view text, std::string_view mark) {
  std::string_view rest = after(text, mark);
  return next_number(rest);
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

}  // namespace wg::scan
