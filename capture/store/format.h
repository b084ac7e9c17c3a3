// What the writer and the reader agree on, beside the schema. Private to the store.
#pragma once

#include <optional>

#include "capture/store/records.h"

namespace wg::capture {

constexpr uint32_t kApplicationId = 0x57474350;  // "WGCP"
// 1: the first format.
// 2: processes, devices, scopes and stacks; a pass has arguments and bindings of its own.
constexpr uint32_t kFormatVersion = 2;

// The SQL that makes an empty database a capture of the newest format, with no rows but its version.
std::string schema_script();

// Nothing for a file that is no capture. Judged from the header alone, since SQLite may leave side files beside a
// database that it only reads.
std::optional<uint32_t> format_version_of(const std::string& path);

// "[2,64]", which SQLite's JSON functions can read.
std::string encode_shape(const Shape& shape);
std::vector<int64_t> decode_integers(std::string_view text, size_t most);
// Throws for a tensor's shape that decode_shape would refuse.
std::string encode_tensor_shape(const Shape& shape);
Shape decode_shape(std::string_view text);
// Each word followed by a zero byte.
std::string encode_words(const std::vector<std::string>& words);
std::vector<std::string> decode_words(std::string_view bytes);
ScopeKind decode_scope_kind(std::string_view name);
RunKind decode_run_kind(std::string_view name);
DType decode_dtype(std::string_view name);

}  // namespace wg::capture
