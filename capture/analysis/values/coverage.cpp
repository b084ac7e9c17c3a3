#include "capture/analysis/values/coverage.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "capture/analysis/values/pass_role.h"
#include "capture/store/fact_reader.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// The losses that stand for GPU work which ran and is not among the passes.
constexpr std::array<std::string_view, 6> kLostWork{"commands",  "command buffers", "dropped",
                                                    "malformed", "outlived",        "unrecorded"};

int64_t count_passes(const Reader& reader) {
  int64_t count = 0;
  for (const Run& run : reader.runs()) count += run.pass_count;
  return count;
}

CoverageGap gap_of(const Reader& reader, const Unsearched& unsearched) {
  const Pass pass = reader.pass(unsearched.first_pass);
  const std::optional<Binding> binding = unsearched.slot ? reader.binding(pass, *unsearched.slot) : std::nullopt;
  return {.first_pass = pass.id,
          .count = unsearched.pass_count,
          .kernel = reader.launch(pass.launch).name,
          .slot = unsearched.slot,
          .binding = binding ? name_or_place(*binding) : "",
          .reason = unsearched.reason.empty() ? "its element type is unknown" : unsearched.reason};
}

std::string why_nothing_was_examined(const Reader& reader) {
  if (const auto loss = std::ranges::find(reader.losses(), "unexamined", &Loss::kind); loss != reader.losses().end())
    return loss->detail;
  if (count_passes(reader) == 0 && reader.complete()) return "it has no passes, and its report says why";
  if (!reader.complete() && (reader.has_snapshots() || !reader.tensors().empty()))
    return "its run ended before every pass had been examined: run it again";
  if (reader.info("snapshots") == "chosen") return "no pass was chosen for snapshots: see --only and --passes";
  if (reader.info("snapshots") == "all") return "no pass got snapshots, and its losses say why";
  return "no values were kept: run or record its program with --buffers stats or --buffers all";
}

// Empty where the program ended well, and all of it was recorded.
std::string why_cut_short(const Reader& reader) {
  const std::string status = reader.info("exit_status");
  if (!status.empty() && status != "0") {
    return fmt::format(
        "its program failed or was cut short, with exit status {}, and only the passes that finished were examined",
        status);
  }
  if (reader.complete()) return {};
  for (const Loss& loss : reader.losses()) {
    if (loss.kind == "outlived" || loss.kind == "spool" || loss.kind == "in_flight")
      return "it is incomplete: " + loss.detail;
  }
  return "its recording was cut short, and only the passes that finished were examined";
}

// The source has examined its passes itself, or none were.
Coverage stated_coverage(const Reader& reader) {
  Coverage coverage{.method = reader.info("examined")};
  coverage.has_looked = !coverage.method.empty();
  (coverage.has_looked ? coverage.examined_passes : coverage.unexamined_passes) = count_passes(reader);
  if (!coverage.has_looked) {
    coverage.shortfall = why_nothing_was_examined(reader);
  } else if (!reader.complete()) {
    coverage.shortfall = "its run did not finish: run it again";
  }
  return coverage;
}

}  // namespace

std::string name_or_place(const Binding& binding) {
  return binding.name.empty() ? describe(binding.location) : binding.name;
}

std::string describe(const CoverageGap& gap) {
  if (gap.first_pass == 0) return fmt::format("{} ({})", gap.reason, gap.count);
  const std::string slot =
      gap.slot ? fmt::format("slot {}{} of ", *gap.slot, gap.binding.empty() ? "" : " (" + gap.binding + ")") : "";
  const std::string passes = gap.count == 1 ? "" : fmt::format("{} passes from ", gap.count);
  return fmt::format("{}{}, in {}pass {}: {}", slot, gap.kernel, passes, gap.first_pass, gap.reason);
}

bool sees_all_writes(const Reader& reader) {
  return reader.info("snapshots") != "chosen" && reader.info("part").empty();
}

Coverage find_coverage(const Reader& reader, const FactReader& facts, std::vector<CoverageGap> doubts,
                       int64_t doubtful_passes) {
  const int64_t inspected = facts.inspected_count();
  if (inspected == 0) return stated_coverage(reader);

  const int64_t passes = std::max(count_passes(reader), inspected);
  Coverage coverage{.part = reader.info("part"), .gaps = std::move(doubts), .has_looked = true};
  coverage.examined_passes = inspected - facts.unsearched_count() - doubtful_passes;
  coverage.unexamined_passes = passes - coverage.examined_passes;
  if (coverage.examined_passes > 0 && reader.complete()) coverage.method = "values";

  const std::vector<Unsearched> all_unsearched = facts.unsearched();
  const std::set<Id> only_tried = all_unsearched.empty() ? std::set<Id>() : PassRoles(reader).trial_kernels();
  for (const Unsearched& unsearched : all_unsearched) {
    if (!only_tried.contains(reader.launch(reader.pass(unsearched.first_pass).launch).kernel))
      coverage.gaps.push_back(gap_of(reader, unsearched));
  }
  std::ranges::stable_sort(coverage.gaps, {}, &CoverageGap::first_pass);
  if (reader.info("snapshots") != "all") {
    coverage.left_out_passes = passes - inspected;
  } else if (passes > inspected) {
    coverage.gaps.push_back({.count = passes - inspected, .reason = "passes got no snapshots"});
  }
  for (const Loss& loss : reader.losses()) {
    if (std::ranges::count(kLostWork, loss.kind) > 0)
      coverage.gaps.push_back({.count = loss.count, .reason = loss.detail});
  }

  coverage.shortfall = why_cut_short(reader);
  if (coverage.shortfall.empty() && !coverage.gaps.empty()) {
    const int64_t others = std::ssize(coverage.gaps) - 1;
    coverage.shortfall =
        fmt::format("not all that the passes write could be examined: {}{}", describe(coverage.gaps[0]),
                    others > 0 ? fmt::format("; and {} more", others) : "");
  }
  return coverage;
}

}  // namespace wg::capture
