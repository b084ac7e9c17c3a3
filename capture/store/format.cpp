#include "capture/store/format.h"

#include <fmt/format.h>

#include <charconv>

#include "engine/base/error.h"

namespace wg {
std::string_view schema_resource(std::string_view file_name);
}

namespace wg::capture {
namespace {

constexpr size_t kMaxRank = 64;

}  // namespace

std::string schema_script() {
  return fmt::format(
      "PRAGMA application_id = {0}; PRAGMA user_version = {1}; {2} {3} {4} {5} {6} {7}"
      "INSERT INTO info VALUES ('format_version', '{1}');",
      kApplicationId, kFormatVersion, schema_resource("tables.sql"), schema_resource("value_facts.sql"),
      schema_resource("views.sql"), schema_resource("code_facts.sql"), schema_resource("memory.sql"),
      schema_resource("halts.sql"));
}

std::string_view name_of(ScopeKind kind) {
  if (kind == ScopeKind::Operator) return "operator";
  return kind == ScopeKind::Module ? "module" : "range";
}

std::string_view name_of(RunKind kind) {
  switch (kind) {
    case RunKind::Uninstrumented: return "bare";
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

std::string encode_tensor_shape(const Shape& shape) {
  if (shape.size() > kMaxRank)
    throw bad_input("a tensor has {} axes, and a capture holds at most {}", shape.size(), kMaxRank);
  return encode_shape(shape);
}

Shape decode_shape(std::string_view text) {
  Shape shape = decode_integers(text, kMaxRank);
  element_count(shape);
  return shape;
}

std::string encode_words(const std::vector<std::string>& words) {
  std::string bytes;
  for (const std::string& word : words) bytes += word + '\0';
  return bytes;
}

std::vector<std::string> decode_words(std::string_view bytes) {
  std::vector<std::string> words;
  for (size_t end = 0; (end = bytes.find('\0')) != std::string_view::npos; bytes.remove_prefix(end + 1))
    words.emplace_back(bytes.substr(0, end));
  return words;
}

ScopeKind decode_scope_kind(std::string_view name) {
  for (const ScopeKind kind : {ScopeKind::Range, ScopeKind::Module, ScopeKind::Operator}) {
    if (name_of(kind) == name) return kind;
  }
  throw bad_input("the capture holds a scope of the unknown kind '{}'", name);
}

RunKind decode_run_kind(std::string_view name) {
  for (const RunKind kind : {RunKind::Uninstrumented, RunKind::Timed, RunKind::Values, RunKind::Recorded}) {
    if (name_of(kind) == name) return kind;
  }
  throw bad_input("the capture holds a run of the unknown kind '{}'", name);
}

DType decode_dtype(std::string_view name) {
  if (const auto dtype = parse_dtype(name)) return *dtype;
  throw bad_input("the capture holds the unknown element type '{}'", name);
}

}  // namespace wg::capture
