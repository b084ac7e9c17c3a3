#include "engine/gpu/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/file.h"

namespace wg {

void judge_results(const std::map<size_t, TrialResult>& results, double tolerance,
                   const std::function<std::optional<Tensor>()>& baseline, std::vector<Candidate>& candidates) {
  using Cluster = std::vector<size_t>;
  std::vector<Cluster> clusters;
  const auto cluster_of = [&](const Tensor& output) {
    return std::ranges::find_if(clusters, [&](const Cluster& cluster) {
      const Tensor& first = results.at(cluster[0]).output;
      return as_text(output.bytes.span) == as_text(first.bytes.span) || relative_l2_error(output, first) <= tolerance;
    });
  };
  const auto reject = [&](size_t variant, std::string reason) {
    candidates[variant].outcome = Candidate::Outcome::Wrong;
    candidates[variant].reason = std::move(reason);
  };
  for (const auto& [variant, result] : results) {
    if (result.unwritten > 0) {
      reject(variant,
             fmt::format("it leaves {} of {} checked elements unwritten", result.unwritten, result.output.count()));
    } else {
      const auto cluster = cluster_of(result.output);
      (cluster == clusters.end() ? clusters.emplace_back() : *cluster).push_back(variant);
    }
  }
  if (clusters.size() < 2) return;
  std::ranges::stable_sort(clusters, std::greater(), [](const Cluster& cluster) { return cluster.size(); });
  const std::optional<Tensor> baseline_output = baseline();
  const auto confirmed = baseline_output ? cluster_of(*baseline_output) : clusters.end();
  const size_t right = (confirmed == clusters.end() ? clusters[0] : *confirmed)[0];
  for (const Cluster& cluster : clusters) {
    if (cluster[0] == right) continue;
    for (const size_t variant : cluster) {
      reject(variant, fmt::format("its result differs from that of {} by {:.1e}, where {:.0e} is allowed",
                                  confirmed == clusters.end() ? candidates[right].name : "the portable kernel",
                                  relative_l2_error(results.at(variant).output, results.at(right).output), tolerance));
    }
  }
}

size_t winner_of(const std::vector<Candidate>& candidates) {
  constexpr double kLeastMargin = 0.01;
  auto guess = candidates.end();
  for (const Candidate::Outcome outcome : {Candidate::Outcome::Timed, Candidate::Outcome::Untried,
                                           Candidate::Outcome::Wrong, Candidate::Outcome::Failed}) {
    if (guess == candidates.end()) guess = std::ranges::find(candidates, outcome, &Candidate::outcome);
  }
  auto best = guess;
  for (auto other = guess; other != candidates.end(); ++other) {
    const double noise_ns = std::max(guess->noise_ns + other->noise_ns, kLeastMargin * guess->duration_ns);
    if (other->outcome == Candidate::Outcome::Timed &&
        other->duration_ns < std::min(best->duration_ns, guess->duration_ns - noise_ns))
      best = other;
  }
  return best - candidates.begin();
}

}  // namespace wg
