#include "engine/gpu/cache.h"

#include <xxhash.h>

#include <cstdlib>
#include <filesystem>

#include "engine/base/error.h"
#include "engine/base/file.h"

namespace wg {
namespace {

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != 0)
    return cache + std::string("/warpglass");
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : home + std::string("/.cache/warpglass");
}

}  // namespace

std::optional<std::string> read_cache(const std::string& key) {
  const std::string folder = cache_folder();
  if (folder.empty()) return std::nullopt;
  const std::string name = digest(key);
  try {
    const SharedBytes file = map_file(folder + "/" + name);
    const std::string_view entry = as_text(file.span);
    if (entry.size() > name.size() && entry.starts_with(digest(entry.substr(name.size()))))
      return std::string(entry.substr(name.size()));
  } catch (const Error&) {  // not made yet
  }
  return std::nullopt;
}

void write_cache(const std::string& key, const std::string& content) {
  const std::string folder = cache_folder();
  if (folder.empty()) return;
  std::error_code failed;
  std::filesystem::create_directories(folder, failed);
  try {
    write_file(folder + "/" + digest(key), as_bytes(digest(content) + content));
  } catch (const Error&) {  // a read-only home must not stop a run
  }
}

std::string cached(const std::string& key, const std::function<std::string()>& make) {
  if (std::optional<std::string> known = read_cache(key)) return std::move(*known);
  std::string made = make();
  write_cache(key, made);
  return made;
}

}  // namespace wg
