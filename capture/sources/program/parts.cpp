#include "capture/sources/program/parts.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "capture/store/database.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using Kind = spool::PartRequest::Kind;

std::atomic<int64_t> signals = 0;

std::string seconds(int64_t time_ns) { return fmt::format("{:g} s", static_cast<double>(time_ns) / 1e9); }

std::string describe_iterations(int64_t first, int64_t last) {
  if (last == INT64_MAX) return fmt::format("the iterations from {} on", first);
  return first == last ? fmt::format("iteration {}", first) : fmt::format("iterations {} to {}", first, last);
}

std::string describe_signalled(int64_t first, int64_t last) {
  return "a signal took " + describe_iterations(first, last);
}

std::string describe(const spool::PartRequest& part) {
  switch (part.kind) {
    case Kind::Iterations: return describe_iterations(part.first, part.last);
    case Kind::Time:
      return fmt::format("the time from {} {}", seconds(part.first),
                         part.last == INT64_MAX ? "on" : "to " + seconds(part.last));
    case Kind::Range: return fmt::format("the ranges named '{}'", part.range);
    case Kind::ProfilerApi: return "the time between cudaProfilerStart and cudaProfilerStop";
    case Kind::Signal: return counted(part.last, "iteration", "iterations") + " after each signal";
    case Kind::Block: return "a block of a running process";
    case Kind::Whole: break;
  }
  return {};
}

}  // namespace

Parts::Parts(Writer& writer, PartOptions options, Tell tell)
    : writer_(writer), options_(std::move(options)), tell_(std::move(tell)) {
  const spool::PartRequest& request = options_.request;
  if (request.kind != Kind::Whole) writer_.set_info("part", describe(request));
  if (request.kind != Kind::Signal) return;
  struct sigaction action {};
  action.sa_handler = [](int) { ++signals; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGUSR1, &action, &old_action_);
  tell_(fmt::format("`kill -USR1 {}` records the next {}", getpid(), counted(request.last, "iteration", "iterations")));
}

Parts::~Parts() {
  if (options_.request.kind == Kind::Signal) sigaction(SIGUSR1, &old_action_, nullptr);
}

int64_t Parts::signal_count() { return signals; }

void Parts::acknowledge_signals() {
  if (const int64_t count = signals; std::exchange(acknowledged_signals_, count) != count)
    tell_("waiting for the next " + counted(options_.request.last, "iteration", "iterations"));
}

void Parts::set_first_iteration(int64_t iteration) {
  first_iteration_ = iteration;
  writer_.set_info("first_iteration", std::to_string(iteration));
}

void Parts::take(const spool::Part& part) {
  has_begun_ = true;
  served_signals_ = signals;
  if (first_iteration_ == 0 && part.first_iteration != 0 && !has_expired_passes_)
    set_first_iteration(part.first_iteration);
  if (part.last_iteration == 0 || !taken_iterations_.emplace(part.first_iteration, part.last_iteration).second) return;
  if (options_.request.kind != Kind::Signal) return;
  const std::string text = describe_signalled(part.first_iteration, part.last_iteration);
  writer_.add_notice(text);
  tell_(text);
}

void Parts::take_numbered_pass(Id pass, int64_t iteration) {
  if (!has_expired_passes_ || pass > first_numbered_pass_) return;
  first_numbered_pass_ = pass;
  set_first_iteration(iteration);
}

void Parts::take(const spool::IterationCount& counted) { iteration_count_ = std::max(iteration_count_, counted.count); }

void Parts::restart() {
  has_expired_passes_ = true;
  first_iteration_ = 0;
  first_numbered_pass_ = INT64_MAX;
  writer_.next_record().write("DELETE FROM info WHERE key = 'first_iteration'");
  writer_.set_info("part", describe_part(" or more"));
  if (options_.request.kind != Kind::Signal) return;
  for (const auto& [first, last] : taken_iterations_) writer_.add_notice(describe_signalled(first, last));
}

std::string Parts::describe_part(std::string_view qualifier) const {
  std::string part = describe(options_.request);
  if (!has_expired_passes_) return part;
  return "the last " + seconds(options_.last_ns.value_or(0)) + std::string(qualifier) +
         (part.empty() ? "" : " of " + part);
}

std::string Parts::why_empty() const {
  const spool::PartRequest& request = options_.request;
  if (request.kind == Kind::Whole) return {};
  if (has_begun_) return "no compute kernels were launched in " + describe(request);
  switch (request.kind) {
    case Kind::Iterations:
      return fmt::format("the program never reached iteration {}{}", request.first,
                         iteration_count_ > 0 ? fmt::format(": it ended in iteration {}", iteration_count_) : "");
    case Kind::Time: return "the program launched no compute kernels in " + describe(request);
    case Kind::Range: return fmt::format("the program opened no range or label named '{}'", request.range);
    case Kind::ProfilerApi: return "the program never called cudaProfilerStart";
    default: return "no iteration began after a signal";
  }
}

void Parts::conclude() {
  if (const std::string part = describe_part(); !part.empty()) {
    writer_.set_info("part", part);
    const spool::PartRequest& request = options_.request;
    const bool starts_late = has_expired_passes_ || request.kind == Kind::Range || request.kind == Kind::ProfilerApi ||
                             (request.kind == Kind::Time && request.first > 0);
    writer_.add_notice("this is a partial recording, of " + part +
                       (starts_late && first_iteration_ == 0
                            ? "; any iterations are numbered from its start, and not as in the job"
                            : ""));
  }
  if (was_holding_) {
    writer_.add_notice(
        "a process ended abruptly before its iterations could be told apart, so all that might have been in them is "
        "kept");
  }
}

spool::PartRequest part_request(const PartOptions& options, int64_t origin_ns) {
  spool::PartRequest request = options.request;
  // To count them outside a part that is chosen otherwise would slow each launch there.
  request.numbers_iterations = request.kind == Kind::Signal ||
                               (options.last_ns && (request.kind == Kind::Whole || request.kind == Kind::Iterations));
  if (request.kind != Kind::Time) return request;
  request.first += origin_ns;
  if (request.last != INT64_MAX) request.last += origin_ns;
  return request;
}

}  // namespace wg::capture
