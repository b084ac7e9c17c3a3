#include "capture/sources/program/child.h"

#include <spawn.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <system_error>

#include "capture/recorders/spool/writer.h"
#include "engine/base/error.h"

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

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Child::Child(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  struct sigaction action {};
  action.sa_sigaction = hand_on;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // One that is ignored, as under nohup, stays so for the child.
    struct sigaction old {};
    if (sigaction(signal, nullptr, &old) == 0 && old.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  const int error = posix_spawnp(&process_, command[0].c_str(), nullptr, nullptr, pointers_to(command).data(),
                                 pointers_to(environment).data());
  if (error != 0) throw bad_input("cannot start {}: {}", command[0], std::generic_category().message(error));
  running = process_;
  send_held_signal();
  // A capture that outgrows the limit on file sizes is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

Child::~Child() { reap(0); }

std::optional<Ending> Child::poll() {
  reap(WNOHANG);
  return ending_;
}

void Child::reap(int options) {
  int status = 0;
  if (ending_ || waitpid(process_, &status, options) == 0) return;
  running = 0;
  ending_ = WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)} : Ending{.code = WEXITSTATUS(status)};
}

}  // namespace wg::capture
