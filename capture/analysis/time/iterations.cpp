#include "capture/analysis/time/iterations.h"

#include <algorithm>
#include <array>
#include <utility>

#include "capture/analysis/time/timing.h"
#include "capture/store/index_file.h"
#include "capture/store/packing.h"
#include "capture/store/stated_iterations.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

using Phase = Iteration::Phase;

constexpr std::string_view kIterationsPart = "iterations 1";

// One for each iteration. A recording of part of a job says where it began, and where it resumed.
std::vector<int64_t> numbers_of(const Reader& reader, Id process, const IterationEnds& ends) {
  const std::string first = reader.info("first_iteration");
  std::string_view text = first;
  int64_t next = std::max(scan::next_number(text), 1);
  const std::map<Id, int64_t> stated = read_stated_iterations(reader, process);
  auto mark = stated.begin();
  if (mark != stated.end()) {
    const int64_t earlier = std::ranges::lower_bound(ends.last_passes, mark->first) - ends.last_passes.begin();
    next = std::max<int64_t>(mark->second - earlier, 1);
  }
  std::vector<int64_t> numbers;
  numbers.reserve(ends.last_passes.size());
  for (const Id last : ends.last_passes) {
    for (; mark != stated.end() && mark->first <= last; ++mark) next = std::max(next, mark->second);
    numbers.push_back(next++);
  }
  return numbers;
}

// Work that is run several times has iterations only where each run is a decoder's tokens.
bool generates_tokens(const Reader& reader, Id run) {
  bool has_token = false;
  reader.for_each_label(run, [&](const Label& label) { has_token |= label.depth == 0 && label.name == "token 1"; });
  return has_token;
}

void add_runs(Id process, const IterationEnds& ends, const std::vector<int64_t>& numbers,
              std::vector<IterationRun>& runs) {
  Id first = ends.first_pass;
  for (size_t index = 0; index < numbers.size(); ++index) {
    const Id last = ends.last_passes[index];
    if (index > 0 && runs.back().length == last + 1 - first && numbers[index] == numbers[index - 1] + 1) {
      runs.back().last_pass = last;
    } else {
      runs.push_back({process, first, last, numbers[index], last + 1 - first});
    }
    first = last + 1;
  }
}

// The first, which may be warm-up, and the last, which may be unfinished, always stand alone. So do some all along,
// whose times show the true spread.
std::vector<Iteration> list_iterations(const IterationEnds& ends, const std::vector<int64_t>& numbers) {
  constexpr int64_t kMostRows = 16384;
  constexpr int64_t kFirstAlone = 1024;
  constexpr size_t kRowsToOneAlone = 5;
  const int64_t count = std::ssize(ends.last_passes);
  const int64_t together = (count + kMostRows - 1) / kMostRows;
  std::vector<Iteration> all;
  for (int64_t index = 0; index < count; index += all.back().count) {
    const bool is_alone = index < kFirstAlone || all.size() % kRowsToOneAlone == 0;
    const int64_t taken = is_alone ? 1 : std::clamp<int64_t>(count - 1 - index, 1, together);
    all.push_back({.number = numbers[index],
                   .count = taken,
                   .first_pass = index == 0 ? ends.first_pass : ends.last_passes[index - 1] + 1,
                   .last_pass = ends.last_passes[index + taken - 1]});
  }
  if (ends.is_last_unfinished) all.back().phase = Phase::Unfinished;
  return all;
}

// The starts of the times between a process's recorded parts, in order.
std::vector<int64_t> pause_starts_ns(const Reader& reader, Id run, Id process) {
  std::vector<int64_t> starts_ns;
  if (reader.info("part").empty()) return starts_ns;
  reader.for_each_event(run, [&](const Event& event) {
    if (event.kind == "pause" && process_of(reader, event.queue) == process) starts_ns.push_back(event.start_ns);
  });
  std::ranges::sort(starts_ns);
  return starts_ns;
}

void measure_walls(const Reader& reader, Id run, Iterations& iterations, const Progress& progress) {
  CompileStalls stalls(reader);
  const std::vector<int64_t> pauses_ns = pause_starts_ns(reader, run, iterations.process);
  auto pause = pauses_ns.begin();
  std::optional<int64_t> latest_ns;
  std::set<Iteration*> disturbed;
  std::set<Iteration*> resumed;
  auto current = iterations.all.begin();
  scan_passes(reader, run, "Timing iterations", progress, [&](const Pass& pass) {
    if (process_of(reader, pass.queue) != iterations.process) return;
    bool follows_pause = false;
    for (; pause != pauses_ns.end() && *pause < pass.start_ns; ++pause) follows_pause = true;
    const int64_t from_ns = follows_pause ? pass.start_ns : latest_ns.value_or(pass.start_ns);
    stalls.add(pass, pass.disturbed ? 0 : pass.start_ns - from_ns);
    latest_ns = std::max(from_ns, pass.start_ns + pass.duration_ns);
    while (current != iterations.all.end() && pass.id > current->last_pass) ++current;
    if (current == iterations.all.end()) return;
    current->wall_ns += *latest_ns - from_ns;
    ++current->pass_count;
    if (pass.disturbed && current->is_steady()) disturbed.insert(&*current);
    if (follows_pause && current->is_steady()) resumed.insert(&*current);
  });
  iterations.stalls = stalls.found();
  // With next to none left, the undisturbed passes of all iterations say more.
  const auto set_apart = [&](const std::set<Iteration*>& some, Phase phase) {
    if (std::ssize(some) + 1 >= std::ranges::count_if(iterations.all, &Iteration::is_steady)) return;
    for (Iteration* iteration : some) iteration->phase = phase;
  };
  set_apart(disturbed, Phase::Disturbed);
  // As the first one does, they lack the gap before them.
  set_apart(resumed, Phase::WarmUp);
}

// The first iteration is left to mark_warm_up(). Where all the others compile, that is the program's usual state.
void mark_compiling(Iterations& iterations) {
  constexpr int64_t kLeastPart = 5;
  std::map<size_t, int64_t> stalled_ns;
  for (const CompileStall& stall : iterations.stalls) {
    if (const std::optional<size_t> index = iterations.holding(stall.pass); index && *index > 0)
      stalled_ns[*index] += stall.duration_ns;
  }
  std::erase_if(stalled_ns, [&](const auto& one) {
    const Iteration& iteration = iterations.all[one.first];
    return !iteration.is_steady() || one.second < iteration.wall_ns / kLeastPart;
  });
  if (std::ssize(stalled_ns) + 1 >= std::ranges::count_if(iterations.all, &Iteration::is_steady)) return;
  for (const auto& one : stalled_ns) iterations.all[one.first].phase = Phase::Compiling;
}

// Loading, compiling and tuning make the first iterations slower, or give them other passes.
void mark_warm_up(std::vector<Iteration>& all) {
  constexpr double kClearlySlower = 1.25;
  constexpr double kMostBias = 0.01;
  std::vector<Iteration*> steady;
  for (Iteration& iteration : all) {
    if (iteration.is_steady()) steady.push_back(&iteration);
  }
  const size_t half = steady.size() / 2;
  if (half == 0) return;
  std::vector<int64_t> walls_ns;
  std::vector<int64_t> pass_counts;
  for (const Iteration* iteration : std::span(steady).subspan(half)) {
    walls_ns.push_back(iteration->wall_ns / iteration->count);
    pass_counts.push_back(iteration->pass_count / iteration->count);
  }
  const Distribution usual = distribution_of(walls_ns);
  const auto counts = std::ranges::minmax(pass_counts);
  const auto is_unusual = [&](const Iteration& iteration) {
    const int64_t passes = iteration.pass_count / iteration.count;
    const int64_t wall_ns = iteration.wall_ns / iteration.count;
    return passes < counts.min || passes > counts.max ||
           static_cast<double>(wall_ns) > kClearlySlower * usual.median_ns + usual.spread_ns;
  };
  size_t warm = 0;
  // The first one's time lacks the gap before it, so it may look usual though the second does not.
  if (half > 1 && is_unusual(*steady[1])) warm = 2;
  while (warm < half && is_unusual(*steady[warm])) ++warm;
  // For the same reason it may look so much quicker that it would lower the means.
  const int64_t least_ns = std::ranges::min(walls_ns);
  const double lacking_ns = static_cast<double>(least_ns - all.front().wall_ns) / static_cast<double>(steady.size());
  if (warm == 0 && steady[0] == &all.front() && lacking_ns > kMostBias * static_cast<double>(least_ns)) warm = 1;
  for (Iteration* iteration : std::span(steady).first(warm)) iteration->phase = Phase::WarmUp;
}

void list_fields(auto& visit, auto& iteration) {
  visit(iteration.number, iteration.count, iteration.first_pass, iteration.last_pass, iteration.pass_count,
        iteration.wall_ns);
}

Iterations unpack_iterations(Unpacker unpacker) {
  constexpr int64_t kMostTogether = int64_t{1} << 32;
  Iterations iterations{static_cast<IterationBasis>(unpacker.number(0, 3)), unpacker.word()};
  iterations.all.resize(unpacker.count(7));
  for (Iteration& iteration : iterations.all) {
    list_fields(unpacker, iteration);
    iteration.phase = static_cast<Phase>(unpacker.number(0, 4));
    Unpacker::require(iteration.count >= 1 && iteration.count < kMostTogether);
  }
  iterations.stalls.resize(unpacker.count(4));
  for (CompileStall& stall : iterations.stalls)
    unpacker(stall.pass, stall.new_pass, stall.duration_ns, stall.is_recompile);
  Unpacker::require(iterations.all.empty() || iterations.count(Phase::Steady) > 0);
  return iterations;
}

}  // namespace

std::optional<size_t> Iterations::holding(Id pass) const {
  const auto found = std::ranges::lower_bound(all, pass, {}, &Iteration::last_pass);
  if (found == all.end() || pass < found->first_pass) return std::nullopt;
  return found - all.begin();
}

int64_t Iterations::count() const {
  int64_t sum = 0;
  for (const Iteration& iteration : all) sum += iteration.count;
  return sum;
}

int64_t Iterations::count(Phase phase) const {
  int64_t sum = 0;
  for (const Iteration& iteration : all) sum += iteration.phase == phase ? iteration.count : 0;
  return sum;
}

std::string_view describe(IterationBasis basis) {
  constexpr std::array kWords{"", "the optimiser's steps", "the program's ranges", "the repeating order of launches"};
  return kWords.at(static_cast<size_t>(basis));
}

std::string_view name_of(Phase phase) {
  constexpr std::array kNames{"steady", "warm-up", "compiling", "unfinished", "disturbed"};
  return kNames.at(static_cast<size_t>(phase));
}

MeasuredIterations measure_iterations(const Reader& reader, const Progress& progress) {
  const Id run = typical_run(reader);
  if (run == 0 || (has_repeats(reader) && !generates_tokens(reader, run))) return {};
  const std::map<Id, IterationEnds> by_process = find_iteration_ends(reader, run, progress);
  if (by_process.empty()) return {};
  MeasuredIterations found;
  for (const Run& other : reader.runs()) {
    if (other.id != run && !has_repeats(reader)) continue;
    for (const auto& [process, ends] : other.id == run ? by_process : find_iteration_ends(reader, other.id, progress))
      add_runs(process, ends, numbers_of(reader, process, ends), found.runs);
  }
  const auto& [process, ends] =
      *std::ranges::max_element(by_process, {}, [](const auto& one) { return one.second.pass_count; });
  found.busiest = {ends.basis, process, list_iterations(ends, numbers_of(reader, process, ends))};
  measure_walls(reader, run, found.busiest, progress);
  mark_compiling(found.busiest);
  mark_warm_up(found.busiest.all);
  return found;
}

void add_to_index(IndexFile& index, const Iterations& iterations) {
  Packer packer;
  packer(static_cast<int64_t>(iterations.basis), iterations.process, int64_t{std::ssize(iterations.all)});
  for (const Iteration& iteration : iterations.all) {
    list_fields(packer, iteration);
    packer(static_cast<int64_t>(iteration.phase));
  }
  packer(int64_t{std::ssize(iterations.stalls)});
  for (const CompileStall& stall : iterations.stalls)
    packer(stall.pass, stall.new_pass, stall.duration_ns, stall.is_recompile);
  index.add_part(kIterationsPart, packer.bytes());
}

Iterations find_iterations(const Reader& reader, const Progress& progress) {
  std::optional<std::string> part = IndexFile(reader).part(kIterationsPart);
  return part ? unpack_iterations(Unpacker(std::move(*part))) : measure_iterations(reader, progress).busiest;
}

IterationNumbers::IterationNumbers(const Reader& reader, const Progress& progress)
    : reader_(reader), runs_(read_iteration_runs(reader)) {
  // An index is made with the table, so with one there are none to find.
  if (runs_.empty() && !IndexFile(reader).part(kIterationsPart)) runs_ = measure_iterations(reader, progress).runs;
}

std::optional<int64_t> IterationNumbers::of(const Pass& pass) const {
  const Id process = process_of(reader_, pass.queue);
  const auto run = std::ranges::lower_bound(runs_, std::pair(process, pass.id), {}, [](const IterationRun& one) {
    return std::pair(one.process, one.last_pass);
  });
  if (run == runs_.end() || run->process != process || pass.id < run->first_pass) return std::nullopt;
  return run->first_number + (pass.id - run->first_pass) / run->length;
}

}  // namespace wg::capture
