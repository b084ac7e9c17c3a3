// Quantities as users read and write them, and name patterns.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace wg {

std::string format_duration(double duration_ns);                    // "41.2 µs"
std::string format_bytes(int64_t bytes);                            // "1.50 MiB"
std::string format_rate(double per_second, std::string_view unit);  // "3.02 TB/s" for the unit "B/s"

// "1 pass", "3 passes".
std::string counted(int64_t count, std::string_view one, std::string_view many);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

// As one word for a POSIX shell.
std::string shell_quoted(std::string_view text);
std::string shell_line(const std::vector<std::string>& words);

// Whether the name equals the pattern, or matches it as a shell glob in which `*` also crosses slashes.
bool matches_glob(const std::string& pattern, const std::string& name);
bool matches_any_glob(const std::vector<std::string>& patterns, const std::string& name);

}  // namespace wg
