// The text of the messages that a shader has left in its buffer of prints.
#include <fmt/printf.h>

#include <bit>
#include <cstring>
#include <regex>

#include "capture/sources/replay/shader_prints.h"

namespace wg::capture {
namespace {

// `options` are printf's flags, width and precision. An integer conversion shows a float's bits.
std::string format_number(const std::string& options, char conversion, const ShaderPrints::Argument& type,
                          uint64_t bits) {
  const auto low = static_cast<uint32_t>(bits);
  const int64_t integer = type.is_wide ? static_cast<int64_t>(bits) : static_cast<int32_t>(low);
  const std::string format = "%" + options + conversion;
  if (conversion == 'd' || conversion == 'i') return fmt::sprintf(format, integer);
  if (std::string_view("ouxX").find(conversion) != std::string_view::npos) return fmt::sprintf(format, bits);
  if (type.is_float)
    return fmt::sprintf(format, type.is_wide ? std::bit_cast<double>(bits) : std::bit_cast<float>(low));
  return fmt::sprintf(format, type.is_signed ? static_cast<double>(integer) : static_cast<double>(bits));
}

// A part of a format: plain text, and then perhaps a conversion.
struct Piece {
  std::string text;
  std::string options;
  char conversion = 0;
};

// As C's, and also "%v3f" for a vector and "%ul" for 64 bits. The arguments' own types say both.
std::vector<Piece> parse_format(const std::string& format) {
  static const std::regex conversion(
      R"(%(?:%|([-+ #0]{0,5}\d{0,3}(?:\.\d{1,3})?)(?:v[234])?l{0,2}(ul|[diouxXaAeEfFgG])))");
  std::vector<Piece> pieces;
  std::string rest = format;
  for (std::smatch found; std::regex_search(rest, found, conversion); rest = found.suffix()) {
    pieces.push_back(found[2].matched ? Piece{found.prefix(), found[1], *found[2].first}
                                      : Piece{found.prefix().str() + "%"});
  }
  pieces.push_back({rest});
  return pieces;
}

std::string format_message(const std::vector<Piece>& pieces, const ShaderPrints::Call& call, const std::byte* values) {
  std::string text;
  auto argument = call.arguments.begin();
  for (const Piece& piece : pieces) {
    text += piece.text;
    if (piece.conversion == 0 || argument == call.arguments.end()) continue;
    const size_t width = argument->is_wide ? 8 : 4;
    for (uint32_t component = 0; component < argument->components; ++component, values += width) {
      uint64_t bits = 0;
      std::memcpy(&bits, values, width);
      text += (component > 0 ? ", " : "") + format_number(piece.options, piece.conversion, *argument, bits);
    }
    ++argument;
  }
  return text.ends_with('\n') ? text : text + "\n";
}

}  // namespace

std::string ShaderPrints::read(ByteSpan buffer) const {
  const auto word_at = [&](size_t index) {
    uint32_t word = 0;
    std::memcpy(&word, &buffer[index * 4], sizeof word);
    return word;
  };
  std::vector<std::vector<Piece>> formats;
  formats.reserve(calls.size());
  for (const Call& call : calls) formats.push_back(parse_format(call.format));
  std::string text;
  const uint32_t count = word_at(0);
  for (size_t message = 0; message < std::min(count, kMostMessages); ++message) {
    const size_t start = 1 + message * message_words;
    if (const uint32_t call = word_at(start); call < calls.size())
      text += format_message(formats[call], calls[call], &buffer[(start + 1) * 4]);
  }
  if (count > kMostMessages) text += fmt::format("... and {} more\n", count - kMostMessages);
  return text;
}

}  // namespace wg::capture
