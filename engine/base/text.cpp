#include "engine/base/text.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>

namespace wg {
namespace {

// Three significant digits under the largest unit that leaves a whole part.
std::string scaled(double value, double step, std::initializer_list<std::string_view> units, bool whole_at_first) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const double size = std::abs(value);
  const bool whole = size >= 99.95 || (whole_at_first && unit == units.begin());
  return fmt::format("{:.{}f} {}", value, whole ? 0 : (size >= 9.995 ? 1 : 2), *unit);
}

}  // namespace

std::string format_duration(double duration_ns) { return scaled(duration_ns, 1000, {"ns", "µs", "ms", "s"}, true); }

std::string format_bytes(int64_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"}, true);
}

std::string format_rate(double per_second, std::string_view unit) {
  return scaled(per_second, 1000, {"", "k", "M", "G", "T", "P"}, false).append(unit);
}

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string shell_quoted(std::string_view text) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos) return std::string(text);
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string shell_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  std::ranges::transform(words, std::back_inserter(quoted), shell_quoted);
  return join(quoted, " ");
}

bool matches_glob(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool matches_any_glob(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_glob(pattern, name); });
}

}  // namespace wg
