#include "capture/code/links.h"

namespace wg::capture {
namespace {

// 0 where unknown.
int origin_of(const std::vector<int>& origins, int line) { return line <= std::ssize(origins) ? origins[line - 1] : 0; }

std::vector<int> lines_from(const std::vector<int>& origins, int origin) {
  std::vector<int> lines;
  for (int line = 1; origin != 0 && line <= std::ssize(origins); ++line) {
    if (origins[line - 1] == origin) lines.push_back(line);
  }
  return lines;
}

std::vector<int> only(int line) { return line == 0 ? std::vector<int>() : std::vector{line}; }

}  // namespace

std::vector<int> linked_lines(const CodeUnit& unit, const StageResult& from, int line, const StageResult& to) {
  if (from.failed || to.failed) return {};
  // Each target has its own PTX, where there is a source to make it from.
  if (from.target == to.target || targets_of(unit, "ptx").empty()) {
    std::vector<int> direct;
    if (from.listing.stage == "ptx") direct = lines_from(to.ptx_lines, line);
    if (to.listing.stage == "ptx") direct = only(origin_of(from.ptx_lines, line));
    if (!direct.empty()) return direct;
  }
  const int source = is_source_stage(from.listing.stage) ? line : origin_of(from.listing.source_lines, line);
  return is_source_stage(to.listing.stage) ? only(source) : lines_from(to.listing.source_lines, source);
}

}  // namespace wg::capture
