#include "capture/store/event_rows.h"

#include <unordered_map>

#include "capture/store/catalog.h"
#include "capture/store/integer_rows.h"

namespace wg::capture {
namespace {

// One query's events, one at a time. Its columns are the run, a key, the start, the duration, the bytes and the
// correlation. `type_sql` gives the type of the key in ?1, or nothing where the row is no event.
class EventCursor {
 public:
  EventCursor(const Database& database, Id run, const char* sql, Id first, Id last, const char* type_sql)
      : run_(run),
        rows_(database, sql, {first, last}),
        find_type_(database, type_sql),
        read_type_(database, "SELECT kind, name, queue, scope, stack, pageable FROM event_type WHERE id = ?") {
    advance();
  }

  // Null at the end.
  const Event* current() const { return current_; }

  void advance() {
    while (const int64_t* row = rows_.next()) {
      current_ = row[0] == run_ ? event_of_key(row[1]) : nullptr;
      if (current_ == nullptr) continue;
      current_->start_ns = checked_amount(row[2]);
      current_->duration_ns = checked_amount(row[3]);
      current_->bytes = checked_amount(row[4]);
      current_->correlation = row[5];
      return;
    }
    current_ = nullptr;
  }

 private:
  Event* event_of_key(Id key) {
    constexpr size_t kMostCached = 65536;
    if (const auto found = events_.find(key); found != events_.end()) return found->second.get();
    if (events_.size() == kMostCached) events_.clear();
    return (events_[key] = read_event(key)).get();
  }

  std::unique_ptr<Event> read_event(Id key) {
    if (!find_type_.with(key).step()) return nullptr;
    Statement& row = read_type_.with(find_type_.integer(0));
    if (!row.step()) throw bad_input("the capture is damaged: some of its records are missing");
    return std::make_unique<Event>(Event{.run = run_,
                                         .kind = row.text(0),
                                         .name = row.text(1),
                                         .queue = row.integer(2),
                                         .scope = row.integer(3),
                                         .stack = row.integer(4),
                                         .is_pageable = row.integer(5) != 0});
  }

  Id run_;
  IntegerRows rows_;
  Statement find_type_;
  Statement read_type_;
  std::unordered_map<Id, std::unique_ptr<Event>> events_;  // By key.
  Event* current_ = nullptr;
};

}  // namespace

// Each list is nearly in order of time, and merging them keeps that so.
void read_events(const Database& database, Id run, Id first_pass, Id last_pass,
                 const std::function<void(const Event&)>& visit) {
  const bool has_calls = database.query("SELECT 1 FROM context WHERE call != 0").step();
  EventCursor own(database, run,
                  "SELECT 1 FROM event WHERE id BETWEEN ?2 AND ?3 AND "
                  "keep_row(?1, run, type, start_ns, duration_ns, bytes, correlation) ORDER BY id",
                  INT64_MIN, INT64_MAX, "SELECT ?1");
  EventCursor calls(database, run,
                    "SELECT 1 FROM pass WHERE id BETWEEN ?2 AND ?3 AND "
                    "keep_row(?1, run, context, start_ns - call_lead_ns, call_ns, 0, correlation) ORDER BY id",
                    has_calls ? first_pass : 1, has_calls ? last_pass : 0,
                    "SELECT call FROM context WHERE id = ?1 AND call != 0");
  while (own.current() != nullptr || calls.current() != nullptr) {
    const bool is_own_first = calls.current() == nullptr ||
                              (own.current() != nullptr && own.current()->start_ns <= calls.current()->start_ns);
    EventCursor& first = is_own_first ? own : calls;
    visit(*first.current());
    first.advance();
  }
}

}  // namespace wg::capture
