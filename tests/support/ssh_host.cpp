#include "tests/support/ssh_host.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "engine/base/error.h"
#include "engine/base/file.h"

namespace wg {
namespace {

// The system's, or the one that `./dev test` unpacks.
const char* find_server() {
  for (const char* path : {"/usr/sbin/sshd", WG_UNPACKED_SSHD}) {
    if (access(path, X_OK) == 0) return path;
  }
  return nullptr;
}

// Root's sshd needs a user and a folder that only its package's installation would make. Returns variables for it.
std::string provide_for_root(const TempDir& folder) {
  if (geteuid() != 0) return {};
  mkdir("/run/sshd", 0755);
  if (getpwnam("sshd") != nullptr) return {};
  write_file(
      folder / "passwd",
      as_bytes(fmt::format("root:x:0:0::{}:/bin/sh\nsshd:x:65534:65534::/run/sshd:/bin/false\n", folder.path())));
  return fmt::format("LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD={} NSS_WRAPPER_GROUP=/etc/group",
                     folder / "passwd");
}

}  // namespace

bool SshHost::is_installed() { return find_server() != nullptr && access("/usr/bin/ssh", X_OK) == 0; }

SshHost::SshHost() : old_path_(std::getenv("PATH")) {
  const std::string& here = folder_.path();
  if (std::system(fmt::format("ssh-keygen -q -t ed25519 -N '' -f '{}/key'", here).c_str()) != 0)
    throw system_failure("ssh-keygen failed");
  const std::string_view program = WG_PROGRAM;
  write_file(folder_ / "server",
             as_bytes(fmt::format("HostKey {0}/key\nAuthorizedKeysFile {0}/key.pub\n"
                                  "StrictModes no\nPasswordAuthentication no\n"
                                  "SetEnv XDG_CACHE_HOME={0} \"PATH={1}:/usr/bin:/bin\" ASAN_OPTIONS=detect_leaks=0\n",
                                  here, program.substr(0, program.rfind('/')))));
  // Like one on another machine, the server has a session of its own. Every other name leads to it too, and is refused.
  write_file(folder_ / "client",
             as_bytes(fmt::format("ProxyCommand setsid -w env -i --default-signal {1} {2} -i -f {0}/server -E {0}/log\n"
                                  "IdentityFile {0}/key\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
                                  "UserKnownHostsFile {0}/known\nStrictHostKeyChecking no\nLogLevel ERROR\n"
                                  "ControlPath {0}/master\nHost * !gpu\nUser no-such-user\nHost *\n",
                                  here, provide_for_root(folder_), find_server())));
  write_file(folder_ / "ssh", as_bytes(fmt::format("#!/bin/sh\nexec /usr/bin/ssh -F '{}/client' \"$@\"\n", here)));
  chmod((folder_ / "ssh").c_str(), 0700);
  setenv("PATH", (here + ":" + old_path_).c_str(), 1);
}

SshHost::~SshHost() {
  if (access((folder_ / "master").c_str(), F_OK) == 0) std::ignore = std::system("ssh -q -O exit gpu");
  setenv("PATH", old_path_.c_str(), 1);
}

void SshHost::configure_client(const std::string& lines) const {
  std::ofstream(folder_ / "client", std::ios::app) << lines << '\n';
}

std::string SshHost::log() const { return std::string(as_text(map_file(folder_ / "log").span)); }

}  // namespace wg
