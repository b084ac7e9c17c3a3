#include "capture/analysis/values/fault_list.h"

#include "capture/analysis/values/fault_rules.h"
#include "capture/store/amend.h"
#include "capture/store/fact_reader.h"

namespace wg::capture {
namespace {

// Adds the passes' doubts up by kernel, slot and reason.
class Doubts {
 public:
  void add(const Reader& reader, const PassFacts& pass, const PassVerdict& verdict) {
    if (!verdict.doubts.empty() && pass.is_searched()) ++pass_count_;
    for (const PassVerdict::Doubt& doubt : verdict.doubts) {
      CoverageGap& gap = gaps_[{pass.kernel, doubt.slot->binding.slot, doubt.reason}];
      if (gap.count++ > 0) continue;
      gap.first_pass = pass.pass;
      gap.kernel = reader.launch(reader.pass(pass.pass).launch).name;
      gap.slot = doubt.slot->binding.slot;
      gap.binding = name_or_place(doubt.slot->binding);
      gap.reason = doubt.reason;
    }
  }

  std::vector<CoverageGap> gaps() const {
    std::vector<CoverageGap> all;
    all.reserve(gaps_.size());
    for (const auto& entry : gaps_) all.push_back(entry.second);
    return all;
  }
  // Those that have no other gap.
  int64_t pass_count() const { return pass_count_; }

 private:
  std::map<std::tuple<Id, int64_t, std::string>, CoverageGap> gaps_;
  int64_t pass_count_ = 0;
};

}  // namespace

int64_t FaultList::count(Severity severity) const {
  return std::ranges::count(faults, severity, &Fault::severity) + (severity == Severity::Fault ? unlisted : 0);
}

FaultList list_faults(const Reader& reader, const Progress& progress) {
  FactReader facts(reader);
  FaultList list{reader.faults()};
  // Those of inspected passes are a cache, which older rules may have filled.
  std::erase_if(list.faults, [&](const Fault& fault) { return facts.is_inspected(fault.pass); });

  FaultRules rules;
  Doubts doubts;
  int64_t visited = 0;
  facts.for_each_pass_with_specials([&](const PassFacts& pass) {
    constexpr int64_t kPassesPerReport = 1024;
    if (++visited % kPassesPerReport == 0) progress("Looking for faults", visited, 0);
    const PassVerdict verdict = rules.examine(pass);
    list.faults.insert(list.faults.end(), verdict.faults.begin(), verdict.faults.end());
    doubts.add(reader, pass, verdict);
  });
  std::ranges::stable_sort(list.faults, {}, &Fault::pass);
  list.unlisted = rules.unlisted(Severity::Fault);
  list.are_notes_cut = rules.unlisted(Severity::Note) > 0;
  list.coverage = find_coverage(reader, facts, doubts.gaps(), doubts.pass_count());
  return list;
}

void cache_faults(const std::string& path) {
  std::vector<Fault> faults;
  {
    const Reader reader(path);
    FactReader facts(reader);
    if (facts.inspected_count() == 0) return;
    faults = list_faults(reader).faults;
    std::erase_if(faults, [&](const Fault& fault) { return !facts.is_inspected(fault.pass); });
  }
  amend_cached_faults(path, faults);
}

}  // namespace wg::capture
