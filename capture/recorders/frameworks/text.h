// Reads the text that frameworks write for profilers.
#pragma once

#include <string_view>

namespace wg::frameworks {

// From the first `start` to the next `end`, or else to the end of the text. Empty where there is no `start`.
inline std::string_view between(std::string_view text, std::string_view start, std::string_view end) {
  const size_t found = text.find(start);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(found + start.size());
  return text.substr(0, text.find(end));
}

}  // namespace wg::frameworks
