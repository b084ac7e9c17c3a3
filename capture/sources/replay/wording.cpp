// A replay's verdicts in words.
#include <fmt/format.h>

#include <algorithm>

#include "capture/sources/replay/replay.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

Fault fault_at(const Scene::Slot& slot, std::string kind, int64_t count, std::optional<int64_t> element,
               std::string detail) {
  Fault fault{.kind = std::move(kind),
              .slot = slot.binding.slot,
              .element = element,
              .tensor = slot.name,
              .count = count,
              .detail = std::move(detail)};
  if (element) fault.index = unravel(*element, slot.layout.shape);
  return fault;
}

Fault mismatch(const Scene::Slot& slot, const SlotVerdict& verdict, std::string_view who, std::string_view other) {
  if (std::isnan(verdict.error)) {
    return fault_at(slot, "mismatch", 0, std::nullopt,
                    fmt::format("{} gives other bytes than {}, which kept only their hash.", who, other));
  }
  return fault_at(
      slot, "mismatch", verdict.differing.count, verdict.differing.first,
      fmt::format("{} differs from {} in {}, with an error of {:.1e} against a tolerance of {:g}. The worst "
                  "is [{}], with {:.6g} for {:.6g}.",
                  who, other, counted(verdict.differing.count, "element", "elements"), verdict.error, verdict.tolerance,
                  fmt::join(unravel(verdict.worst, slot.layout.shape), ", "), verdict.actual, verdict.expected));
}

Fault overrun(const Scene& scene, const Overrun& found, std::string_view who) {
  const Scene::Slot& slot =
      *std::ranges::find(scene.slots, found.slot, [](const Scene::Slot& one) { return one.binding.slot; });
  const int64_t past = found.first_byte - slot.binding.size;
  const std::string where =
      past >= 0
          ? fmt::format("starting {} past its end", counted(past, "byte", "bytes"))
          : (found.first_byte < 0 ? fmt::format("starting {} before it", counted(-found.first_byte, "byte", "bytes"))
                                  : "inside it, though the pass only reads it");
  return fault_at(slot, "overrun", found.bytes, std::nullopt,
                  fmt::format("{} writes {} {}.", who, counted(found.bytes, "byte", "bytes"),
                              past == 0 ? "just past its end" : where));
}

bool has_expectation(const Replay& replay, size_t slot) {
  return std::ranges::count(replay.expectations, slot, &Expectation::slot) > 0;
}

// Where the edit departs from the original. Those that are no fault are notes.
std::vector<Fault> departures_of(const Replay& replay) {
  std::vector<Fault> found;
  const auto add = [&](Fault fault, bool is_fault) {
    if (!is_fault) {
      fault.kind = "difference";
      fault.severity = Severity::Note;
    }
    found.push_back(std::move(fault));
  };
  for (const SlotVerdict& verdict : replay.edited ? replay.edited->verdicts : std::vector<SlotVerdict>()) {
    const Scene::Slot& slot = replay.scene.slots[verdict.slot];
    if (!verdict.is_within_tolerance())
      add(mismatch(slot, verdict, "The edit", "the original"), replay.holds_edit_to_original);
    if (const auto [count, first] = verdict.unwritten; count > 0) {
      add(fault_at(slot, "unwritten", count, first,
                   fmt::format("The edit leaves {} unwritten.", counted(count, "element", "elements"))),
          !has_expectation(replay, verdict.slot));
      found.back().advice = "If the work of a workgroup has changed, give the grid that fits it.";
    }
    if (const auto [count, first] = verdict.stray; count > 0) {
      const bool is_fault = replay.holds_edit_to_original;
      add(fault_at(
              slot, "overrun", is_fault ? size_in_bytes(slot.layout.dtype, count) : count, first,
              fmt::format("The edit writes {} that the original leaves alone.", counted(count, "element", "elements"))),
          is_fault);
    }
  }
  return found;
}

std::vector<Fault> unmet_expectations(const Replay& replay) {
  std::vector<Fault> faults;
  for (size_t index = 0; index < replay.against_expectations.size(); ++index) {
    const SlotVerdict& verdict = replay.against_expectations[index];
    if (verdict.is_within_tolerance()) continue;
    const Expectation& expected = replay.expectations[index];
    Scene::Slot slot = replay.scene.slots[verdict.slot];
    slot.layout.shape = expected.values.shape;
    faults.push_back(mismatch(slot, verdict, replay.edited ? "The edit" : "The kernel", expected.path));
  }
  return faults;
}

std::string describe_match(const std::vector<SlotVerdict>& verdicts, std::string_view other) {
  if (verdicts.empty()) return "It writes only a library's workspace, so no values were compared.";
  double error = 0;
  for (const SlotVerdict& verdict : verdicts) error = std::max(error, verdict.error);
  return std::ranges::all_of(verdicts, &SlotVerdict::is_identical)
             ? fmt::format("Its bytes are identical to {}.", other)
             : fmt::format("Its values match {} within the tolerance, with an error of {:.1e}.", other, error);
}

}  // namespace

std::vector<Fault> differences_of(const Replay& replay) {
  std::vector<Fault> differences = departures_of(replay);
  std::erase_if(differences, [](const Fault& one) { return one.severity != Severity::Note; });
  return differences;
}

std::vector<Fault> faults_of(const Replay& replay) {
  const Scene& scene = replay.scene;
  const std::vector<Overrun>& old_overruns = replay.original.outcome.overruns;
  std::vector<Fault> faults = unmet_expectations(replay);
  for (const SlotVerdict& verdict : replay.original.verdicts) {
    if (verdict.is_within_tolerance()) continue;
    faults.push_back(mismatch(scene.slots[verdict.slot], verdict, "The original kernel", "the capture"));
    faults.back().advice = "It may race, or depend on the device or on something that a capture does not hold.";
    if (!scene.gaps.empty()) faults.back().advice = "The kernel may be sound, since " + scene.gaps[0] + ".";
    if (replay.edited || !scene.gaps.empty()) faults.back().severity = Severity::Warning;
  }
  for (const Overrun& found : old_overruns) {
    faults.push_back(overrun(scene, found, "The original kernel"));
    // A program that has robust access on may do so on purpose.
    if (replay.edited || !scene.has_exact_bindings()) faults.back().severity = Severity::Warning;
  }
  if (!replay.edited) return faults;
  for (Fault& departure : departures_of(replay)) {
    if (departure.severity == Severity::Fault) faults.push_back(std::move(departure));
  }
  for (const Overrun& found : replay.edited->outcome.overruns) {
    const auto old = std::ranges::find(old_overruns, found.slot, &Overrun::slot);
    if (old == old_overruns.end() || found.bytes > old->bytes) faults.push_back(overrun(scene, found, "The edit"));
  }
  std::ranges::stable_sort(faults, std::greater(), &Fault::severity);
  return faults;
}

std::vector<std::string> summarise(const Replay& replay) {
  std::vector<std::string> sentences;
  const Replay::Version& last = replay.edited ? *replay.edited : replay.original;
  if (replay.edited) {
    const auto old_ns = static_cast<double>(std::max<int64_t>(replay.original.median_ns(), 1));
    const auto new_ns = static_cast<double>(std::max<int64_t>(last.median_ns(), 1));
    const double noise_ns =
        std::max(static_cast<double>(replay.original.spread_ns() + last.spread_ns()) / 2, old_ns / 100);
    const std::string times = fmt::format("{} against {}", format_duration(new_ns), format_duration(old_ns));
    sentences.push_back(std::abs(new_ns - old_ns) <= noise_ns
                            ? fmt::format("The edit is as fast as the original, within the noise: {}.", times)
                            : fmt::format("The edit is {:.2f} times as {}: {}.",
                                          std::max(new_ns / old_ns, old_ns / new_ns), new_ns < old_ns ? "fast" : "slow",
                                          times));
  }
  if (std::ranges::any_of(faults_of(replay), [](const Fault& fault) { return fault.severity == Severity::Fault; }))
    return sentences;
  const bool is_reproduced = std::ranges::all_of(replay.original.verdicts, &SlotVerdict::is_within_tolerance);
  if (differences_of(replay).empty() && (replay.edited || is_reproduced))
    sentences.push_back(describe_match(last.verdicts, replay.edited ? "the original's" : "the captured ones"));
  if (!replay.expectations.empty())
    sentences.push_back(describe_match(replay.against_expectations, "the expected ones"));
  return sentences;
}

}  // namespace wg::capture
