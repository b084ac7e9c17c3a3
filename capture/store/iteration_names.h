// The names of the ranges by which programs number their iterations.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <string_view>

namespace wg::capture {

// "ProfilerStep" of "ProfilerStep#12" and "iteration" of "iteration 3", but nothing of "layer 3".
inline std::string_view iteration_stem(std::string_view range) {
  if (range.empty() || std::isdigit(static_cast<unsigned char>(range.back())) == 0) return {};
  std::string_view stem = range.substr(0, range.find_last_not_of("0123456789") + 1);
  stem = stem.substr(0, stem.find_last_not_of(" #_-:=") + 1);
  std::string lower(stem);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto has_word = [&](const char* word) { return lower.find(word) != std::string::npos; };
  return std::ranges::any_of(std::array{"step", "iter", "batch", "token"}, has_word) ? stem : std::string_view();
}

// All iterations share one scope, so that what lies inside it is stored once.
inline std::string_view scope_name_of_range(std::string_view range) {
  const std::string_view stem = iteration_stem(range);
  return stem.empty() ? range : stem;
}

}  // namespace wg::capture
