#include "app/cli/record_block.h"

#include <unistd.h>

#include <csignal>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/value_flags.h"
#include "capture/sources/program/block.h"
#include "engine/base/error.h"

namespace wg::cli {

int record_block(const std::vector<std::string>& words) {
  if (words.size() != 3 && words.size() != 7) throw bad_input("{} is for the Python package", kRecordBlockCommand);
  const capture::SelfRecordingProcess process{std::stoi(words[1]), words[0], parse_keep(words[2])};
  if (words.size() == 3) {
    for (const std::string& variable : capture::block_environment(process)) write_output(variable + '\0');
    return 0;
  }
  // The capture of a process that is killed must still be finished.
  std::signal(SIGPIPE, SIG_IGN);
  const capture::ProgramOptions options{
      .capture_path = words[3], .force = words[5] == "force", .values = {parse_keep(words[4]), parse_budget(words[6])}};
  const std::string path = capture::record_block(process, options, STDIN_FILENO,
                                                 [](const std::string& request) { write_output(request + '\n'); });
  index_if_long(path, {.progress = no_progress});
  write_output(path);
  return 0;
}

}  // namespace wg::cli
