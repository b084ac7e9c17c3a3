// Compiled kernels and tunings on disk, under $XDG_CACHE_HOME/warpglass or ~/.cache/warpglass.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace wg {

// What `make` gave for this key before, or gives now. The key must hold all that the result depends on. An entry that
// is damaged or cannot be saved costs only the time to make it again.
std::string cached(const std::string& key, const std::function<std::string()>& make);

// The two halves of that, for an entry that can change.
std::optional<std::string> read_cache(const std::string& key);
void write_cache(const std::string& key, const std::string& content);

}  // namespace wg
