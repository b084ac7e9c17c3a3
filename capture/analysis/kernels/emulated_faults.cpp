#include "capture/analysis/kernels/emulated_faults.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/kernels/kernel_coverage.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

EmulatedFault emulated_fault_of(const KernelFinding& finding) {
  const auto quote = [](const CodePlace& place) {
    return describe(place) + (place.text.empty() ? "" : ":  " + place.text);
  };
  EmulatedFault told{finding.fault, finding.headline};
  told.facts.emplace_back("Line", quote(finding.place));
  if (finding.other_place && describe(*finding.other_place) != describe(finding.place))
    told.facts.emplace_back("Other line", quote(*finding.other_place));
  if (finding.source) told.facts.emplace_back("Made by", describe(*finding.source));
  return told;
}

std::string describe_emulated(const std::vector<PassCheck>& checks) {
  int64_t passes = 0;
  uint64_t workgroups = 0;
  uint64_t emulated = 0;
  for (const PassCheck& check : checks) {
    if (!check.was_run()) continue;
    ++passes;
    workgroups += check.workgroups;
    emulated += check.emulated_workgroups;
  }
  return fmt::format("Emulated {}, with {} of {}.", counted(passes, "pass", "passes"), emulated,
                     counted(static_cast<int64_t>(workgroups), "workgroup", "workgroups"));
}

}  // namespace

EmulatedFaults find_emulated_faults(const Reader& reader, FaultList& found, const Progress& progress) {
  const KernelChecks checks = check_kernels(reader, found.faults, {}, progress);
  add_kernel_coverage(reader, checks, found.coverage);
  EmulatedFaults emulated{.extent = describe_emulated(checks.passes)};
  if (!found.coverage.unsampled.empty()) emulated.extent += " " + found.coverage.unsampled + ".";
  for (const PassCheck& check : checks.passes)
    std::ranges::transform(check.findings, std::back_inserter(emulated.faults), emulated_fault_of);
  return emulated;
}

}  // namespace wg::capture
