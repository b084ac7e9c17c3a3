#include "capture/sources/model/tuning.h"

#include <fmt/core.h>

#include <array>

#include "capture/store/tuning.h"
#include "engine/base/text.h"

namespace wg::capture {

using Outcome = Candidate::Outcome;

void write_tunings(Writer& writer, const Program& program) {
  constexpr std::array kOutcomes{"untried", "timed", "wrong", "failed"};
  for (const auto& [group, tuning] : program.tunings) {
    TunedGroup record{group + 1, tuning.tuned_group + 1, tuning.is_cached, tuning.winner};
    for (const Candidate& candidate : tuning.candidates) {
      const bool has_run = candidate.outcome == Outcome::Timed || candidate.outcome == Outcome::Wrong;
      record.variants.push_back({candidate.name, kOutcomes.at(static_cast<size_t>(candidate.outcome)),
                                 has_run ? candidate.duration_ns : NAN, has_run ? candidate.noise_ns : NAN,
                                 candidate.reason});
    }
    writer.add_tuning(record);
  }
}

std::vector<std::string> tuning_notices(const Program& program) {
  std::map<Outcome, int64_t> counts;
  for (const auto& [group, tuning] : program.tunings) {
    if (group != tuning.tuned_group) continue;
    for (const Candidate& candidate : tuning.candidates) ++counts[candidate.outcome];
  }
  std::vector<std::string> notices;
  if (const int64_t count = counts[Outcome::Wrong] + counts[Outcome::Failed]; count > 0) {
    notices.push_back(fmt::format("{} failed or gave a wrong result; `warpglass tuning` says why",
                                  counted(count, "kernel variant", "kernel variants")));
  }
  if (const int64_t count = counts[Outcome::Untried]; count > 0) {
    notices.push_back(fmt::format("tuning ran out of time with {} untried; a larger --tune-seconds goes on",
                                  counted(count, "kernel variant", "kernel variants")));
  }
  return notices;
}

}  // namespace wg::capture
