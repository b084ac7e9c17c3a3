#include "capture/sources/program/child.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "capture/recorders/spool/writer.h"

namespace wg::capture {
namespace {

std::atomic<pid_t> running = 0;
std::atomic<int64_t> last_signal_ns = 0;
std::atomic<int> held_signal = 0;  // until the child's number is known

void send_held_signal() {
  const pid_t child = running;
  if (const int signal = child == 0 ? 0 : held_signal.exchange(0); signal != 0) kill(child, signal);
}

bool insists(int signal, bool is_from_terminal, int64_t since_last_ns) {
  constexpr int64_t kSecondNs = 1'000'000'000;
  // `timeout` and a closing terminal each send theirs twice: to this process, and to its group.
  if (signal != SIGINT) return since_last_ns > kSecondNs;
  // An interactive program takes Ctrl-C now and then, and goes on.
  return !is_from_terminal || since_last_ns < kSecondNs;
}

void hand_on(int signal, siginfo_t* info, void* /*context*/) {
  const bool is_from_terminal = info->si_code == SI_KERNEL;
  const int64_t now_ns = spool::now_ns();
  const int64_t last_ns = last_signal_ns.exchange(now_ns);
  const bool kills = last_ns != 0 && insists(signal, is_from_terminal, now_ns - last_ns);
  // The terminal signals the whole group, so a running child has that one already.
  if (kills || !is_from_terminal || running == 0) held_signal = kills ? SIGKILL : signal;
  send_held_signal();
}

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// Every process of the machine, by its parent. proc(5) lists the fields.
std::multimap<int, Descendant> list_processes() {
  std::multimap<int, Descendant> processes;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const int id = std::atoi(entry.path().filename().c_str());
    std::string line;
    if (id == 0 || !std::getline(std::ifstream(entry.path() / "stat"), line, '\0')) continue;
    const size_t name_start = line.find('(') + 1;
    const size_t name_end = line.rfind(')');
    std::istringstream fields(line.substr(name_end + 1));
    char state = 0;
    int parent = 0;
    fields >> state >> parent;
    constexpr int kFieldsBeforeTimes = 9;
    std::string skipped;
    for (int i = 0; i < kFieldsBeforeTimes; ++i) fields >> skipped;
    std::array<int64_t, 4> ticks{};
    for (int64_t& time : ticks) fields >> time;
    processes.emplace(parent, Descendant{id, line.substr(name_start, name_end - name_start),
                                         ticks[0] + ticks[1] + ticks[2] + ticks[3]});
  }
  return processes;
}

// Each recorded process takes a few descriptors here.
void allow_more_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Child::Child() {
  held_signal = 0;
  last_signal_ns = 0;
  struct sigaction action {};
  action.sa_sigaction = hand_on;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &old_actions_[i]);
    // One that is ignored, as under nohup, stays so for the child.
    if (old_actions_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

Child::~Child() {
  while (running != 0 && waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  running = 0;
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &old_actions_[i], nullptr);
}

void Child::start(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  for (const Descendant& earlier : descendants()) unrelated_.insert(earlier.id);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  id_ = start_process({.command = command,
                       .environment = environment,
                       .signals = ProcessOptions::Signals::Inherited,
                       .cause_of_failure = Cause::BadInput});
  running = id_;
  send_held_signal();
  // The program inherits neither of these. A capture that outgrows the limit on file sizes is like one on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  allow_more_descriptors();
}

void Child::reap() {
  int status = 0;
  for (pid_t process = 0; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
    // An orphan can get the number that the program had.
    if (process == id_ && running.exchange(0) == 0) continue;
    endings_[process] = Ending::from_wait_status(status);
  }
}

std::optional<Ending> Child::ending_of(int process) const {
  const auto found = endings_.find(process);
  return found == endings_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Descendant> Child::descendants() const {
  if (!has_children()) return {};
  std::multimap<int, Descendant> processes = list_processes();
  std::vector<Descendant> found;
  const auto add_children_of = [&](int parent) {
    while (auto child = processes.extract(parent)) {
      if (!unrelated_.contains(child.mapped().id)) found.push_back(std::move(child.mapped()));
    }
  };
  add_children_of(getpid());
  for (size_t i = 0; i < found.size(); ++i) add_children_of(found[i].id);
  return found;
}

bool Child::is_asked_to_stop() { return last_signal_ns != 0; }

}  // namespace wg::capture
