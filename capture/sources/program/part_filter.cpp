#include "capture/sources/program/part_filter.h"

#include <algorithm>
#include <stdexcept>

namespace wg::capture {
namespace {

constexpr int kMostAtOnce = 4096;

}  // namespace

PartFilter::PartFilter(const std::string& spool_path, bool may_hold, std::optional<int64_t> last_ns)
    : trailing_(spool_path, last_ns || may_hold ? SpoolReader::Role::Trailing : SpoolReader::Role::Only),
      last_ns_(last_ns) {
  if (last_ns || may_hold)
    leading_.emplace(spool_path, last_ns ? SpoolReader::Role::Between : SpoolReader::Role::Leading);
}

PartFilter::PartFilter(const PartFilter& ageing, Following /*tag*/)
    : trailing_(ageing.trailing_, SpoolReader::Role::Between),
      lead_(ageing.lead_),
      waiting_(ageing.waiting_),
      ready_(ageing.ready_),
      first_unexpired_(ageing.first_unexpired_),
      horizon_ns_(ageing.horizon_ns_),
      hold_(ageing.hold_),
      gaps_(ageing.gaps_) {
  if (ageing.leading_) leading_.emplace(*ageing.leading_, SpoolReader::Role::Leading);
}

bool PartFilter::read_ahead(int64_t up_to) {
  // The writer is held back by how far this has come, so it runs far ahead only while the other has to wait.
  if (!leading_ || has_ended_ || (lead_ > kMostAtOnce && !waiting_ && !last_ns_)) return false;
  for (int taken = 0; taken < kMostAtOnce; ++taken, ++lead_) {
    const std::optional<spool::Record> record = leading_->position() < up_to ? leading_->next() : std::nullopt;
    if (!record) return taken > 0;
    learn(*record);
  }
  return true;
}

void PartFilter::follow_launches(const spool::Record& record) {
  const auto* event = std::get_if<spool::Event>(&record);
  if (event != nullptr && event->kind != "copy" && event->kind != "fill") return;
  const auto take = [&](const auto& fields) {
    if constexpr (requires { in_flight_.take(fields); }) in_flight_.take(fields);
  };
  try {
    std::visit(take, record);
  } catch (const std::out_of_range&) {
    return;  // The merger counts it as malformed.
  }
}

void PartFilter::learn(const spool::Record& record) {
  if (last_ns_) follow_launches(record);
  if (const auto* pass = std::get_if<spool::Pass>(&record); pass != nullptr && last_ns_) undecided_.push_back(*pass);
  if (const auto* hold = std::get_if<spool::Hold>(&record)) hold_ = hold->begin;
  if (const auto* surplus = std::get_if<spool::Surplus>(&record)) gaps_.push_back({*surplus});
  if (std::holds_alternative<spool::Release>(record)) hold_.reset();
  expire_by_decided(false);
}

// A pass outside the chosen part must not age those inside it.
void PartFilter::expire_by_decided(bool are_all_decided) {
  for (; !undecided_.empty(); undecided_.pop_front()) {
    const spool::Pass& pass = undecided_.front();
    if (hold_ && !are_all_decided && pass.number >= hold_->next_number) return;
    if (!is_surplus(pass.number)) expire(pass);
  }
}

bool PartFilter::is_surplus(int64_t number) const {
  return std::ranges::any_of(gaps_, [&](const Gap& gap) {
    return number >= gap.surplus.begin.next_number && number < gap.surplus.end.next_number;
  });
}

// Age counts from the last pass, so that a job which hangs and is killed much later keeps what led to that. Work
// that has not finished does not age, and nor does what was launched after it.
void PartFilter::expire(const spool::Pass& pass) {
  constexpr int64_t kMarks = 1024;
  const int64_t kept_ns = last_ns_.value_or(0);
  const int64_t end_ns = pass.start_ns + pass.duration_ns;
  // One that never finished has the time at which it was given up.
  if (pass.duration_ns == 0 && pass.disturbed) return;
  if (recent_.empty() || end_ns - recent_.back().mark.time_ns > kept_ns / kMarks) recent_.push_back({latest_});
  for (auto each = recent_.rbegin(); pass.number > 0 && each != recent_.rend() && each->mark.next_number > pass.number;
       ++each) {
    if (each->mark.time_ns < end_ns)
      *each = {{pass.number, each->mark.time_ns}, std::min(each->overtaken_ns, pass.start_ns)};
  }
  latest_ = {std::max(latest_.next_number, pass.number + 1), std::max(latest_.time_ns, end_ns)};
  for (; !recent_.empty() && recent_.front().mark.time_ns < latest_.time_ns - kept_ns; recent_.pop_front()) {
    const Ended& ended = recent_.front();
    const spool::Mark unfinished = in_flight_.oldest_unfinished();
    first_unexpired_ = std::max(first_unexpired_, std::min(ended.mark.next_number, unfinished.next_number));
    kept_from_ns_ =
        std::min(ended.overtaken_ns, unfinished.next_number < ended.mark.next_number ? unfinished.time_ns : INT64_MAX);
  }
  if (has_expired_any()) horizon_ns_ = std::max(horizon_ns_, std::min(latest_.time_ns - kept_ns, kept_from_ns_));
}

std::optional<spool::Record> PartFilter::next(int64_t up_to) {
  if (!leading_) return trailing_.next();
  is_busy_ = false;
  for (int judged = 0; ready_.empty(); ++judged) {
    is_busy_ = judged == kMostAtOnce;
    if (is_busy_) return std::nullopt;
    if (!waiting_ && lead_ > 0 && trailing_.position() < up_to) {
      waiting_ = trailing_.next();
      --lead_;
    }
    if (!waiting_) return std::nullopt;
    const Verdict verdict = std::visit([&](auto& record) { return filter(record); }, *waiting_);
    if (verdict == Verdict::Wait) return std::nullopt;
    if (verdict == Verdict::Keep) ready_.push_back(std::move(*waiting_));
    waiting_.reset();
  }
  spool::Record record = std::move(ready_.front());
  ready_.pop_front();
  return record;
}

PartFilter::Verdict PartFilter::judge_number(int64_t number) const {
  if (number < first_unexpired_ || is_surplus(number)) return Verdict::Drop;
  const bool is_in_doubt = last_ns_ || (hold_ && number >= hold_->next_number);
  return is_in_doubt && !has_ended_ ? Verdict::Wait : Verdict::Keep;
}

PartFilter::Verdict PartFilter::judge_time(int64_t start_ns, int64_t end_ns, int64_t correlation, bool is_on_host) {
  if (end_ns < horizon_ns_) return Verdict::Drop;
  if (!has_ended_ && (last_ns_ || (hold_ && end_ns >= hold_->time_ns))) return Verdict::Wait;
  for (Gap& gap : gaps_) {
    if (correlation >= gap.least_correlation && correlation <= gap.greatest_correlation) return Verdict::Drop;
    const bool is_known_by_its_call = !is_on_host && correlation != 0 && gap.greatest_correlation != 0;
    if (is_known_by_its_call || start_ns < gap.surplus.begin.time_ns || end_ns > gap.surplus.end.time_ns) continue;
    if (is_on_host && correlation != 0) {
      gap.least_correlation = std::min(gap.least_correlation, correlation);
      gap.greatest_correlation = std::max(gap.greatest_correlation, correlation);
    }
    return Verdict::Drop;
  }
  return Verdict::Keep;
}

int64_t PartFilter::renumbered(int64_t number) const {
  int64_t kept_before = std::max<int64_t>(number - first_unexpired_, 0);
  for (const Gap& gap : gaps_) {
    const int64_t begin = std::max(gap.surplus.begin.next_number, first_unexpired_);
    kept_before -= std::max<int64_t>(std::min(number, gap.surplus.end.next_number) - begin, 0);
  }
  return kept_before + 1;
}

// Whatever has a `number` is about that pass, and an `after_number` belongs with the next one. All else describes
// things, and is kept.
template <typename Record>
PartFilter::Verdict PartFilter::filter(Record& record) {
  if constexpr (requires { record.number; }) {
    Verdict verdict = record.number > 0 ? judge_number(record.number) : Verdict::Keep;
    if constexpr (std::is_same_v<Record, spool::Pass>) {
      if (record.number <= 0)
        verdict = judge_time(record.start_ns, record.start_ns + record.duration_ns, record.correlation, false);
    } else if (record.number <= 0 && last_ns_) {
      verdict = Verdict::Drop;
    }
    if (verdict != Verdict::Keep) return verdict;
    if (record.number > 0) record.number = renumbered(record.number);
  }
  if constexpr (requires { record.after_number; }) {
    if (const Verdict verdict = judge_number(record.after_number + 1); verdict != Verdict::Keep) return verdict;
    record.after_number = renumbered(record.after_number + 1) - 1;
  }
  if constexpr (requires { record.launch; }) bring_back(record.launch);
  return Verdict::Keep;
}

PartFilter::Verdict PartFilter::filter(spool::Submitted& batch) {
  if (judge_number(batch.first_number + std::ssize(batch.launches) - 1) == Verdict::Wait) return Verdict::Wait;
  std::vector<spool::Id> kept;
  std::vector<spool::Submitted::Place> places;
  for (int64_t index = 0; index < std::ssize(batch.launches); ++index) {
    const Verdict verdict = judge_number(batch.first_number + index);
    if (verdict == Verdict::Wait) return verdict;
    if (verdict == Verdict::Drop) continue;
    kept.push_back(batch.launches[index]);
    if (index < std::ssize(batch.places)) places.push_back(batch.places[index]);
  }
  for (const spool::Id launch : kept) bring_back(launch);
  batch.first_number = renumbered(batch.first_number);
  batch.launches = std::move(kept);
  batch.places = std::move(places);
  return Verdict::Keep;
}

PartFilter::Verdict PartFilter::filter(spool::Event& event) {
  const bool is_on_host = event.kind != "copy" && event.kind != "fill";
  return judge_time(event.start_ns, event.start_ns + event.duration_ns, event.correlation, is_on_host);
}

// What is allocated outside the part may still be live inside it.
PartFilter::Verdict PartFilter::filter(spool::MemoryEvents& batch) {
  if (batch.events.empty()) return Verdict::Drop;
  const auto judge = [&](const spool::MemoryEvent& event) { return judge_time(event.time_ns, event.time_ns, 0, true); };
  if (judge(batch.events.back()) == Verdict::Wait) return Verdict::Wait;
  for (spool::MemoryEvent& event : batch.events) event.is_in_part &= judge(event) != Verdict::Drop;
  return Verdict::Keep;
}

PartFilter::Verdict PartFilter::filter(spool::MemoryRefusal& refusal) {
  return last_ns_ ? judge_time(refusal.request.time_ns, refusal.request.time_ns, 0, true) : Verdict::Keep;
}

// The start of one that is left out moves to the next pass that is kept.
PartFilter::Verdict PartFilter::filter(spool::IterationStart& start) {
  if (judge_number(start.first_number) == Verdict::Wait) return Verdict::Wait;
  start.first_number = renumbered(start.first_number);
  return Verdict::Keep;
}

PartFilter::Verdict PartFilter::filter(spool::Part& part) {
  if (judge_number(part.begin.next_number) == Verdict::Wait) return Verdict::Wait;
  part.begin.next_number = renumbered(part.begin.next_number);
  return Verdict::Keep;
}

PartFilter::Verdict PartFilter::filter(spool::Launch& launch) {
  if (last_ns_ || (!hold_ && gaps_.empty())) return Verdict::Keep;
  parked_.park(launch.id, launch);
  return Verdict::Drop;
}

void PartFilter::bring_back(spool::Id launch) {
  if (std::optional<spool::Record> parked = parked_.take(launch)) ready_.push_back(std::move(*parked));
}

}  // namespace wg::capture
