#include "capture/sources/program/kernel_source.h"

#include <algorithm>
#include <filesystem>

#include "capture/store/source_files.h"
#include "engine/base/error.h"
#include "engine/cubin/lines.h"

namespace wg::capture {

void keep_kernel_source(Writer& writer, Id kernel, std::string_view cubin, const std::string& symbol) {
  constexpr uintmax_t kMostBytes = 4 << 20;
  const CubinLines lines = cubin_lines(cubin, symbol);
  const auto first = std::ranges::find_if(lines.rows, [](const CubinLines::Row& row) { return row.location != 0; });
  if (first == lines.rows.end()) return;
  uint32_t outermost = first->location;
  while (lines.locations[outermost].inlined_at != 0) outermost = lines.locations[outermost].inlined_at;
  const uint32_t file = lines.locations[outermost].file;
  const std::string& path = lines.files[file];

  std::error_code absent;
  const uintmax_t size = std::filesystem::file_size(path, absent);
  if (absent || size == 0 || size > kMostBytes) return;
  if (lines.file_sizes[file] != 0 && lines.file_sizes[file] != size) {
    return writer.add_loss(
        {"source", 1, fmt::format("{} has changed since its kernels were compiled, so it was not kept", path)});
  }
  std::string text;
  try {
    text = as_text(map_file(path).span);
  } catch (const Error&) {
    return;
  }
  writer.add_code(kernel, {"source", std::move(text)});
  set_source_path(writer.next_record(), kernel, path);
}

}  // namespace wg::capture
