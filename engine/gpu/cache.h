// Compiled kernels on disk, under $XDG_CACHE_HOME/warpglass or ~/.cache/warpglass.
#pragma once

#include <functional>
#include <string>

namespace wg {

// What `make` gave for this key before, or gives now. The key must hold all that the result depends on. An entry that
// is damaged or cannot be saved costs only the time to make it again.
std::string cached(const std::string& key, const std::function<std::string()>& make);

}  // namespace wg
