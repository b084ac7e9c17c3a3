// `--host`: does a command's work on another machine, through the user's own ssh, and brings its results back.
#pragma once

#include "app/cli/command.h"

namespace wg::cli::remote {

struct Job {
  std::string command;
  // What to send: a path here, and a name in the job's folder. A model comes first.
  std::vector<std::pair<std::string, std::string>> files;
  // Words that end in a name in the job's folder, as the two parts: {"--inputs=", "inputs"}.
  std::vector<std::pair<std::string, std::string>> paths;
  // Where the results go. Each may be empty.
  std::string capture_path;
  bool force = false;
  std::string outputs_folder;
};

struct Outcome {
  int status = 0;
  std::string capture_path;  // Empty where none came, and the partial path where it is incomplete beside an older one.
};

class HostFlags {
 public:
  void add_to(Command& command, bool has_folder = false);
  // Throws where only the lesser flags are given.
  bool is_remote() const;
  // The command's other options go along as they were given.
  Outcome run(const Job& job, const Context& context) const;

 private:
  std::string host_;
  std::string program_;
  std::string folder_;
};

}  // namespace wg::cli::remote
