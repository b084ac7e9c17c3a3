#include "capture/analysis/values/fault_log.h"

namespace wg::capture {
namespace {

size_t list_of(const Fault& fault) { return fault.kind == "spread" ? 3 : static_cast<size_t>(fault.severity); }

auto order_of(const Fault& fault) { return std::tuple(fault.pass, fault.moment, fault.slot); }

// Infinities of both signs in one slot are one entry.
void merge_into(std::vector<Fault>& merged, Fault fault) {
  for (auto same = merged.rbegin(); same != merged.rend() && order_of(*same) == order_of(fault); ++same) {
    if (same->kind != fault.kind || same->severity != fault.severity) continue;
    same->count += fault.count;
    if (fault.element && fault.element < same->element) {
      same->element = fault.element;
      same->index = fault.index;
    }
    return;
  }
  merged.push_back(std::move(fault));
}

}  // namespace

void FaultLog::List::add(Fault fault) {
  ++count;
  kept.push_back(std::move(fault));
  if (kept.size() > 2 * kMostListed) cut();
}

void FaultLog::List::cut() {
  std::ranges::stable_sort(kept, {}, order_of);
  kept.resize(std::min(kept.size(), kMostListed));
}

void FaultLog::add(Fault fault) {
  List& list = lists_.at(list_of(fault));
  list.add(std::move(fault));
}

void FaultLog::add_once(const SlotSite& site, Fault fault) {
  const auto key = std::tuple(site, fault.severity, fault.kind, fault.moment);
  const auto known = once_.find(key);
  if (known == once_.end() && once_.size() >= 4 * kMostListed) return add(std::move(fault));
  if (known == once_.end() || fault.pass < known->second.pass) once_[key] = std::move(fault);
}

void FaultLog::add_doubt(const SlotSite& site, const Fault& fault, const std::string& reason, bool is_only_gap) {
  if (is_only_gap && fault.pass != last_doubtful_) ++doubtful_passes_;
  last_doubtful_ = fault.pass;
  CoverageGap& gap = doubts_[{std::get<0>(site), fault.slot, reason}];
  const int64_t count = gap.count + 1;
  if (count == 1 || fault.pass < gap.first_pass)
    gap = {.first_pass = fault.pass, .slot = fault.slot, .binding = fault.tensor, .reason = reason};
  gap.count = count;
}

std::array<FaultLog::List, 4> FaultLog::lists() const {
  std::array<List, 4> all = lists_;
  for (const auto& entry : once_) all.at(list_of(entry.second)).add(entry.second);
  for (List& list : all) list.cut();
  return all;
}

std::vector<Fault> FaultLog::faults() const {
  std::vector<Fault> all;
  for (const List& list : lists()) all.insert(all.end(), list.kept.begin(), list.kept.end());
  std::ranges::stable_sort(all, {}, order_of);
  std::vector<Fault> merged;
  for (Fault& fault : all) merge_into(merged, std::move(fault));
  return merged;
}

int64_t FaultLog::unlisted_faults() const {
  return std::max<int64_t>(lists_.at(static_cast<size_t>(Severity::Fault)).count - int64_t{kMostListed}, 0);
}

bool FaultLog::are_notes_cut() const {
  return lists().at(static_cast<size_t>(Severity::Note)).count > int64_t{kMostListed};
}

std::vector<CoverageGap> FaultLog::doubts() const {
  std::vector<CoverageGap> all;
  all.reserve(doubts_.size());
  for (const auto& entry : doubts_) all.push_back(entry.second);
  return all;
}

}  // namespace wg::capture
