#include "capture/analysis/ranks/earlier_runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>

namespace wg::capture {
namespace {

// Captures that share communicators, directly or through others. NCCL names each run's communicators anew.
struct JoinedCaptures {
  int64_t size = 0;  // Of the largest communicator.
  std::set<int64_t> ranks;
  std::set<int64_t> world_sizes;  // Those that the captures state.
  std::filesystem::file_time_type written = std::filesystem::file_time_type::min();

  bool is_whole() const { return size > 0 && std::ssize(ranks) >= size; }
};

// For each capture, the place of one that stands for all those joined to it.
std::vector<size_t> join_by_communicators(const std::vector<ScannedCapture>& captures) {
  std::vector<size_t> leaders(captures.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](size_t place) {
    while (leaders[place] != place) place = leaders[place] = leaders[leaders[place]];
    return place;
  };
  std::map<std::string_view, size_t> holders;
  for (size_t place = 0; place < captures.size(); ++place) {
    for (const ScannedRank& rank : captures[place].ranks) {
      for (const Channel::Member& member : rank.memberships) {
        if (member.communicator.source != SequenceSource::Stated) continue;
        const size_t other = leader_of(holders.try_emplace(member.communicator.name, place).first->second);
        leaders[leader_of(place)] = other;
      }
    }
  }
  for (size_t place = 0; place < captures.size(); ++place) leaders[place] = leader_of(place);
  return leaders;
}

void add_to_joined(const ScannedCapture& scanned, JoinedCaptures& joined) {
  std::error_code unknown;
  joined.written = std::max(joined.written, std::filesystem::last_write_time(scanned.capture.path, unknown));
  if (scanned.capture.world_size > 0) joined.world_sizes.insert(scanned.capture.world_size);
  for (const ScannedRank& rank : scanned.ranks) {
    if (rank.is_numbered) joined.ranks.insert(rank.rank.rank);
    for (const Channel::Member& member : rank.memberships) {
      if (member.communicator.source == SequenceSource::Stated)
        joined.size = std::max(joined.size, member.communicator.size);
    }
  }
}

// One job's groups may share no communicator. But they are whole or of one size, and no rank is in two.
bool cannot_be_one_run(const JoinedCaptures& latest, const JoinedCaptures& other) {
  if (!latest.world_sizes.empty() && !other.world_sizes.empty()) return latest.world_sizes != other.world_sizes;
  if (!latest.is_whole() || other.size == 0) return false;
  return (!other.is_whole() && other.size != latest.size) ||
         std::ranges::any_of(other.ranks, [&](int64_t rank) { return latest.ranks.contains(rank); });
}

}  // namespace

void leave_out_earlier_runs(std::vector<ScannedCapture>& captures) {
  const std::vector<size_t> leaders = join_by_communicators(captures);
  std::vector<JoinedCaptures> all(captures.size());
  for (size_t place = 0; place < captures.size(); ++place) {
    if (!captures[place].ranks.empty()) add_to_joined(captures[place], all[leaders[place]]);
  }
  // Every run replaces the capture of rank 0, while copying a folder changes the files' times.
  const auto recency = [](const JoinedCaptures& one) { return std::pair(one.ranks.contains(0), one.written); };
  const auto latest = static_cast<size_t>(std::ranges::max_element(all, {}, recency) - all.begin());
  for (size_t place = 0; place < captures.size(); ++place) {
    if (leaders[place] == latest || !cannot_be_one_run(all[latest], all[leaders[place]])) continue;
    const std::string path = captures[place].capture.path;
    captures[place] = {{.path = path,
                        .error = fmt::format("{} is of an earlier run than {}; move it out of the folder", path,
                                             captures[latest].capture.path)}};
  }
}

}  // namespace wg::capture
