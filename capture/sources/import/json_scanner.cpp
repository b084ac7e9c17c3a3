#include "capture/sources/import/json_scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <cstring>
#include <optional>

#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

constexpr int kEnd = TextWindow::kEnd;
constexpr size_t kNone = std::string_view::npos;

bool is_one_of(int letter, std::string_view letters) {
  return letter != kEnd && letters.find(static_cast<char>(letter)) != kNone;
}

// Of "\u0041" at the start of the text.
std::optional<char32_t> escaped_code(std::string_view text) {
  if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
  uint16_t code = 0;
  if (std::from_chars(text.data() + 2, text.data() + 6, code, 16).ptr != text.data() + 6) return std::nullopt;
  return code;
}

// False where a backslash starts no escape.
bool unescape(std::string_view raw, std::string& text) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  text.clear();
  for (size_t slash = 0; (slash = raw.find('\\')) != kNone;) {
    text += raw.substr(0, slash);
    raw.remove_prefix(slash);
    if (const std::optional<char32_t> code = escaped_code(raw)) {
      raw.remove_prefix(6);
      const char32_t next = escaped_code(raw).value_or(0);
      const bool is_pair = is_high_surrogate(*code) && is_low_surrogate(next);
      append_utf8(text, is_pair ? from_surrogates(*code, next) : *code);
      if (is_pair) raw.remove_prefix(6);
    } else if (raw.size() > 1 && kLetters.find(raw[1]) != kNone) {
      text += kMeanings[kLetters.find(raw[1])];
      raw.remove_prefix(2);
    } else {
      return false;
    }
  }
  text += raw;
  return true;
}

// In torch\nn\functional.py(12), the backslashes happen to form escapes.
bool has_control_in_python_path(std::string_view text) {
  const size_t end = text.find(".py(");
  return end != kNone && text.find_first_of("\b\f\n\r\t") < end && text.find_first_of("/\\\"") > end;
}

// Python's json module writes the last three.
bool is_standard_word(std::string_view word) {
  const size_t digit = word.starts_with('-') ? 1 : 0;
  return (digit < word.size() && word[digit] >= '0' && word[digit] <= '9') || word == "true" || word == "false" ||
         word == "null" || word == "NaN" || word == "Infinity" || word == "-Infinity";
}

}  // namespace

void JsonScanner::fail(std::string_view expected) {
  if (text_.at(0) == kEnd) throw Damage("it is cut short");
  throw Damage(fmt::format("it is not JSON at byte {}: {} should come there", text_.offset(), expected));
}

void JsonScanner::enter() {
  constexpr size_t kDeepest = 64;
  if (closers_.size() == kDeepest)
    throw Damage(fmt::format("it nests over {} deep at byte {}", kDeepest, text_.offset()));
  closers_ += peek() == '{' ? '}' : ']';
  text_.advance(1);
}

// Commas carry no information, and writers have both doubled and forgotten them.
bool JsonScanner::has_entry() {
  int next = 0;
  while ((next = peek()) == ',') text_.advance(1);
  if (next == '"') return true;
  if (next == kEnd && allows_open_list_ && closers_ == "]") {
    closers_.clear();
    return false;
  }
  if (next == closers_.back()) {
    text_.advance(1);
    closers_.pop_back();
    return false;
  }
  if (next == kEnd || next == '}' || next == ']') fail("another bracket");
  return true;
}

std::string_view JsonScanner::key() {
  if (peek() == '"') return string(Place::Key);
  // PyTorch 1.4 left out the first quote of "tid".
  size_t size = 0;
  while (std::isalnum(text_.at(size)) != 0) ++size;
  const size_t colon = past_blanks(size + (text_.at(size) == '"' ? 1 : 0));
  if (size == 0 || text_.at(colon) != ':') fail("a name in quotes");
  is_mended_ = true;
  const std::string_view name = text_.loaded().substr(0, size);
  text_.advance(colon + 1);
  return name;
}

std::string_view JsonScanner::scalar() {
  return peek() != '"' ? word() : string(closers_.back() == '}' ? Place::Member : Place::Element);
}

void JsonScanner::skip() {
  const int first = peek();
  if (first != '{' && first != '[') {
    scalar();
    return;
  }
  for (enter(); has_entry(); skip()) {
    if (first == '{') key();
  }
}

std::string_view JsonScanner::scalar_or_nothing() {
  if (const int first = peek(); first != '{' && first != '[') return scalar();
  skip();
  return {};
}

std::string_view JsonScanner::word() {
  static constexpr std::array<bool, 256> kIsPart = [] {
    std::array<bool, 256> is_part{};
    std::fill(is_part.begin() + ' ', is_part.end(), true);
    for (const char mark : std::string_view(",\"{}[]")) is_part[static_cast<unsigned char>(mark)] = false;
    return is_part;
  }();
  size_t size = 0;
  for (int letter = 0; (letter = text_.at(size)) != kEnd && kIsPart[letter];) {
    const std::string_view loaded = text_.loaded();
    while (size < loaded.size() && kIsPart[static_cast<unsigned char>(loaded[size])]) ++size;
  }
  // Only a member's value can be missing.
  if (size == 0 && !(closers_.back() == '}' && is_one_of(text_.at(0), ",}"))) fail("a value");
  std::string_view word = text_.loaded().substr(0, size);
  text_.advance(size);
  while (word.ends_with(' ')) word.remove_suffix(1);
  is_mended_ |= !is_standard_word(word);
  return word == "null" ? "" : word;
}

size_t JsonScanner::past_blanks(size_t at) {
  while (is_blank(text_.at(at))) ++at;
  return at;
}

// Stops at or before the next quote, backslash or control character. It looks at eight letters at a time.
size_t JsonScanner::past_plain_letters(size_t at) {
  constexpr uint64_t kOnes = 0x0101010101010101U;
  const std::string_view loaded = text_.loaded();
  for (uint64_t word = 0; at + sizeof word <= loaded.size(); at += sizeof word) {
    std::memcpy(&word, loaded.data() + at, sizeof word);
    const uint64_t wrapped = ((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes) | (word - kOnes * ' ');
    if (const uint64_t marks = wrapped & ~word & kOnes * 0x80; marks != 0)
      return std::endian::native == std::endian::little ? at + std::countr_zero(marks) / 8 : at;
  }
  return at;
}

// A name and its colon. One that is very long, or is cut short, gets the benefit of the doubt.
bool JsonScanner::is_key_at(size_t at) {
  constexpr size_t kLongestChecked = 256;
  const size_t limit = at + kLongestChecked;
  if (text_.at(at) == '"') {
    for (at = past_plain_letters(at + 1); at < limit && text_.at(at) != '"' && text_.at(at) != kEnd;)
      at += text_.at(at) == '\\' ? 2 : 1;
  } else {
    while (at < limit && std::isalnum(text_.at(at)) != 0) ++at;
    if (text_.at(at) != '"') return text_.at(at) == kEnd;
  }
  if (at >= limit) return true;
  const int next = text_.at(past_blanks(at + 1));
  return next == ':' || next == kEnd;
}

// Whether JSON can go on as it does after this quote.
bool JsonScanner::can_end_string(size_t quote, Place place) {
  const size_t mark_at = past_blanks(quote + 1);
  const int mark = text_.at(mark_at);
  if (mark == kEnd) return true;
  if (place == Place::Key) return mark == ':';
  const int closer = place == Place::Member ? '}' : ']';
  if (mark != ',' && mark != closer) return false;
  const size_t next_at = past_blanks(mark_at + 1);
  const int next = text_.at(next_at);
  if (next == kEnd) return true;
  if (mark == closer) return is_one_of(next, ",{}[]");
  if (next == closer || next == ',') return true;
  return place == Place::Member ? is_key_at(next_at) : is_one_of(next, "\"[{-0123456789tfniNI");
}

// For a writer that escaped nothing. A name may itself hold JSON, so a quote that pairs with an earlier one inside
// brackets ends nothing, unless the event's "pid" follows.
size_t JsonScanner::end_of_unescaped_string(Place place) {
  bool is_in_quotes = false;
  int64_t open_brackets = 0;
  for (size_t at = 1;; ++at) {
    const int letter = text_.at(at);
    if (letter == kEnd) throw Damage("it is cut short");
    if (!is_in_quotes && is_one_of(letter, "([{")) ++open_brackets;
    if (!is_in_quotes && is_one_of(letter, ")]}")) --open_brackets;
    if (letter != '"') continue;
    if (can_end_string(at, place)) {
      constexpr std::string_view kNextField = "\"pid\"";
      const size_t next_at = past_blanks(at + 2);
      const bool is_last =
          text_.at(next_at + kNextField.size()) == kEnd || text_.loaded().substr(next_at).starts_with(kNextField);
      if (!is_in_quotes || open_brackets <= 0 || is_last) return at;
    }
    is_in_quotes = !is_in_quotes;
  }
}

std::string_view JsonScanner::string(Place place) {
  const size_t end = past_plain_letters(1);
  const bool is_key = place == Place::Key;
  if (text_.at(end) != '"' || !(is_key ? text_.at(end + 1) == ':' : can_end_string(end, place)))
    return unusual_string(place);
  const std::string_view raw(text_.loaded().data() + 1, end - 1);
  text_.advance(end + (is_key ? 2 : 1));
  return raw;
}

std::string_view JsonScanner::unusual_string(Place place) {
  size_t end = 1;
  bool has_backslash = false;
  for (int letter = 0; (letter = text_.at(end = past_plain_letters(end))) != '"' && letter != kEnd; ++end) {
    if (letter < ' ') is_mended_ = true;
    if (letter != '\\') continue;
    has_backslash = true;
    ++end;
  }
  if (text_.at(end) == kEnd || !can_end_string(end, place)) {
    end = end_of_unescaped_string(place);
    is_mended_ = true;
    has_backslash = true;
  }
  // A key takes its colon with it.
  size_t past_end = end + 1;
  if (place == Place::Key) {
    past_end = past_blanks(past_end);
    if (text_.at(past_end++) == kEnd) throw Damage("it is cut short");
  }
  const std::string_view raw = text_.loaded().substr(1, end - 1);
  text_.advance(past_end);
  if (!has_backslash) return raw;
  if (unescape(raw, decoded_) && (decoded_ == raw || !has_control_in_python_path(decoded_))) return decoded_;
  is_mended_ = true;
  return raw;
}

}  // namespace wg::capture
