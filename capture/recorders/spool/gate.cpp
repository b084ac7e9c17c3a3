#include "capture/recorders/spool/gate.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

namespace wg::spool {
namespace {

using Kind = PartRequest::Kind;

constexpr int64_t kLookForSignalNs = 20'000'000;

}  // namespace

Gate::Gate(const Request& request, Writer& spool, std::function<void()> on_change)
    : part_(request.part), spool_(spool), on_change_(std::move(on_change)), is_open_(!is_partial()) {
  if (part_.kind == Kind::Iterations) {
    first_iteration_ = part_.first;
    last_iteration_ = part_.last;
  }
  is_profiling_ = part_.kind == Kind::Block && part_.first != 0;
  if (is_partial()) update(now_ns());
}

// `make` gets the present moment. Returns whether the gate is open after it.
template <typename Change>
bool Gate::change(const Change& make) {
  std::unique_lock lock(mutex_);
  const int64_t now = now_ns();
  take_signal(now);
  make(Mark{next_number_, now});
  const bool has_changed = is_partial() && update(now);
  if (part_.numbers_iterations) tell_iteration_starts();
  const bool is_now_open = is_open();
  lock.unlock();
  if (has_changed && on_change_) on_change_();
  return is_now_open;
}

bool Gate::admit(const LaunchKey& launch, int64_t first_number, int64_t pass_count) {
  if (!watches_launches()) return true;
  const bool is_admitted = change([&](const Mark& now) {
    next_number_ = first_number;
    if (part_.counts_iterations()) counter_.add_launch(launch, {first_number, now.time_ns});
  });
  if (!is_admitted) return false;
  const std::scoped_lock lock(mutex_);
  next_number_ = std::max(next_number_, first_number + pass_count);
  return true;
}

bool Gate::is_chosen(std::string_view range) const {
  return range == part_.range || fnmatch(part_.range.c_str(), std::string(range).c_str(), 0) == 0;
}

void Gate::open_range(std::string_view name) {
  if (part_.counts_iterations()) change([&](const Mark& now) { counter_.open_range(name, now); });
  if (part_.kind == Kind::Range && is_chosen(name)) change([&](const Mark&) { ++chosen_ranges_; });
}

void Gate::close_range(std::string_view name) {
  if (part_.counts_iterations()) change([&](const Mark& now) { counter_.close_range(name, now); });
  if (part_.kind == Kind::Range && is_chosen(name))
    change([&](const Mark&) { chosen_ranges_ -= chosen_ranges_ > 0 ? 1 : 0; });
}

void Gate::end_step() {
  if (part_.counts_iterations()) change([&](const Mark& now) { counter_.end_step(now); });
}

void Gate::set_profiling(bool is_on) {
  if (part_.kind == Kind::ProfilerApi) change([&](const Mark&) { is_profiling_ = is_on; });
}

void Gate::set_in_block(bool is_in_block) {
  change([&](const Mark& now) {
    // The block's reader numbers its passes from here.
    if (is_in_block && !is_profiling_) spool_.add(Surplus{{}, now});
    is_profiling_ = is_in_block;
  });
}

int64_t Gate::poll() {
  if (part_.kind != Kind::Time && part_.kind != Kind::Signal) return INT64_MAX;
  const int64_t now = now_ns();
  change([](const Mark&) {});
  if (part_.kind == Kind::Signal) return now + kLookForSignalNs;
  if (now < part_.first) return part_.first;
  return now < part_.last ? part_.last : INT64_MAX;
}

void Gate::settle() {
  if (!part_.counts_iterations()) return;
  change([&](const Mark&) { counter_.settle(); });
  const std::scoped_lock lock(mutex_);
  spool_.add(IterationCount{counter_.current()});
}

void Gate::take_signal(int64_t now) {
  if (part_.kind != Kind::Signal || now < next_look_ns_) return;
  next_look_ns_ = now + kLookForSignalNs;
  const int64_t count = spool_.signal_count();
  if (count <= signal_count_) return;
  signal_count_ = count;
  if (counter_.is_learning()) {
    early_signal_ns_ = early_signal_ns_.value_or(now);
    return;
  }
  if (!current_) first_iteration_ = counter_.current() + 1;
  last_iteration_ = counter_.current() + part_.last;
}

void Gate::tell_iteration_starts() {
  const int64_t current = counter_.current();
  const bool has_begun_one = std::exchange(told_iteration_, current) != current;
  if (std::exchange(told_learning_count_, counter_.learning_count()) != counter_.learning_count()) {
    int64_t iteration = current - std::ssize(counter_.early_starts());
    for (const Mark& start : counter_.early_starts()) spool_.add(IterationStart{start.next_number, ++iteration});
  } else if (has_begun_one && is_open()) {
    spool_.add(IterationStart{next_number_, current});
  }
}

bool Gate::is_wanted(int64_t now) const {
  switch (part_.kind) {
    case Kind::Time: return now >= part_.first && now < part_.last;
    case Kind::Range: return chosen_ranges_ > 0;
    case Kind::Block:
    case Kind::ProfilerApi: return is_profiling_;
    default:
      return early_signal_ns_ ||
             (counter_.highest_possible() >= first_iteration_ && counter_.current() <= last_iteration_);
  }
}

// Returns whether a recorder has to act on it.
bool Gate::update(int64_t now) {
  const Mark mark{next_number_, now};
  const bool is_learning = part_.counts_iterations() && counter_.is_learning();
  if ((held_since_ || early_signal_ns_) && !is_learning) release(now);
  const bool opens = is_wanted(now);
  if (is_learning && opens && !held_since_) {
    held_since_ = mark;
    spool_.add(Hold{mark});
  }
  if (!is_learning && opens && !current_) begin_part(mark, counter_.current());
  if (!is_learning && !opens && current_)
    end_part(part_.kind == Kind::Time ? part_.last : now, part_.counts_iterations() ? last_iteration_ : 0);

  is_over_ = (part_.kind == Kind::Time && now >= part_.last) ||
             (part_.kind == Kind::Iterations && counter_.current() > last_iteration_);
  const bool needs = part_.counts_iterations() && counter_.needs_launches() && !is_over();
  const bool is_near = part_.counts_iterations() && !is_learning && counter_.current() + 1 == first_iteration_;
  if (opens == is_open() && needs == needs_launches() && is_near == is_about_to_open()) return false;
  is_about_to_open_ = is_near;
  opening_count_ += opens && !is_open() ? 1 : 0;
  is_open_ = opens;
  needs_launches_ = needs;
  return true;
}

// Now that the iterations so far are known, says which of the passes that were held belong to the part.
void Gate::release(int64_t now) {
  const Mark mark{next_number_, now};
  const Mark held = std::exchange(held_since_, std::nullopt).value_or(mark);
  const std::vector<Mark>& starts = counter_.early_starts();
  const int64_t first_found = counter_.current() - std::ssize(starts) + 1;
  if (const std::optional<int64_t> signal_ns = std::exchange(early_signal_ns_, std::nullopt)) {
    first_iteration_ =
        first_found + (std::ranges::lower_bound(starts, *signal_ns, {}, &Mark::time_ns) - starts.begin());
    last_iteration_ = first_iteration_ + part_.last - 1;
  }
  const auto start_of = [&](int64_t iteration) {
    if (iteration > counter_.current()) return mark;
    const Mark start = iteration < first_found ? held : starts[iteration - first_found];
    return start.time_ns < held.time_ns ? held : start;
  };
  const Mark begin = start_of(first_iteration_);
  const bool has_ended = counter_.current() > last_iteration_;
  const Mark end = has_ended ? start_of(last_iteration_ + 1) : mark;
  spool_.add(Surplus{held, begin});
  spool_.add(Surplus{end, mark});
  if (!current_ && first_iteration_ <= counter_.current()) begin_part(begin, first_iteration_);
  if (current_ && has_ended) end_part(end.time_ns, last_iteration_);
  spool_.add(Release{});
  if (counter_.may_count_layers()) {
    spool_.add(Notice{
        "iterations were counted by the repeating order of launches, which cannot be told from that of a network's "
        "layers: numbered ranges, such as \"step 7\", are sure"});
  }
}

void Gate::begin_part(const Mark& mark, int64_t iteration) {
  current_ = Part{.begin = mark, .first_iteration = iteration};
  spool_.add(*current_);
}

void Gate::end_part(int64_t end_ns, int64_t last_iteration) {
  Part ended = std::exchange(current_, std::nullopt).value_or(Part());
  ended.end_ns = end_ns;
  ended.last_iteration = last_iteration;
  spool_.add(ended);
}

}  // namespace wg::spool
