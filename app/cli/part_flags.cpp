#include "app/cli/part_flags.h"

#include <charconv>
#include <cmath>
#include <csignal>

#include "engine/base/error.h"

namespace wg::cli {
namespace {

using Kind = spool::PartRequest::Kind;

constexpr int64_t kMostIterations = int64_t{1} << 60;

int64_t parse_seconds(std::string_view flag, std::string_view text, bool may_be_zero) {
  constexpr double kMostSeconds = 1e9;
  double seconds = -1;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error != std::errc() || end != text.end() || !(seconds >= (may_be_zero ? 0 : 1e-9) && seconds <= kMostSeconds))
    throw bad_input("{} takes a {}number of seconds, such as 30 or 0.5, not '{}'", flag, may_be_zero ? "" : "positive ",
                    text);
  return std::llround(seconds * 1e9);
}

}  // namespace

std::pair<int64_t, int64_t> parse_first_and_last(std::string_view flag, std::string_view text, std::string_view thing) {
  const auto number = [&](std::string_view part, int64_t value) {
    const auto [end, error] = std::from_chars(part.begin(), part.end(), value);
    if (!part.empty() && (error != std::errc() || end != part.end() || value < 0))
      throw bad_input("{} takes A:B, the first and the last {}, counted from 1, not '{}'", flag, thing, text);
    return value;
  };
  const size_t colon = text.find(':');
  const std::pair range{std::max<int64_t>(number(text.substr(0, colon), 1), 1),
                        number(text.substr(colon + 1), INT64_MAX)};
  if (range.second < range.first) throw bad_input("{} {} holds no {}; they count from 1", flag, text, thing);
  return range;
}

void PartFlags::add_to(const FlagTable& table) {
  table.bind("--iterations", iterations_);
  table.bind("--delay", delay_);
  table.bind("--duration", duration_);
  table.bind("--range", range_);
  table.bind("--profiler-api", follows_profiler_api_);
  table.bind("--on-signal", on_signal_);
  table.bind("--last", last_);
}

capture::PartOptions PartFlags::options() const {
  capture::PartOptions options;
  spool::PartRequest& request = options.request;
  const char* chosen_by = nullptr;
  const auto choose = [&](const char* flag, Kind kind) {
    if (chosen_by != nullptr)
      throw bad_input("{} and {} both choose what to record: give one of them", chosen_by, flag);
    chosen_by = flag;
    request.kind = kind;
  };
  if (!iterations_.empty()) {
    choose("--iterations", Kind::Iterations);
    std::tie(request.first, request.last) = parse_first_and_last("--iterations", iterations_, "iteration");
  }
  if (!delay_.empty() || !duration_.empty()) {
    choose(delay_.empty() ? "--duration" : "--delay", Kind::Time);
    if (!delay_.empty()) request.first = parse_seconds("--delay", delay_, true);
    if (!duration_.empty()) request.last = request.first + parse_seconds("--duration", duration_, false);
  }
  if (!range_.empty()) {
    choose("--range", Kind::Range);
    request.range = range_;
  }
  if (follows_profiler_api_) choose("--profiler-api", Kind::ProfilerApi);
  if (on_signal_) {
    choose("--on-signal", Kind::Signal);
    if (*on_signal_ < 1) throw bad_input("--on-signal takes a number of iterations, 1 or more, not {}", *on_signal_);
    // Until the recording takes it, and on this side of --host.
    std::signal(SIGUSR1, [](int /*signal*/) {});
    request.last = std::min(*on_signal_, kMostIterations);
  }
  if (!last_.empty()) options.last_ns = parse_seconds("--last", last_, false);
  return options;
}

}  // namespace wg::cli
