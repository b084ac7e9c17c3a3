#include "capture/analysis/stoppages.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "capture/analysis/scopes.h"
#include "capture/store/argument_lists.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using LaunchState = UnfinishedLaunch::State;

// A program that is killed this far into one kernel was probably killed for it. A live one gets longer.
constexpr int64_t kHungWhenKilledNs = 1'000'000'000;
constexpr int64_t kHungWhileLiveNs = 10'000'000'000;

struct FailureWords {
  std::string_view kind;
  std::string_view deed;
  std::string_view advice;
};
constexpr std::array kFailureWords{
    FailureWords{"illegal_address", "used an illegal address",
                 "Check its indices against the sizes of its buffers, and that none of those had been freed."},
    FailureWords{"assertion", "failed an assertion",
                 "The program's own output has the assertion's text. In PyTorch, it is most often an index or a class "
                 "label out of range."},
    FailureWords{"kernel_failure", "trapped or failed", ""},
    FailureWords{"device_lost", "lost the device",
                 "A driver gives a device up after an illegal address, or when one submit runs for too long."}};

const FailureWords& failure_words(std::string_view kind) {
  const auto found = std::ranges::find(kFailureWords, kind, &FailureWords::kind);
  return found != kFailureWords.end() ? *found : kFailureWords.back();
}

const char* advice_on_hang(const FrontLaunch* front) {
  if (front != nullptr && front->is_on_host)
    return "Such a call returns once every rank of its communicator has made it. Look for a rank that did not.";
  if (front != nullptr && !front->launch.is_kernel() && front->launch.state == LaunchState::Running)
    return "No kernel is at fault. Look at what this waits for: another thread or process, or the link to the device.";
  return "Look for a loop that cannot end with these arguments, or a wait for a flag or a rank that never comes.";
}

class StoppageWriter {
 public:
  StoppageWriter(const Reader& reader, const Halt& halt) : reader_(reader), halt_(halt) {}

  Stoppage describe(PassSites& sites) {
    stoppage_ = {
        .process = halt_.process, .cause = halt_.cause, .error = halt_.failure.error, .unfinished_count = halt_.count};
    constexpr size_t kMostFronts = 256;
    for (const UnfinishedLaunch& launch : halt_.launches) {
      if (launch.state != LaunchState::Queued && stoppage_.fronts.size() < kMostFronts)
        stoppage_.fronts.push_back(front_of(launch, sites));
    }
    std::ranges::stable_sort(stoppage_.fronts, {}, [&](const FrontLaunch& front) {
      return std::tuple(!is_suspect(front), front.launch.state, is_failure() ? 0 : -front.running_ns);
    });
    is_failure() ? describe_failure() : describe_ending();
    if (reader_.processes().size() > 1) stoppage_.title += fmt::format(" ({})", process_name());
    return std::move(stoppage_);
  }

 private:
  bool is_failure() const { return halt_.cause == Halt::Cause::Failure; }

  // Whether its recording is still going on, as far as the file tells.
  bool is_now() const {
    using namespace std::chrono;
    const nanoseconds age = system_clock::now().time_since_epoch() - nanoseconds(halt_.written_ns);
    return halt_.cause == Halt::Cause::Live && reader_.info("exit_status").empty() && abs(age) < 5s;
  }

  bool is_suspect(const FrontLaunch& front) const {
    const Id device = halt_.failure.device;
    return front.launch.state != LaunchState::Waiting &&
           (device == 0 || reader_.queues()[front.launch.queue].device == device);
  }

  std::string process_name() const {
    const Process& process = reader_.processes()[halt_.process - 1];
    return process.rank ? fmt::format("rank {}", *process.rank) : fmt::format("process {}", process.pid);
  }

  FrontLaunch front_of(const UnfinishedLaunch& launch, PassSites& sites) const {
    FrontLaunch front{.launch = launch,
                      .queue = reader_.queues()[launch.queue].name,
                      .is_on_host = reader_.queues()[launch.queue].is_host,
                      .site = launch.pass != 0 ? sites.of(launch.pass) : site_of(reader_, launch.scope, launch.stack),
                      .arguments = read_arguments(*reader_.connect(), launch.arguments).values};
    if (launch.state != LaunchState::Waiting && !is_failure())
      front.running_ns = std::max<int64_t>(halt_.seen_ns - launch.since_ns, 0);
    const char* verb = is_now() ? "is" : "was";
    front.status = launch.state == LaunchState::Running ? fmt::format("{} running on {}", verb, front.queue)
                   : launch.state == LaunchState::Waiting
                       ? fmt::format("{} waiting on {} for other work", verb, front.queue)
                       : fmt::format("is the first on {} that was not seen to finish", front.queue);
    if (launch.is_in_graph) front.status += ", in a graph";
    if (launch.behind > 0)
      front.status += fmt::format(", with {} queued behind it", counted(launch.behind, "launch", "launches"));
    return front;
  }

  // "gather", "gather or add", or "gather or a later kernel".
  std::string suspects() const {
    constexpr size_t kMostNamed = 3;
    std::vector<std::string> names;
    bool may_be_later = false;
    for (const FrontLaunch& front : stoppage_.fronts) {
      if (!is_suspect(front)) continue;
      may_be_later |= front.launch.state == LaunchState::Unseen && front.launch.behind > 0;
      if (std::ranges::count(names, front.launch.name) == 0) names.push_back(front.launch.name);
    }
    if (names.size() > kMostNamed) {
      names.resize(kMostNamed);
      names.emplace_back("another kernel");
    } else if (may_be_later) {
      names.emplace_back("a later kernel");
    }
    return join(names, " or ");
  }

  void describe_failure() {
    const Halt::Failure& failure = halt_.failure;
    const FailureWords& words = failure_words(failure.kind);
    const std::string names = suspects();
    stoppage_.kind = words.kind;
    stoppage_.title = fmt::format("{} {}", names.empty() ? "Work that was not recorded" : names, words.deed);
    stoppage_.advice = words.advice;
    stoppage_.detail = fmt::format("The driver reports: {}.", failure.error);
    if (failure.call.empty()) return;
    const std::string source = site_of(reader_, 0, failure.stack).source;
    stoppage_.detail += fmt::format(" The program learnt of it in {}{}.", failure.call, source.empty() ? "" : ", at ");
    stoppage_.detail.insert(stoppage_.detail.size() - 1, source);
  }

  void describe_ending() {
    const FrontLaunch* front = stoppage_.fronts.empty() ? nullptr : &stoppage_.fronts.front();
    // One that waits comes first only if none is running.
    const int64_t running_ns = front != nullptr ? halt_.seen_ns - front->launch.since_ns : 0;
    const bool is_live = halt_.cause == Halt::Cause::Live;
    const bool is_hang =
        halt_.cause != Halt::Cause::Exit && running_ns >= (is_live ? kHungWhileLiveNs : kHungWhenKilledNs);
    stoppage_.kind = is_hang ? "hang" : "in_flight";
    stoppage_.severity = is_hang ? Severity::Fault : Severity::Warning;
    if (is_hang) {
      stoppage_.advice = advice_on_hang(front);
    }
    const char* moment = is_live                            ? "the capture was last written"
                         : halt_.cause == Halt::Cause::Exit ? "the program ended"
                                                            : "the program was killed";
    const std::string launches = counted(halt_.count, "launch", "launches");
    if (running_ns < kHungWhenKilledNs) {
      stoppage_.title = fmt::format("{} had not been seen to finish when {}", launches, moment);
      return;
    }
    const std::string name = front->launch.state == LaunchState::Waiting  ? "before " + front->launch.name
                             : front->launch.state == LaunchState::Unseen ? "in " + suspects()
                                                                          : "in " + front->launch.name;
    const std::string time = format_duration(static_cast<double>(running_ns));
    const char* subject = front->is_on_host ? "The program" : "The device";
    stoppage_.title = is_now() ? fmt::format("{} has been stuck {} for {}", subject, name, time)
                               : fmt::format("{} had been stuck {} for {} when {}", subject, name, time, moment);
  }

  const Reader& reader_;
  const Halt& halt_;
  Stoppage stoppage_;
};

}  // namespace

std::vector<Stoppage> find_stoppages(const Reader& reader) {
  std::vector<Stoppage> stoppages;
  PassSites sites(reader);
  for (const Halt& halt : read_halts(reader)) stoppages.push_back(StoppageWriter(reader, halt).describe(sites));
  std::ranges::stable_sort(stoppages, {}, [](const Stoppage& each) {
    return std::tuple(each.cause != Halt::Cause::Failure, each.severity != Severity::Fault,
                      each.fronts.empty() ? 0 : -each.fronts.front().running_ns);
  });
  return stoppages;
}

bool is_stoppage_kind(std::string_view kind) {
  return kind == "hang" || kind == "in_flight" || std::ranges::count(kFailureWords, kind, &FailureWords::kind) > 0;
}

std::string describe(const FrontLaunch& front) {
  std::string text = fmt::format("{} {}.", front.launch.name, front.status);
  if (text.starts_with("a ")) text[0] = 'A';
  if (const std::string site = describe(front.site); !site.empty()) text += fmt::format(" It is from {}.", site);
  if (front.arguments.empty() || front.launch.state == LaunchState::Waiting) return text;
  std::vector<std::string> parts;
  parts.reserve(front.arguments.size());
  for (const auto& [name, value] : front.arguments) parts.push_back(fmt::format("{} = {}", name, value));
  return fmt::format("{} It was given {}.", text, join(parts, "; "));
}

}  // namespace wg::capture
