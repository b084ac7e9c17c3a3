#include "capture/analysis/kernels/kernel_coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

std::string describe_unsampled(const KernelChecks& checks) {
  std::vector<std::string> parts;
  const auto add = [&](int64_t count, const char* one, const char* many) {
    if (count > 0) parts.push_back(counted(count, one, many));
  };
  const auto is_partial = [](const PassCheck& check) { return !check.unexamined.empty(); };
  add(std::ranges::count_if(checks.passes, is_partial), "pass was examined in part", "passes were examined in part");
  add(checks.left_out_passes, "pass with other arguments or inputs was not emulated",
      "passes with other arguments or inputs were not emulated");
  add(std::ssize(checks.passes) - std::ranges::count_if(checks.passes, &PassCheck::was_run), "kernel was not emulated",
      "kernels were not emulated");
  return join(parts, "; ");
}

}  // namespace

std::string name_of_checked_pass(const Reader& reader, Id pass) {
  return fmt::format("pass {} ({})", pass, reader.launch(reader.pass(pass).launch).name);
}

void add_kernel_coverage(const Reader& reader, const KernelChecks& all, Coverage& coverage) {
  const std::vector<PassCheck>& checks = all.passes;
  const bool has_run = std::ranges::any_of(checks, &PassCheck::was_run);
  const auto is_short = [&](const PassCheck& check) {
    return !has_run || check.outcome == PassCheck::Outcome::Partial || check.outcome == PassCheck::Outcome::NotRun;
  };
  coverage.has_looked |= has_run;
  coverage.unsampled = describe_unsampled(all);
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
