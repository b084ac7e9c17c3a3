#include "engine/gpu/verdict.h"

#include <fmt/core.h>

#include <algorithm>

namespace wg {

using Outcome = Candidate::Outcome;

void judge_results(const std::map<size_t, TrialResult>& results, double tolerance,
                   const std::function<std::optional<Tensor>()>& referee, std::vector<Candidate>& candidates) {
  using Camp = std::vector<size_t>;
  std::vector<Camp> camps;
  const auto camp_of = [&](const Tensor& output) {
    return std::ranges::find_if(
        camps, [&](const Camp& camp) { return relative_l2_error(output, results.at(camp[0]).output) <= tolerance; });
  };
  const auto reject = [&](size_t variant, std::string reason) {
    candidates[variant].outcome = Outcome::Wrong;
    candidates[variant].reason = std::move(reason);
  };
  for (const auto& [variant, result] : results) {
    if (result.unwritten > 0) {
      reject(variant,
             fmt::format("it leaves {} of {} checked elements unwritten", result.unwritten, result.output.count()));
    } else {
      const auto camp = camp_of(result.output);
      (camp == camps.end() ? camps.emplace_back() : *camp).push_back(variant);
    }
  }
  if (camps.size() < 2) return;
  std::ranges::stable_sort(camps, std::greater(), [](const Camp& camp) { return camp.size(); });
  const std::optional<Tensor> ruling = referee();
  const auto upheld = ruling ? camp_of(*ruling) : camps.end();
  const size_t right = (upheld == camps.end() ? camps[0] : *upheld)[0];
  for (const Camp& camp : camps) {
    if (camp[0] == right) continue;
    for (const size_t variant : camp) {
      reject(variant, fmt::format("its result differs from that of {} by {:.1e}, where {:.0e} is allowed",
                                  upheld == camps.end() ? candidates[right].name : "the portable kernel",
                                  relative_l2_error(results.at(variant).output, results.at(right).output), tolerance));
    }
  }
}

size_t winner_of(const std::vector<Candidate>& candidates) {
  constexpr double kLeastMargin = 0.01;
  auto guess = candidates.end();
  for (const Outcome outcome : {Outcome::Timed, Outcome::Untried, Outcome::Wrong, Outcome::Failed}) {
    if (guess == candidates.end()) guess = std::ranges::find(candidates, outcome, &Candidate::outcome);
  }
  auto best = guess;
  for (auto other = guess; other != candidates.end(); ++other) {
    const double noise_ns = std::max(guess->noise_ns + other->noise_ns, kLeastMargin * guess->duration_ns);
    if (other->outcome == Outcome::Timed &&
        other->duration_ns < std::min(best->duration_ns, guess->duration_ns - noise_ns))
      best = other;
  }
  return best - candidates.begin();
}

}  // namespace wg
