#include "engine/gpu/cuda/compiler_pool.h"

#include <sys/socket.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/base/descriptor.h"
#include "engine/base/process.h"

namespace wg::cuda {
namespace {

// A message is its length and then its bytes. A request is two of them, and the answer one.
bool send_message(int socket, const std::string& bytes) {
  const uint64_t size = bytes.size();
  const std::string message = std::string(reinterpret_cast<const char*>(&size), sizeof size) + bytes;
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t count = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) rest.remove_prefix(count);
  }
  return true;
}

bool receive_all(int socket, char* bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = recv(socket, bytes + done, size - done, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

std::optional<std::string> receive_message(int socket) {
  uint64_t size = 0;
  if (!receive_all(socket, reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
  std::string bytes(size, 0);
  return receive_all(socket, bytes.data(), size) ? std::optional(std::move(bytes)) : std::nullopt;
}

struct CompilerChild {
  Descriptor socket;
  ChildProcess process;

  CompilerChild(Descriptor own_end, const Descriptor& its_end)
      : socket(std::move(own_end)),
        process({.command = {"/proc/self/exe", std::string(kCompilerCommand)},
                 .input = its_end.get(),
                 .signals = ProcessOptions::Signals::DefaultWithoutCtrlC}) {}
};

class CompilerPool {
 public:
  static CompilerPool& get() {
    static CompilerPool pool;
    return pool;
  }

  std::atomic<bool> is_allowed = false;

  // An idle child that has not ended, or else a new one. Null if none can be started.
  std::unique_ptr<CompilerChild> take() {
    for (const std::lock_guard lock(mutex_); !idle_.empty(); idle_.pop_back()) {
      if (idle_.back()->process.wait_for({})) continue;
      std::unique_ptr<CompilerChild> child = std::move(idle_.back());
      idle_.pop_back();
      return child;
    }
    std::array<int, 2> ends{};
    if (!is_allowed || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return nullptr;
    try {
      return std::make_unique<CompilerChild>(Descriptor(ends[0]), Descriptor(ends[1]));
    } catch (const Error&) {
      return nullptr;
    }
  }

  void give_back(std::unique_ptr<CompilerChild> child) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(child));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<CompilerChild>> idle_;
};

}  // namespace

void allow_compiler_processes() { CompilerPool::get().is_allowed = true; }

// It ends when it is left idle, which frees its memory for the run.
int serve_compiler() {
  constexpr int kIdleMs = 1000;
  for (pollfd request{STDIN_FILENO, POLLIN, 0}; poll(&request, 1, kIdleMs) > 0;) {
    const std::optional<std::string> architecture = receive_message(STDIN_FILENO);
    const std::optional<std::string> text = receive_message(STDIN_FILENO);
    try {
      if (!architecture || !text || !send_message(STDIN_FILENO, compile_here(*text, *architecture))) break;
    } catch (const Error&) {  // the parent compiles it again, and reports the error
      break;
    }
  }
  return 0;
}

std::optional<std::string> compile_in_child(const std::string& text, const std::string& architecture) {
  std::unique_ptr<CompilerChild> child = CompilerPool::get().take();
  if (!child || !send_message(child->socket.get(), architecture) || !send_message(child->socket.get(), text))
    return std::nullopt;
  std::optional<std::string> answer = receive_message(child->socket.get());
  if (answer) CompilerPool::get().give_back(std::move(child));
  return answer;
}

}  // namespace wg::cuda
