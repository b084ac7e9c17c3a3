// Where `record` writes when it is one of a job's many, or records a launcher.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace wg::capture {

struct LauncherTask {
  int64_t number = 0;
  int64_t count = 1;
  bool is_count_stated = false;  // Otherwise it is the least that it can be.
};

// This process's place among those that torchrun, mpirun or srun started.
std::optional<LauncherTask> own_launcher_task();

// The capture to write. `output` is a job's folder, which is then made, if it is a folder or ends in a slash. Under or
// over a launcher, so is a new name with no extension.
std::string prepare_job_output(const std::string& output, const std::vector<std::string>& program, bool force);

}  // namespace wg::capture
