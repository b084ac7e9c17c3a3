#include "capture/sources/program/job_output.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "capture/store/own_process.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

std::optional<int64_t> number_in_environment(const char* name) {
  const char* text = std::getenv(name);
  int64_t number = -1;
  if (text != nullptr) std::from_chars(text, text + std::strlen(text), number);
  return number >= 0 ? std::optional(number) : std::nullopt;
}

bool starts_launcher(const std::vector<std::string>& program) {
  constexpr std::array<std::string_view, 9> kLaunchers{"torchrun",
                                                       "torch.distributed.run",
                                                       "torch.distributed.launch",
                                                       "accelerate",
                                                       "deepspeed",
                                                       "mpirun",
                                                       "mpiexec",
                                                       "horovodrun",
                                                       "srun"};
  return std::ranges::any_of(program, [&](const std::string& word) {
    return std::ranges::count(kLaunchers, std::string_view(word).substr(word.rfind('/') + 1)) > 0;
  });
}

void check_own_output(const std::string& output, bool force) {
  try {
    check_output_path(output, force);
  } catch (const Error& error) {
    throw Error(error.cause(),
                std::string(error.what()) + ". For each rank to write its own capture, give -o a folder");
  }
}

}  // namespace

std::optional<LauncherTask> own_launcher_task() {
  // The innermost launcher comes first. A batch script has Slurm's number, but is in no step.
  constexpr std::array<std::pair<const char*, const char*>, 4> kVariables{
      {{"RANK", "WORLD_SIZE"},
       {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
       {"PMI_RANK", "PMI_SIZE"},
       {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};
  for (const auto& [number, count] : kVariables) {
    const std::optional<int64_t> own = number_in_environment(number);
    const std::optional<int64_t> all = number_in_environment(count);
    if (own) return LauncherTask{*own, all.value_or(*own + 1), all.has_value()};
  }
  return std::nullopt;
}

std::string prepare_job_output(const std::string& output, const std::vector<std::string>& program, bool force) {
  const std::filesystem::path path(output);
  const std::optional<LauncherTask> task = own_launcher_task();
  const bool is_over_launcher = starts_launcher(program);
  std::error_code error;
  const bool is_new_job = !output.empty() && !path.has_extension() && !exists(path, error) &&
                          (is_over_launcher || (task && task->count > 1));
  if (!is_new_job && !output.ends_with('/') && !is_directory(path, error)) {
    if (task && task->count > 1) check_own_output(output, force);
    return output;
  }
  create_directories(path, error);
  if (std::error_code ignored; error && !is_directory(path, ignored))
    throw bad_input("cannot make the folder {}: {}", output, error.message());
  if (task) return path / fmt::format("{}-{}.wgcap", is_over_launcher ? "node" : "rank", task->number);
  std::string host = host_name();
  std::ranges::replace(host, '/', '_');
  return path / fmt::format("host-{}.wgcap", host);
}

}  // namespace wg::capture
