// `warpglass diff` of two jobs: their ranks' times side by side, and the diff of each pair of captures.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "app/cli/jobs.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

// The captures, by the ranks that each holds.
std::map<std::vector<int64_t>, std::string> captures_by_ranks(const Job& job) {
  std::vector<std::vector<int64_t>> ranks(job.captures.size());
  for (const JobRank& rank : job.ranks) ranks[rank.capture].push_back(rank.rank);
  std::map<std::vector<int64_t>, std::string> paths;
  for (size_t index = 0; index < ranks.size(); ++index) {
    if (!ranks[index].empty()) paths[ranks[index]] = job.captures[index].path;
  }
  return paths;
}

struct JobMeasure {
  const char* name;
  const char* key;
  Both<double> time_ns{};
};

// The mean over the ranks. It is of one iteration only if both jobs have iterations.
std::vector<JobMeasure> measure_jobs(const Both<Job>& jobs, bool is_per_iteration) {
  std::vector<JobMeasure> measures{{"time", "wall"}, {"compute", "compute"},   {"exposed", "exposed"},
                                   {"idle", "idle"}, {"transfer", "transfer"}, {"waiting", "waiting"}};
  for (const size_t side : {kA, kB}) {
    for (const JobRank& rank : jobs[side].ranks) {
      const RankTime& time = is_per_iteration ? rank.steady : rank.whole;
      auto measure = measures.begin();
      for (const int64_t time_ns :
           {time.wall_ns, time.compute_ns, time.exposed_ns, time.idle_ns(), time.transfer_ns, time.waiting_ns}) {
        (measure++)->time_ns[side] +=
            (is_per_iteration ? per_iteration_ns(jobs[side], time_ns) : static_cast<double>(time_ns)) /
            static_cast<double>(jobs[side].ranks.size());
      }
    }
  }
  return measures;
}

struct PairOfCaptures {
  std::vector<int64_t> ranks;
  Both<std::string> paths;
  DiffSummary summary;
  double change = NAN;  // Of the passes' time.
};

// The worst outcome stands, with the reason of the first pair that had it.
void merge_gates(Gates& whole, const Gates& own, const std::string& ranks) {
  const auto badness = [](const Gate& gate) {
    return gate.outcome == Gate::Outcome::Failed ? 2 : (gate.outcome == Gate::Outcome::Unjudged ? 1 : 0);
  };
  for (size_t index = 0; index < own.size(); ++index) {
    if (index == whole.size()) whole.push_back({own[index].first, {Gate::Outcome::Passed, "on every rank"}});
    const Gate& gate = own[index].second;
    if (badness(gate) > badness(whole[index].second))
      whole[index].second = {gate.outcome, "on " + ranks + ", " + gate.reason};
  }
}

std::vector<JobFinding> straggler_of(const Job& job, const Progress& progress) {
  std::vector<JobFinding> findings = find_slow_ranks(job, progress);
  std::erase_if(findings, [](const JobFinding& finding) { return finding.kind != "straggler"; });
  return findings;
}

void print_pairs(std::vector<PairOfCaptures> pairs, bool shows_all) {
  constexpr size_t kMostPairs = 8;
  const size_t count = pairs.size();
  if (!shows_all && count > kMostPairs) {
    std::ranges::stable_sort(pairs, std::greater{},
                             [](const PairOfCaptures& pair) { return std::fmax(std::abs(pair.change), 0); });
    pairs.resize(kMostPairs);
  }
  Table table({"", "", ""});
  for (const PairOfCaptures& pair : pairs) {
    table.add({describe_rank_numbers(pair.ranks), "time", pair.summary.time});
    table.add({"", "passes", pair.summary.passes});
    table.add({"", "values", pair.summary.values});
  }
  print_line();
  table.print();
  if (count > pairs.size()) print_line(fmt::format("and {} more, which --all lists", count - pairs.size()));
  if (!pairs.empty())
    print_line(fmt::format("`warpglass diff {}` compares one pair in full.",
                           shell_line({pairs[0].paths[kA], pairs[0].paths[kB]})));
}

}  // namespace

Gates diff_jobs(const Both<std::string>& paths, const std::function<JudgedDiff(const Readers&)>& compare,
                bool shows_all, const Context& context) {
  const Both<Job> jobs{analyse_job(paths[kA], context.progress), analyse_job(paths[kB], context.progress)};
  auto others = captures_by_ranks(jobs[kB]);
  std::vector<PairOfCaptures> pairs;
  std::vector<int64_t> unpaired;
  Gates gates;
  for (const auto& [ranks, path] : captures_by_ranks(jobs[kA])) {
    const auto other = others.extract(ranks);
    if (!other) {
      unpaired.insert(unpaired.end(), ranks.begin(), ranks.end());
      continue;
    }
    const Reader a(path);
    const Reader b(other.mapped());
    const JudgedDiff judged = compare({&a, &b});
    pairs.push_back({ranks, {path, other.mapped()}, summarise({&a, &b}, judged.diff), judged.diff.time.whole.change()});
    merge_gates(gates, judged.gates, describe_rank_numbers(ranks));
  }
  if (pairs.empty()) throw bad_input("no capture of {} holds the same ranks as one of {}", paths[kA], paths[kB]);
  for (const auto& other : others) unpaired.insert(unpaired.end(), other.first.begin(), other.first.end());
  std::string gap =
      unpaired.empty() ? "" : "no two captures hold the same ranks, for " + describe_rank_numbers(unpaired);
  for (const Job& job : jobs) {
    for (const JobCapture& file : job.captures) gap = file.error.empty() ? gap : file.error;
  }
  for (auto& entry : gates) {
    if (!gap.empty() && entry.second.outcome == Gate::Outcome::Passed) entry.second = {Gate::Outcome::Unjudged, gap};
  }

  const bool is_per_iteration = jobs[kA].steady.count() > 0 && jobs[kB].steady.count() > 0;
  const std::vector<JobMeasure> measures = measure_jobs(jobs, is_per_iteration);
  const Both<std::vector<JobFinding>> stragglers{straggler_of(jobs[kA], context.progress),
                                                 straggler_of(jobs[kB], context.progress)};
  if (context.json) {
    const auto about = [&](size_t side) {
      std::vector<std::pair<std::string, Json>> members{{"path", paths[side]}, {"ranks", jobs[side].ranks.size()}};
      for (const JobMeasure& measure : measures)
        members.emplace_back(measure.key + std::string("_ns"), measure.time_ns[side]);
      members.emplace_back("findings", job_findings_json(jobs[side], stragglers[side]));
      return Json::object(members);
    };
    std::vector<Json> list;
    list.reserve(pairs.size());
    for (const PairOfCaptures& pair : pairs) {
      list.push_back(Json::object({{"ranks", Json::array(pair.ranks)},
                                   {"a", pair.paths[kA]},
                                   {"b", pair.paths[kB]},
                                   {"change_percent", 100 * pair.change},
                                   {"time", pair.summary.time},
                                   {"passes", pair.summary.passes},
                                   {"values", pair.summary.values}}));
    }
    Json::object({{"a", about(kA)},
                  {"b", about(kB)},
                  {"per_iteration", is_per_iteration},
                  {"pairs", Json::array(list)},
                  {"unpaired_ranks", Json::array(unpaired)}})
        .print();
    return gates;
  }
  for (const size_t side : {kA, kB}) {
    print_line(fmt::format("{}  {}  ({}){}", side == kA ? "A" : "B", paths[side],
                           counted(std::ssize(jobs[side].ranks), "rank", "ranks"),
                           stragglers[side].empty() ? "" : "  " + stragglers[side].front().title));
  }
  print_line();
  Table table({">A", ">B", ">change", is_per_iteration ? "a rank's mean, in one iteration" : "a rank's mean"});
  for (const auto& [name, key, time_ns] : measures)
    table.add({format_duration(time_ns[kA]), format_duration(time_ns[kB]),
               format_time_change(time_ns[kB] - time_ns[kA]), name});
  table.print();
  print_pairs(std::move(pairs), shows_all);
  if (!gap.empty()) print_line("note: " + gap);
  return gates;
}

}  // namespace wg::cli
