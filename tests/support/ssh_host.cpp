#include "tests/support/ssh_host.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "engine/base/error.h"
#include "engine/base/file.h"

namespace wg {
namespace {

constexpr const char* kServer = "/usr/sbin/sshd";

int free_port() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* general = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener, general, size) != 0 || getsockname(listener, general, &size) != 0)
    throw system_failure("no port is free on loopback");
  close(listener);
  return ntohs(address.sin_port);
}

}  // namespace

bool SshHost::is_installed() { return access(kServer, X_OK) == 0 && access("/usr/bin/ssh", X_OK) == 0; }

SshHost::SshHost() : old_path_(std::getenv("PATH")) {
  const std::string& here = folder_.path();
  if (std::system(fmt::format("ssh-keygen -q -t ed25519 -N '' -f '{}/key'", here).c_str()) != 0)
    throw system_failure("ssh-keygen failed");
  const int port = free_port();
  const std::string_view program = WG_PROGRAM;
  write_file(folder_ / "server",
             as_bytes(fmt::format("ListenAddress 127.0.0.1:{1}\nHostKey {0}/key\nAuthorizedKeysFile {0}/key.pub\n"
                                  "PidFile none\nStrictModes no\nPasswordAuthentication no\n"
                                  "SetEnv XDG_CACHE_HOME={0} \"PATH={2}:/usr/bin:/bin\" ASAN_OPTIONS=detect_leaks=0\n",
                                  here, port, program.substr(0, program.rfind('/')))));
  // Every other name leads to the same server, which refuses its user.
  write_file(folder_ / "client",
             as_bytes(fmt::format("HostName 127.0.0.1\nPort {1}\nIdentityFile {0}/key\nIdentitiesOnly yes\n"
                                  "BatchMode yes\nUserKnownHostsFile {0}/known\nStrictHostKeyChecking no\n"
                                  "LogLevel ERROR\nHost * !gpu\nUser no-such-user\n",
                                  here, port)));
  write_file(folder_ / "ssh", as_bytes(fmt::format("#!/bin/sh\nexec /usr/bin/ssh -F '{}/client' \"$@\"\n", here)));
  chmod((folder_ / "ssh").c_str(), 0700);
  setenv("PATH", (here + ":" + old_path_).c_str(), 1);

  // Root's sshd needs this folder, which only its service would make.
  if (geteuid() == 0) mkdir("/run/sshd", 0755);
  const std::string settings = folder_ / "server";
  const std::string log = folder_ / "log";
  server_ = fork();
  if (server_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    execl(kServer, kServer, "-D", "-f", settings.c_str(), "-E", log.c_str(), nullptr);
    _exit(1);
  }
  while (access(log.c_str(), F_OK) != 0 || as_text(map_file(log).span).find("listening") == std::string_view::npos) {
    if (waitpid(server_, nullptr, WNOHANG) != 0) throw system_failure("sshd failed: {}", as_text(map_file(log).span));
    usleep(10'000);
  }
}

SshHost::~SshHost() {
  setenv("PATH", old_path_.c_str(), 1);
  kill(server_, SIGTERM);
  waitpid(server_, nullptr, 0);
}

}  // namespace wg
