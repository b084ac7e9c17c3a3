// Reads JSON a value at a time, and mends what profilers have written wrongly. No JSON library takes their files:
// PyTorch has left backslashes, control characters and quotes unescaped, and has written `inf`, `N/A` or no value.
#pragma once

#include <stdexcept>
#include <utility>

#include "capture/sources/import/text_window.h"

namespace wg::capture {

// Valid JSON is always read as the standard says, but for a Python frame's path whose backslashes all form escapes.
class JsonScanner {
 public:
  // The text cannot be read any further. The message is a clause: "it is cut short".
  struct Damage : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  JsonScanner(const std::string& path, const Progress& progress) : text_(path, progress) {}

  // The next character that is not white space, or TextWindow::kEnd.
  int peek() {
    int letter = 0;
    while (is_blank(letter = text_.at(0))) text_.advance(1);
    return letter;
  }
  // Steps into the object or list that peek() has shown.
  void enter();
  // Whether the innermost object or list has another entry. If not, steps out of it.
  bool has_entry();
  // These two are valid until the next call. A number is as it was written, and null is empty.
  std::string_view key();
  std::string_view scalar();
  // Any value.
  void skip();
  // An object or a list is skipped.
  std::string_view scalar_or_nothing();

  // `read_value` is given each key, which is valid until it reads. Both skip a value of another type.
  void for_each_member(const auto& read_value) {
    if (peek() != '{') return skip();
    for (enter(); has_entry();) read_value(key());
  }
  void for_each_element(const auto& read_value) {
    if (peek() != '[') return skip();
    for (enter(); has_entry();) read_value();
  }

  // Whether anything was mended since the last call.
  bool take_mended() { return std::exchange(is_mended_, false); }
  // In the outermost list, which the trace format lets a writer leave open.
  void allow_open_list() { allows_open_list_ = true; }
  const std::string& gzip_damage() const { return text_.damage(); }
  [[noreturn]] void fail(std::string_view expected);

 private:
  enum class Place { Key, Member, Element };

  static bool is_blank(int letter) {
    return letter <= ' ' && (letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t');
  }
  size_t past_blanks(size_t at);
  size_t past_plain_letters(size_t at);
  bool is_key_at(size_t at);
  bool can_end_string(size_t quote, Place place);
  size_t end_of_unescaped_string(Place place);
  std::string_view string(Place place);
  std::string_view unusual_string(Place place);
  std::string_view word();

  TextWindow text_;
  std::string closers_;  // The bracket that ends each open object or list.
  std::string decoded_;
  bool is_mended_ = false;
  bool allows_open_list_ = false;
};

}  // namespace wg::capture
