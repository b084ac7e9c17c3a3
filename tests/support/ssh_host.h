// An sshd with keys of its own, which the `ssh` on the PATH knows as "gpu" for as long as this lives. It listens on no
// port: ssh starts it for each connection, and talks to it through pipes.
#pragma once

#include "tests/support/temp_dir.h"

namespace wg {

class SshHost {
 public:
  static bool is_installed();

  // The host has this build's program on its PATH.
  SshHost();
  SshHost(const SshHost&) = delete;
  SshHost& operator=(const SshHost&) = delete;
  ~SshHost();

  // Adds to ssh_config.
  void configure_client(const std::string& lines) const;
  std::string log() const;
  // Where the host keeps uploads and jobs.
  std::string jobs_folder() const { return folder_ / "warpglass/remote"; }

 private:
  TempDir folder_;
  std::string old_path_;
};

}  // namespace wg
