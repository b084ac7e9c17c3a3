#include "capture/analysis/diff/missing_work.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

using Step = PassPairs::Step;

// Of A's time.
constexpr double kLeastMissingEnd = 0.05;
constexpr double kLeastMissingRepeats = 0.01;

struct Amount {
  int64_t passes = 0;
  double time_ns = 0;

  void add(const Step& step) {
    ++passes;
    time_ns += static_cast<double>(std::max<int64_t>(step.duration_ns, 0));
  }
};

// Of one side's passes.
struct Leftovers {
  Amount all;
  Amount unpaired;
  Amount end;  // After the last paired one.
};

Leftovers leftovers_of(const PassPairs& passes, size_t side) {
  const std::vector<Step>& steps = passes.steps[side];
  std::vector<bool> is_paired(steps.size());
  Id last_paired = 0;
  for (const Both<size_t>& pair : passes.pairs) {
    is_paired[pair[side]] = true;
    last_paired = std::max(last_paired, steps[pair[side]].pass);
  }
  Leftovers leftovers;
  for (size_t i = 0; i < steps.size(); ++i) {
    leftovers.all.add(steps[i]);
    if (!is_paired[i]) leftovers.unpaired.add(steps[i]);
    if (steps[i].pass > last_paired) leftovers.end.add(steps[i]);
  }
  return leftovers;
}

// Fusion also removes passes, but it adds others in their place.
bool is_replaced(const Amount& removed, const Amount& added) { return added.passes * 10 >= removed.passes; }

// A's passes of the kernels that B runs less often.
Amount of_rarer_kernels(const Alignment& alignment, const PassPairs& passes) {
  Amount amount;
  for (const Step& step : passes.steps[kA]) {
    const Match& match = alignment.matches[alignment.match_of(kA, step.launch)];
    if (match.passes[kB] < match.passes[kA]) amount.add(step);
  }
  return amount;
}

// A's passes whose counterparts have no time at all.
Amount unfinished_in_b(const PassPairs& passes) {
  Amount amount;
  for (const Both<size_t>& pair : passes.pairs) {
    if (passes.steps[kB][pair[kB]].is_unfinished) amount.add(passes.steps[kA][pair[kA]]);
  }
  return amount;
}

}  // namespace

std::string why_ended_badly(const Readers& readers) {
  for (const Reader* reader : readers) {
    if (const std::string status = reader->info("exit_status"); !status.empty() && status != "0")
      return fmt::format("the program of {} ended with status {}", reader->path(), status);
    if (!reader->complete()) return reader->path() + " is incomplete";
  }
  return {};
}

std::string missing_work(const Alignment& alignment, const PassPairs& passes) {
  if (passes.pairs.empty()) return {};
  const Leftovers a = leftovers_of(passes, kA);
  const Leftovers b = leftovers_of(passes, kB);
  if (a.all.time_ns == 0) return {};
  const auto share = [&](const Amount& amount) { return amount.time_ns / a.all.time_ns; };
  const auto describe = [&](std::string_view what, const Amount& amount) {
    return fmt::format("{} {}, with {:.0f}% of A's time", what, counted(amount.passes, "pass", "passes"),
                       100 * share(amount));
  };
  if (share(a.end) >= kLeastMissingEnd && !is_replaced(a.end, b.end))
    return describe("B stops early: it lacks A's last", a.end);
  // Dropping a few needless kernels is a gain. Running most of them less often is less work.
  if (share(a.unpaired) >= kLeastMissingRepeats && !is_replaced(a.unpaired, b.unpaired) &&
      share(of_rarer_kernels(alignment, passes)) > 0.5)
    return describe("B does less work: it lacks", a.unpaired);
  const Amount unfinished = unfinished_in_b(passes);
  return share(unfinished) >= kLeastMissingEnd ? describe("B has no times for", unfinished) : "";
}

}  // namespace wg::capture
