#include "capture/sources/program/leftovers.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

using namespace std::chrono_literals;

constexpr auto kIdlePatience = 5s;
constexpr auto kPatienceAfterStop = 2s;
constexpr auto kSilence = 1s;

// Scripts and libraries often leave these behind. None computes on a GPU, or goes on to more of the program's work.
bool is_harmless(const Descendant& process) {
  static const std::set<std::string_view> names{"sleep",       "cat",       "tee",       "tail",
                                                "ssh",         "ssh-agent", "gpg-agent", "dbus-daemon",
                                                "dbus-launch", "Xvfb",      "nvidia-smi"};
  return names.contains(process.name);
}

}  // namespace

std::string list_names(const std::vector<Descendant>& processes) {
  constexpr size_t kMostNames = 4;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(processes.size(), kMostNames); ++i)
    names.push_back(fmt::format("{} ({})", processes[i].name, processes[i].id));
  if (processes.size() > kMostNames) names.push_back(fmt::format("and {} more", processes.size() - kMostNames));
  return join(names, ", ");
}

bool Leftovers::are_worth_waiting_for(bool has_recorded_process) {
  const Clock::time_point now = Clock::now();
  if (is_over_ || now < next_look_at_) return !is_over_;
  if (!since_) since_ = busy_at_ = now;
  if (!asked_to_stop_at_ && Child::is_asked_to_stop()) asked_to_stop_at_ = now;

  processes_ = child_.descendants();
  if (std::ranges::all_of(processes_, is_harmless)) processes_.clear();
  // Looking reads a file of every process on the machine, which must stay a small part of the time.
  next_look_at_ = now + std::max<Clock::duration>(20ms, 20 * (Clock::now() - now));
  int64_t ticks = 0;
  for (const Descendant& process : processes_) ticks += process.processor_ticks;
  const int64_t tenth_of_a_second = sysconf(_SC_CLK_TCK) / 10;
  if (has_recorded_process || std::abs(ticks - ticks_when_busy_) >= tenth_of_a_second) {
    busy_at_ = now;
    ticks_when_busy_ = ticks;
  }

  is_over_ = (processes_.empty() && !has_recorded_process) || now - busy_at_ > kIdlePatience ||
             (asked_to_stop_at_ && now - *asked_to_stop_at_ > kPatienceAfterStop);
  if (!is_over_ && !asked_to_stop_at_ && now - *since_ > kSilence && !std::exchange(has_told_, true)) {
    tell_(fmt::format("the program has ended; waiting for the processes that it left: {}. Ctrl-C ends the recording",
                      list_names(processes_)));
  }
  return !is_over_;
}

}  // namespace wg::capture
