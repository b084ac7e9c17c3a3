#include "capture/store/event_rows.h"

#include <unordered_map>

#include "capture/store/catalog.h"

namespace wg::capture {
namespace {

// One query's events, one at a time. Its columns are the type, the start, the duration, the bytes and the correlation.
class EventCursor {
 public:
  EventCursor(const Database& database, Id run, const char* sql)
      : database_(database), run_(run), row_(database, sql) {}

  template <typename... Values>
  void start(const Values&... values) {
    row_.with(values...);
    advance();
  }

  // Null at the end.
  const Event* current() const { return current_; }

  void advance() {
    current_ = row_.step() ? &event_of_type(row_.integer(0)) : nullptr;
    if (current_ == nullptr) return;
    current_->start_ns = checked_amount(row_.integer(1));
    current_->duration_ns = checked_amount(row_.integer(2));
    current_->bytes = checked_amount(row_.integer(3));
    current_->correlation = row_.integer(4);
  }

 private:
  Event& event_of_type(Id type) {
    constexpr size_t kMostCached = 65536;
    if (const auto found = types_.find(type); found != types_.end()) return found->second;
    if (types_.size() == kMostCached) types_.clear();
    Statement row =
        database_.query("SELECT kind, name, queue, scope, stack, pageable FROM event_type WHERE id = ?", type);
    if (!row.step()) throw bad_input("the capture is damaged: some of its records are missing");
    return types_[type] = {.run = run_,
                           .kind = row.text(0),
                           .name = row.text(1),
                           .queue = row.integer(2),
                           .scope = row.integer(3),
                           .stack = row.integer(4),
                           .is_pageable = row.integer(5) != 0};
  }

  const Database& database_;
  Id run_;
  Statement row_;
  std::unordered_map<Id, Event> types_;
  Event* current_ = nullptr;
};

}  // namespace

// Each list is nearly in order of time, and merging them keeps that so.
void read_events(const Database& database, Id run, Id first_pass, Id last_pass,
                 const std::function<void(const Event&)>& visit) {
  EventCursor own(database, run,
                  "SELECT type, start_ns, duration_ns, bytes, correlation FROM event WHERE run = ? ORDER BY id");
  EventCursor calls(database, run,
                    "SELECT c.call, p.start_ns - p.call_lead_ns, p.call_ns, 0, p.correlation FROM pass p "
                    "CROSS JOIN context c ON c.id = p.context "
                    "WHERE p.id BETWEEN ? AND ? AND p.run = ? AND c.call != 0 ORDER BY p.id");
  own.start(run);
  calls.start(first_pass, last_pass, run);
  while (own.current() != nullptr || calls.current() != nullptr) {
    const bool is_own_first = calls.current() == nullptr ||
                              (own.current() != nullptr && own.current()->start_ns <= calls.current()->start_ns);
    EventCursor& first = is_own_first ? own : calls;
    visit(*first.current());
    first.advance();
  }
}

}  // namespace wg::capture
