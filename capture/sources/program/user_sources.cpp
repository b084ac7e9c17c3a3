#include "capture/sources/program/user_sources.h"

#include <algorithm>
#include <fstream>

#include "capture/analysis/scopes.h"
#include "capture/store/source_files.h"

namespace wg::capture {

void UserSources::keep(Writer& writer, const Stack& stack) {
  constexpr int64_t kMostBytesInAll = int64_t{16} << 20;
  // A look at the host while it imports a package meets many files that launch nothing.
  const bool is_importing =
      std::ranges::any_of(stack, [](const Frame& frame) { return frame.file.starts_with("<frozen importlib"); });
  for (const Frame& frame : stack) {
    if (is_importing && frame.file.find("-packages/") != std::string::npos) continue;
    // A relative path starts in a folder that is not known.
    if (!is_wanted || frame.line == 0 || !frame.file.starts_with('/') || !seen_.insert(frame.file).second ||
        users_frames({frame}).empty())
      continue;
    std::error_code absent;
    const auto size = static_cast<int64_t>(std::filesystem::file_size(frame.file, absent));
    if (absent || size == 0 || size > kLongestSourceText || kept_bytes_ + size > kMostBytesInAll) continue;
    std::string text(size, '\0');
    std::ifstream(frame.file, std::ios::binary).read(text.data(), size);
    if (text.find('\0') != std::string::npos || std::filesystem::last_write_time(frame.file, absent) > started_)
      continue;
    add_source_text(writer.next_record(), frame.file, text);
    texts_[frame.file] = std::move(text);
    kept_bytes_ += size;
  }
}

void UserSources::keep_again(Writer& writer) const {
  for (const auto& [file, text] : texts_) add_source_text(writer.next_record(), file, text);
}

}  // namespace wg::capture
