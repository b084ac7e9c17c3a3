// Text as UTF-8, for names that arrive as any bytes.
#pragma once

#include <string>
#include <string_view>

namespace wg {

// UTF-16 and JSON's escapes spell a large code as a pair of these.
constexpr bool is_high_surrogate(char32_t code) { return code >= 0xD800 && code < 0xDC00; }
constexpr bool is_low_surrogate(char32_t code) { return code >= 0xDC00 && code < 0xE000; }
constexpr char32_t from_surrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - 0xD800) << 10U) + (low - 0xDC00);
}

// A surrogate, or a code past Unicode's range, becomes U+FFFD.
void append_utf8(std::string& text, char32_t code);

// With U+FFFD for each byte that is no part of a well-formed character.
std::string valid_utf8(std::string_view text);

// Changes ASCII letters alone, whatever the locale.
std::string lower_case(std::string_view text);

// The longest start of the text that has at most so many bytes and splits no character.
std::string_view utf8_prefix(std::string_view text, size_t most_bytes);

}  // namespace wg
