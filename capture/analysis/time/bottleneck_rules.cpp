#include "capture/analysis/time/bottleneck_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/utf8.h"

namespace wg::capture {

void LineSums::add(const std::string& source, double at_stake_ns, size_t example) {
  total_ns_ += at_stake_ns;
  Sum& sum = sums_[source];
  sum.total_ns += at_stake_ns;
  if (at_stake_ns > sum.largest_ns) sum = {sum.total_ns, at_stake_ns, example};
}

std::vector<LineAtStake> LineSums::worst() const {
  constexpr size_t kMostLines = 5;
  std::vector<LineAtStake> lines;
  for (const auto& [source, sum] : sums_) {
    if (!source.empty()) lines.push_back({source, sum.total_ns});
  }
  std::ranges::stable_sort(lines, std::greater{}, &LineAtStake::at_stake_ns);
  lines.resize(std::min(lines.size(), kMostLines));
  return lines;
}

size_t LineSums::worst_example() const {
  const auto rank = [](const auto& one) { return std::pair(!one.first.empty(), one.second.total_ns); };
  return sums_.empty() ? 0 : std::ranges::max_element(sums_, {}, rank)->second.example;
}

std::string rough_percent(double share) {
  return fmt::format("{:.{}f}%", share * 100, share > 0 && share < 0.01 ? 1 : 0);
}

std::string shortened(const std::string& name) {
  constexpr size_t kLongest = 60;
  return name.size() <= kLongest ? name : fmt::format("{}…", utf8_prefix(name, kLongest - 1));
}

}  // namespace wg::capture
