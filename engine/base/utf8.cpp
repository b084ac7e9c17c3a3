#include "engine/base/utf8.h"

#include <array>
#include <bit>

namespace wg {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }
bool is_scalar(char32_t code) { return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF); }

size_t encoded_size(char32_t code) {
  if (code < 0x80) return 1;
  if (code < 0x800) return 2;
  return code < 0x10000 ? 3 : 4;
}

// Of the text's first character, or 0 where that is ill-formed.
size_t first_character_size(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return 0;
  char32_t code = lead & (0x7FU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  return is_scalar(code) && encoded_size(code) == size ? size : 0;
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array kLeads{0x00U, 0xC0U, 0xE0U, 0xF0U};
  if (!is_scalar(code)) code = kReplacement;
  size_t following = encoded_size(code) - 1;
  text += static_cast<char>(kLeads[following] | code >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80U | (code >> (6 * following) & 0x3FU));
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  size_t good_bytes = 0;
  while (good_bytes < text.size()) {
    if (const size_t size = first_character_size(text.substr(good_bytes)); size > 0) {
      good_bytes += size;
      continue;
    }
    append_utf8(valid.append(text.substr(0, good_bytes)), kReplacement);
    text.remove_prefix(good_bytes + 1);
    good_bytes = 0;
  }
  valid.append(text);
  return valid;
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

std::string_view utf8_prefix(std::string_view text, size_t most_bytes) {
  while (most_bytes > 0 && most_bytes < text.size() && is_continuation(text[most_bytes])) --most_bytes;
  return text.substr(0, most_bytes);
}

}  // namespace wg
