#include "capture/analysis/values/fault_list.h"

#include <unordered_map>
#include <utility>

#include "capture/analysis/values/makers.h"
#include "capture/analysis/values/ranking.h"
#include "capture/analysis/values/trends.h"
#include "capture/store/amend.h"
#include "capture/store/fact_reader.h"
#include "capture/store/paths.h"
#include "capture/store/placements.h"
#include "capture/store/value_scans.h"

namespace wg::capture {
namespace {

// Gives the rules the passes and the transfers that can matter to them, in order.
class RuleFeeder {
 public:
  RuleFeeder(const Reader& reader, FactReader& facts, const BufferPlaces& places, FaultRules& rules,
             const Progress& progress)
      : reader_(reader),
        facts_(facts),
        places_(places),
        rules_(rules),
        progress_(progress),
        roles_(reader),
        transfers_(reader, TransferCursor::Direction::Forward) {
    for (const Launch& launch : reader.launches()) {
      if (is_scaler_check(reader.kernel(launch.kernel))) scaler_checks_.insert(launch.id);
    }
  }

  void feed() {
    facts_.for_each_pass_with_specials([&](const PassFacts& pass) {
      catch_up(pass.pass);
      examine(reader_.pass(pass.pass), pass);
    });
    catch_up(INT64_MAX);
    expose_written();
  }

 private:
  void follow_transfers(Id until) {
    while (std::optional<Transfer> transfer = transfers_.next_until(until)) {
      // A transfer's submit is not known, so one may have ended before it.
      expose_written();
      places_.move_to_memory(*transfer);
      rules_.follow(*transfer);
      note_written({transfer->to_buffer, transfer->to_offset, transfer->to_offset + transfer->size});
    }
  }

  void note_written(const MemoryRange& range) {
    if (places_.may_be_mapped(range.buffer) && rules_.matters(range))
      written_.emplace(range.buffer, range.begin, range.end);
  }

  // The host can read what a submit has left in mapped memory.
  void expose_written() {
    for (const auto& [buffer, begin, end] : written_) rules_.expose({buffer, begin, end});
    written_.clear();
  }

  void examine(const Pass& pass, PassFacts facts) {
    constexpr int64_t kPassesPerReport = 1024;
    if (++examined_ % kPassesPerReport == 0) progress_(kStage, pass.id, 0);
    if (std::exchange(submit_, pass.correlation) != pass.correlation) expose_written();
    places_.move_to_memory(facts);
    if (!roles_.is_tuning_trial(pass)) rules_.examine(facts, roles_.of(pass));
    for (const SlotFacts& slot : facts.slots) {
      if (slot.may_be_written()) note_written(range_of(slot.binding));
    }
    next_ = pass.id + 1;
  }

  bool matters(const Pass& pass) {
    constexpr size_t kMostRemembered = 16384;
    if (ranges_.size() > kMostRemembered) ranges_.clear();
    const auto [ranges, is_new] = ranges_.try_emplace(pass.bindings);
    if (is_new) {
      for (Binding& binding : reader_.bindings(pass)) {
        places_.move_to_memory(binding.buffer, binding.offset);
        ranges->second.push_back(range_of(binding));
      }
    }
    return scaler_checks_.contains(pass.launch) ||
           std::ranges::any_of(ranges->second, [&](const MemoryRange& range) { return rules_.matters(range); });
  }

  // These passes hold no special element, but may read or overwrite some.
  void catch_up(Id until) {
    constexpr Id kBatch = 4096;
    SkippedSteps& steps = rules_.lineages().steps();
    while (next_ < until &&
           (rules_.matters_anywhere() || steps.wants_every_pass() || (examined_ > 0 && !scaler_checks_.empty()))) {
      const Id last = next_ + std::min(kBatch, until - next_) - 1;
      const std::vector<Pass> passes = reader_.passes(next_, last);
      if (passes.empty()) break;
      if (std::ssize(passes) == kBatch) progress_(kStage, next_, 0);
      for (const Pass& pass : passes) {
        follow_transfers(pass.id);
        if (const auto facts = matters(pass) ? facts_.facts(pass.id) : std::nullopt) {
          examine(pass, *facts);
        } else if (steps.wants_every_pass()) {
          steps.follow(roles_.of(pass));
        }
      }
      next_ = last + 1;
    }
    if (examined_ > 0 || until != INT64_MAX) follow_transfers(until);
  }

  static constexpr std::string_view kStage = "Looking for faults";

  const Reader& reader_;
  FactReader& facts_;
  const BufferPlaces& places_;
  FaultRules& rules_;
  const Progress& progress_;
  PassRoles roles_;
  TransferCursor transfers_;
  std::set<Id> scaler_checks_;                               // Launches.
  std::unordered_map<Id, std::vector<MemoryRange>> ranges_;  // By list of bindings.
  std::set<std::tuple<Id, int64_t, int64_t>> written_;       // Mapped ranges, by this submit.
  int64_t submit_ = 0;
  Id next_ = 1;
  int64_t examined_ = 0;
};

FaultLog examine_passes(const Reader& reader, FactReader& facts, const Progress& progress) {
  if (facts.inspected_count() == 0) return {};
  Ranker ranker(reader);
  const BufferPlaces places(reader);
  FaultRules rules([&](const Lineage& lineage, RuleMemory& memory) { ranker.rank(lineage, memory); },
                   sees_all_writes(reader), sees_all_writes(reader) && places.are_all_known());
  RuleFeeder(reader, facts, places, rules, progress).feed();
  FaultLog log = rules.finish();
  ranker.finish(log);
  warn_of_trends(reader, log, progress);
  return log;
}

// Where only some passes were chosen, the first of them to read a NaN is not the one to mend.
void point_upstream(FactReader& facts, Fault& fault) {
  if (fault.moment != Moment::Before || fault.severity != Severity::Fault) return;
  if (fault.pass == 1 || facts.is_inspected(fault.pass - 1)) return;
  fault.detail = "They are there before this pass runs. " + fault.detail;
  fault.advice = "To find the pass that makes them, take the statistics of all that come before this one.";
  fault.fixes = {{"--buffers", "stats", "--passes", "1:" + std::to_string(fault.pass), "--only", "*"}};
}

}  // namespace

int64_t FaultList::count(Severity severity) const {
  return std::ranges::count(faults, severity, &Fault::severity) + (severity == Severity::Fault ? unlisted : 0);
}

FaultList list_faults(const Reader& reader, const Progress& progress) {
  FactReader facts(reader);
  FaultList list{reader.faults()};
  // Those of inspected passes are a cache, which older rules may have filled.
  std::erase_if(list.faults, [&](const Fault& fault) { return facts.is_inspected(fault.pass); });

  const FaultLog log = examine_passes(reader, facts, progress);
  std::ranges::move(log.faults(), std::back_inserter(list.faults));
  if (reader.info("snapshots") == "chosen") {
    for (Fault& fault : list.faults) point_upstream(facts, fault);
  }
  list.unlisted = log.unlisted_faults();
  list.are_notes_cut = log.are_notes_cut();
  std::vector<CoverageGap> doubts = log.doubts();
  for (CoverageGap& gap : doubts) gap.kernel = reader.launch(reader.pass(gap.first_pass).launch).name;
  list.coverage = find_coverage(reader, facts, std::move(doubts), log.doubtful_passes());
  std::ranges::move(find_encoded_faults(reader, list.coverage.gaps), std::back_inserter(list.faults));
  std::ranges::stable_sort(list.faults, {}, &Fault::pass);
  if (const std::optional<std::string> partial = later_partial(reader.path()))
    list.coverage.shortfall = "a later run has failed or is still going, and its capture is " + *partial;
  return list;
}

void cache_faults(const std::string& path, const Progress& progress) {
  std::vector<Fault> faults;
  {
    const Reader reader(path);
    FactReader facts(reader);
    if (facts.inspected_count() == 0) return;
    faults = list_faults(reader, progress).faults;
    std::erase_if(faults, [&](const Fault& fault) { return !facts.is_inspected(fault.pass); });
  }
  amend_cached_faults(path, faults);
}

}  // namespace wg::capture
