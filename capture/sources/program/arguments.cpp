#include "capture/sources/program/arguments.h"

#include <fmt/format.h>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

constexpr int64_t kMostShown = 32;

std::string format_number(DType dtype, const std::byte* data, int64_t index) {
  if (dtype == DType::F64) return fmt::format("{}", load_real(dtype, data, index));
  if (is_float(dtype)) return fmt::format("{}", static_cast<float>(load_real(dtype, data, index)));
  const int64_t number = load_integer(dtype, data, index);
  return dtype == DType::U64 ? std::to_string(static_cast<uint64_t>(number)) : std::to_string(number);
}

std::string format_parameter(const std::string& type, ByteSpan bytes) {
  const std::optional<DType> dtype = parse_dtype(type);
  const int64_t width = type == "pointer" ? 8 : (dtype ? size_in_bytes(*dtype, 1) : 1);
  const int64_t count = std::ssize(bytes) / width;
  std::vector<std::string> parts;
  for (int64_t i = 0; i < std::min(count, kMostShown); ++i) {
    if (dtype) {
      parts.push_back(format_number(*dtype, bytes.data(), i));
    } else {
      parts.push_back(width == 8
                          ? fmt::format("{:#x}", static_cast<uint64_t>(load_integer(DType::U64, bytes.data(), i)))
                          : fmt::format("{:02x}", std::to_integer<int>(bytes[i])));
    }
  }
  if (count > kMostShown) parts.emplace_back("…");
  return join(parts, !dtype && width == 1 ? " " : ", ");
}

}  // namespace

Arguments decode_arguments(const std::vector<spool::Parameter>& parameters, const std::string& bytes) {
  Arguments arguments{bytes};
  for (const spool::Parameter& parameter : parameters) {
    if (parameter.offset < 0 || parameter.size <= 0 || parameter.offset + parameter.size > std::ssize(bytes)) continue;
    arguments.values.emplace_back(
        parameter.name, format_parameter(parameter.dtype, as_bytes(bytes).subspan(parameter.offset, parameter.size)));
  }
  if (parameters.empty() && !bytes.empty())
    arguments.values.emplace_back("bytes", format_parameter("", as_bytes(bytes)));
  return arguments;
}

}  // namespace wg::capture
