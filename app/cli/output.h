// What the commands print: tables, lines and JSON on standard output; notes and progress on standard error.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/progress.h"

namespace wg::cli {

// Where a standard stream is closed, keeps its number from going to a file, into which messages would then be written.
void reserve_standard_streams();

// Bytes as they are. Both wait while a non-blocking pipe is full. Losing standard error's reader ends no work.
void write_output(std::string_view bytes);
void write_errors(std::string_view bytes);
// False once a write to standard output has failed.
bool is_output_whole();

// Control characters and broken UTF-8 become escapes such as \x1b, so that no name can drive the terminal.
std::string printable(std::string_view text);

// Each of these makes its text printable, and first clears any line of progress.
void print_line(std::string_view text = {});
void print_lines(std::string_view text);  // Keeps line breaks and tabs.
void print_note(std::string_view text);   // "warpglass: text" on standard error, keeping line breaks.

class Table {
 public:
  // A heading that starts with '>' aligns its column to the right. With all headings empty, none is printed.
  explicit Table(const std::vector<std::string>& headings);
  void add(std::vector<std::string> row);
  void print() const;

 private:
  std::vector<bool> right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

// Json::object({{"name", name}, {"sizes", Json::array(sizes)}}). NaN and infinities become null.
class Json {
 public:
  Json() = default;  // null
  Json(bool value);
  Json(double value);
  Json(int64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<int64_t>(value)) {}
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}

  static Json object(const std::vector<std::pair<std::string, Json>>& members);
  static Json array(const std::vector<Json>& elements);
  template <typename Element>
  static Json array(const std::vector<Element>& elements) {
    return array(std::vector<Json>(elements.begin(), elements.end()));
  }

  // The start of a list that has `full_count` elements in all.
  static Json first_of(const std::vector<Json>& elements, int64_t full_count);
  // The same, but each element is made only as it is printed.
  static Json generated(int64_t size, int64_t full_count, std::function<Json(int64_t index)> element);

  // This object with further members.
  Json with(const std::vector<std::pair<std::string, Json>>& members) const;

  // Adds this object's members to the command's one document, which cuts long lists and states their lengths.
  void print() const;

 private:
  friend class JsonDocument;
  struct Tree;
  std::shared_ptr<const Tree> tree_;
};

// "auto" rewrites one line on a terminal; "lines" prints progress<TAB>stage<TAB>done<TAB>total; "none" is silent.
// From its first call, SIGINT and SIGTERM make it throw; a second signal ends the program at once.
Progress make_progress(const std::string& mode);
void clear_progress();

}  // namespace wg::cli
