// Whole files in and out, with errors that name the path.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace wg {

using ByteSpan = std::span<const std::byte>;

inline ByteSpan as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view as_text(ByteSpan bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// Read-only bytes, and whatever keeps them alive. Copies share the bytes.
struct SharedBytes {
  ByteSpan span;
  std::shared_ptr<const void> owner;
};

// Maps a regular file, so that only the pages in use cost memory.
SharedBytes map_file(const std::string& path);

// Writes beside the path and renames, so that no reader sees half a file.
void write_file(const std::string& path, ByteSpan bytes);

}  // namespace wg
