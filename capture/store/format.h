// What the writer and the reader agree on, beside the schema. Private to the store.
#pragma once

#include <optional>

#include "capture/store/records.h"

namespace wg::capture {

constexpr uint32_t kApplicationId = 0x57474350;  // "WGCP"
// 1: the first format.
constexpr uint32_t kFormatVersion = 1;

// Nothing for a file that is no capture. Judged from the header alone, since SQLite may leave side files beside a
// database that it only reads.
std::optional<uint32_t> format_version_of(const std::string& path);

// "[2,64]", which SQLite's JSON functions can read.
std::string encode_shape(const Shape& shape);
std::vector<int64_t> decode_integers(std::string_view text, size_t most);
Shape decode_shape(std::string_view text);
RunKind decode_run_kind(std::string_view name);
DType decode_dtype(std::string_view name);

}  // namespace wg::capture
