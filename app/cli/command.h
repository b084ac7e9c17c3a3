// How a command declares its options. The parser stays in main.cpp, so that a command's file compiles quickly.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/progress.h"

namespace wg::cli {

// Names are "--runs" or "-o,--output"; one without dashes, such as "FILE", is positional. A variable keeps its value
// where its option is not given. Every command also takes --json and --progress.
class Command {
 public:
  struct Context {
    bool json = false;
    // Draws on standard error, and throws an Error with Cause::Interrupted after SIGINT or SIGTERM.
    Progress progress;
    // The whole command line, word for word.
    std::vector<std::string> command;
    // What follows "--" in `record`, word for word.
    std::vector<std::string> program;
    // The options that were given, by their long names. A flag has the value "true".
    std::vector<std::pair<std::string, std::string>> given;
  };

  virtual ~Command() = default;

  virtual void flag(const std::string& names, bool& value, const std::string& help) = 0;
  virtual void required(const std::string& names, std::string& value, const std::string& help) = 0;
  virtual void option(const std::string& names, std::string& value, const std::string& help) = 0;
  virtual void option(const std::string& names, int64_t& value, const std::string& help) = 0;
  virtual void option(const std::string& names, std::optional<int64_t>& value, const std::string& help) = 0;
  // Can be repeated, with one value each time.
  virtual void option(const std::string& names, std::vector<std::string>& values, const std::string& help) = 0;
  // A flag that stands for `implied` by itself, and takes another value only after '='. Can be repeated.
  virtual void flag(const std::string& name, std::vector<std::string>& values, const std::string& implied,
                    const std::string& help) = 0;
  virtual void choice(const std::string& names, std::string& value, const std::vector<std::string>& choices,
                      const std::string& help) = 0;
  // The action returns the exit status. It must own the variables above: capture a std::shared_ptr to them.
  virtual void action(std::function<int(const Context&)> run) = 0;
};

using Context = Command::Context;

class Commands {
 public:
  virtual ~Commands() = default;
  virtual Command& add(const std::string& name, const std::string& help) = 0;
};

void add_devices_command(Commands& commands);
void add_inputs_command(Commands& commands);
void add_nodes_command(Commands& commands);
void add_operators_command(Commands& commands);
void add_fp16_command(Commands& commands);
void add_shrink_command(Commands& commands);
void add_run_command(Commands& commands);
void add_record_command(Commands& commands);
void add_conformance_command(Commands& commands);
void add_report_command(Commands& commands);
void add_roofline_command(Commands& commands);
void add_tuning_command(Commands& commands);
void add_check_command(Commands& commands);
void add_memory_command(Commands& commands);
void add_origin_command(Commands& commands);
void add_diff_command(Commands& commands);
void add_passes_command(Commands& commands);
void add_tensor_command(Commands& commands);
void add_code_command(Commands& commands);
void add_tiles_command(Commands& commands);
void add_replay_command(Commands& commands);
void add_debug_command(Commands& commands);
void add_extract_command(Commands& commands);
void add_import_command(Commands& commands);
void add_export_command(Commands& commands);
void add_index_command(Commands& commands);
void add_rename_command(Commands& commands);
void add_upgrade_command(Commands& commands);
void add_view_command(Commands& commands);

// Follows the writing of a capture. A failure here is only a note.
void index_if_long(const std::string& path, const Context& context);

// What `warpglass report` prints for the capture: by default its 20 slowest groups, and all of them in JSON.
void print_report(const std::string& path, const Context& context);
// What `warpglass memory` prints for it.
void print_memory(const std::string& path, const Context& context);

}  // namespace wg::cli
