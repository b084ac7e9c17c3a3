#include "capture/analysis/time/tuning.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

std::string margin_of(const TunedGroup& tuning) {
  const TunedVariant& winner = tuning.variants[tuning.winner];
  const TunedVariant& guess = tuning.variants[0];
  if (winner.outcome == "untried") return fmt::format("'{}' is used untimed, as the best guess.", winner.name);
  if (winner.outcome != "timed")
    return fmt::format("'{}' is used, though no variant gave a right result.", winner.name);
  const TunedVariant* rival = nullptr;
  for (const TunedVariant& other : tuning.variants) {
    if (&other != &winner && other.outcome == "timed" && (rival == nullptr || other.duration_ns < rival->duration_ns))
      rival = &other;
  }
  if (rival == nullptr) return fmt::format("'{}' is used, as the only variant that was seen to work.", winner.name);
  const auto saving = [](const TunedVariant& fast, const TunedVariant& slow) {
    return fmt::format("{:.1f}%", slow.duration_ns > 0 ? 100 * (1 - fast.duration_ns / slow.duration_ns) : 0);
  };
  if (rival->duration_ns <= winner.duration_ns) {
    return fmt::format("'{}' stays: '{}' took {} less time, which is within the noise.", winner.name, rival->name,
                       saving(*rival, winner));
  }
  std::string text =
      fmt::format("'{}' won, in {} less time than '{}'", winner.name, saving(winner, *rival), rival->name);
  if (&guess == rival) return text + ", the best guess.";
  if (&guess == &winner) return text + ", and was the best guess.";
  return text +
         (guess.outcome == "timed" ? fmt::format(" and {} less than the best guess.", saving(winner, guess)) : ".");
}

}  // namespace

std::string why_it_won(const TunedGroup& tuning) {
  std::vector<std::string> sentences{margin_of(tuning)};
  for (const auto& [outcome, words] : {std::pair{"wrong", "gave a wrong result"},
                                       {"failed", "failed to compile or run"},
                                       {"untried", "did not fit the time budget"}}) {
    if (const auto count = std::ranges::count(tuning.variants, outcome, &TunedVariant::outcome); count > 0)
      sentences.push_back(fmt::format("{} {}.", counted(count, "variant", "variants"), words));
  }
  sentences.emplace_back(tuning.is_cached ? "The times come from the cache." : "The times were measured in this run.");
  return join(sentences, " ");
}

std::string standing_of(const TunedGroup& tuning, size_t variant) {
  if (variant == tuning.winner) return "chosen";
  const TunedVariant& own = tuning.variants[variant];
  const double ratio = own.duration_ns / tuning.variants[tuning.winner].duration_ns;
  if (own.outcome != "timed" || !std::isfinite(ratio)) return own.outcome;
  return ratio < 2 ? fmt::format("{:+.{}f}%", 100 * (ratio - 1), ratio < 1.1 ? 1 : 0) : fmt::format("×{:.1f}", ratio);
}

}  // namespace wg::capture
