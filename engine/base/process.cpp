#include "engine/base/process.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <system_error>

#include "engine/base/descriptor.h"

namespace wg {
namespace {

using Signals = ProcessOptions::Signals;

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& changes) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  for (const std::string& change : changes) {
    const std::string prefix = change.substr(0, change.find('=')) + '=';
    std::erase_if(variables, [&](const std::string& variable) { return variable.starts_with(prefix); });
    if (change.starts_with(prefix)) variables.push_back(change);
  }
  return variables;
}

bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// While SIGCHLD is ignored, the kernel throws each child's exit status away. Returns whether it ever was.
bool stop_ignoring_children() {
  static std::atomic<bool> was_ignored = false;
  if (is_ignored(SIGCHLD)) {
    was_ignored = true;
    std::signal(SIGCHLD, SIG_DFL);
  }
  return was_ignored;
}

// All that the child needs. It shares the parent's memory until it runs the program, so it must not allocate.
struct Launch {
  const ProcessOptions& options;
  std::vector<char*> words;
  std::vector<char*> variables;
  bool ignores_children = false;
  sigset_t blocked{};
  std::atomic<int> error = 0;
};

void set_up_signals(const Launch& launch) {
  const Signals signals = launch.options.signals;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signals != Signals::Inherited || !is_ignored(signal)) std::signal(signal, SIG_DFL);
  }
  sigset_t blocked = launch.blocked;
  if (signals != Signals::Inherited) sigemptyset(&blocked);
  if (signals == Signals::Inherited && launch.ignores_children) std::signal(SIGCHLD, SIG_IGN);
  if (signals == Signals::DefaultWithoutCtrlC) {
    std::signal(SIGINT, SIG_IGN);
    sigaddset(&blocked, SIGINT);
  }
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

bool redirect(int from, int to) { return from < 0 || (from == to ? fcntl(to, F_SETFD, 0) : dup2(from, to)) >= 0; }

[[noreturn, gnu::noinline]] void become_program(Launch& launch) {
  const ProcessOptions& options = launch.options;
  if (redirect(options.input, STDIN_FILENO) && redirect(options.output, STDOUT_FILENO) &&
      redirect(options.errors, STDERR_FILENO) && (options.folder.empty() || chdir(options.folder.c_str()) == 0) &&
      (!options.has_own_group || setpgid(0, 0) == 0)) {
    set_up_signals(launch);
    execvpe(launch.words[0], launch.words.data(), launch.variables.data());
  }
  launch.error = errno;
  _exit(127);
}

// Not posix_spawn, which cannot make the child ignore a signal that the parent needs.
[[gnu::noinline]] pid_t spawn(Launch& launch) {
  const pid_t id = vfork();
  if (id == 0) become_program(launch);
  if (id < 0) launch.error = errno;
  return id;
}

void reap(pid_t id) {
  while (waitpid(id, nullptr, 0) < 0 && errno == EINTR) continue;
}

}  // namespace

Ending Ending::from_wait_status(int status) {
  return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)} : Ending{.code = WEXITSTATUS(status)};
}

int start_process(const ProcessOptions& options) {
  const std::string& program = options.command.at(0);
  const std::vector<std::string> variables = environment_with(options.environment);
  Launch launch{options, pointers_to(options.command), pointers_to(variables), stop_ignoring_children()};
  // None of this process's handlers may run in the child.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &launch.blocked);
  const pid_t id = spawn(launch);
  pthread_sigmask(SIG_SETMASK, &launch.blocked, nullptr);
  if (launch.error == 0) return id;
  if (id > 0) reap(id);
  throw Error(options.cause_of_failure,
              fmt::format("cannot start {}: {}", program, std::generic_category().message(launch.error)));
}

ChildProcess::~ChildProcess() {
  send(SIGKILL);
  reap(id_);
}

std::optional<Ending> ChildProcess::wait_for(std::chrono::milliseconds time) const {
  using Clock = std::chrono::steady_clock;
  constexpr int kStepMs = 5;
  const Clock::time_point deadline = Clock::now() + time;
  // Where the kernel gives no such handle, poll only sleeps.
  const Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, id_, 0)));
  for (pollfd ended{handle.get(), POLLIN, 0};; poll(&ended, 1, kStepMs)) {
    siginfo_t info{};
    if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
      throw system_failure("cannot wait for a child process: {}", std::generic_category().message(errno));
    if (info.si_pid != 0)
      return info.si_code == CLD_EXITED ? Ending{.code = info.si_status} : Ending{.signal = info.si_status};
    if (Clock::now() >= deadline) return std::nullopt;
  }
}

void ChildProcess::send(int signal) const { kill(id_, signal); }

void ChildProcess::send_to_group(int signal) const { kill(-id_, signal); }

}  // namespace wg
