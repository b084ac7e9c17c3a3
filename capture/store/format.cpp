#include "capture/store/format.h"

#include <fmt/format.h>

#include <charconv>

#include "engine/base/error.h"

namespace wg::capture {

std::string_view name_of(RunKind kind) {
  switch (kind) {
    case RunKind::Bare: return "bare";
    case RunKind::Timed: return "timed";
    case RunKind::Values: return "values";
    case RunKind::Recorded: break;
  }
  return "recorded";
}

std::string_view name_of(Moment moment) { return moment == Moment::Before ? "before" : "after"; }

std::string_view name_of(Severity severity) {
  if (severity == Severity::Fault) return "fault";
  return severity == Severity::Warning ? "warning" : "note";
}

std::optional<uint32_t> format_version_of(const std::string& path) {
  constexpr size_t kHeaderSize = 100;
  constexpr size_t kVersionOffset = 60;
  constexpr size_t kApplicationOffset = 68;
  const SharedBytes file = map_file(path);
  const auto word_at = [&](size_t offset) {
    uint32_t word = 0;
    for (const std::byte byte : file.span.subspan(offset, 4)) word = word << 8 | std::to_integer<uint32_t>(byte);
    return word;
  };
  if (file.span.size() < kHeaderSize || !as_text(file.span).starts_with("SQLite format 3") ||
      word_at(kApplicationOffset) != kApplicationId) {
    return std::nullopt;
  }
  return word_at(kVersionOffset);
}

std::string encode_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::vector<int64_t> decode_integers(std::string_view text, size_t most) {
  std::vector<int64_t> list;
  const char* const end = text.data() + text.size();
  for (const char* separator = text.data(); end - separator > 2 && list.size() < most;) {
    separator = std::from_chars(separator + 1, end, list.emplace_back()).ptr;
  }
  if (encode_shape(list) != text) throw bad_input("the capture holds a malformed shape or list");
  return list;
}

Shape decode_shape(std::string_view text) {
  constexpr size_t kMaxRank = 64;
  Shape shape = decode_integers(text, kMaxRank);
  element_count(shape);
  return shape;
}

RunKind decode_run_kind(std::string_view name) {
  for (const RunKind kind : {RunKind::Bare, RunKind::Timed, RunKind::Values, RunKind::Recorded}) {
    if (name_of(kind) == name) return kind;
  }
  throw bad_input("the capture holds a run of the unknown kind '{}'", name);
}

DType decode_dtype(std::string_view name) {
  if (const auto dtype = parse_dtype(name)) return *dtype;
  throw bad_input("the capture holds the unknown element type '{}'", name);
}

}  // namespace wg::capture
