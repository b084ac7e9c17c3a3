#include "capture/analysis/kernels/kernel_coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"

namespace wg::capture {

std::string name_of_checked_pass(const Reader& reader, Id pass) {
  return fmt::format("pass {} ({})", pass, reader.launch(reader.pass(pass).launch).name);
}

void add_kernel_coverage(const Reader& reader, const std::vector<PassCheck>& checks, Coverage& coverage) {
  const bool has_run = std::ranges::any_of(checks, &PassCheck::was_run);
  const auto is_short = [&](const PassCheck& check) {
    return !has_run || check.outcome == PassCheck::Outcome::Partial || check.outcome == PassCheck::Outcome::NotRun;
  };
  coverage.has_looked |= has_run;
  const auto first = std::ranges::find_if(checks, is_short);
  if (!coverage.shortfall.empty() || (has_run && first == checks.end())) return;
  if (first == checks.end()) {
    coverage.shortfall = "it has no kernel to emulate";
    return;
  }
  coverage.shortfall = fmt::format("{} not be fully emulated, such as {}: {}",
                                   counted(std::ranges::count_if(checks, is_short), "pass could", "passes could"),
                                   name_of_checked_pass(reader, first->pass), first->reason);
}

}  // namespace wg::capture
