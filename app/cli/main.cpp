// The `warpglass` program: parses the command line, runs one command, and turns errors into exit statuses.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <list>

#include "app/cli/command.h"
#include "app/cli/json_document.h"
#include "app/cli/manual.h"
#include "app/cli/output.h"
#include "app/cli/record_block.h"
#include "app/cli/remote/channel.h"
#include "capture/code/compilers/compilers.h"
#include "capture/code/own_compilers.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/gpu/cuda/compiler_pool.h"

namespace wg::cli {
namespace {

constexpr const char* kVersion = "warpglass " WG_VERSION;

// CLI11's own conversion reads 010 as octal, and clamps what overflows.
int64_t parse_integer(const std::string& names, const std::string& text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size())
    throw bad_input("{} takes a whole number, not '{}'", names, text);
  return value;
}

// Before the command line is parsed, so that a mistake in it is told as JSON too.
void request_json_if_named(const std::vector<std::string>& words) {
  constexpr std::string_view kFileFlag = "--json-file";
  std::string path;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--json") request_json({});
    if (words[i] == kFileFlag && i + 1 < words.size()) path = words[i + 1];
    if (words[i].starts_with("--json-file=")) path = words[i].substr(kFileFlag.size() + 1);
  }
  if (path.empty()) return;
  const auto names_it = [&](const std::string& word) { return word == path || word.ends_with("=" + path); };
  if (path != "-" && (std::ranges::count_if(words, names_it) > 1 || capture::is_capture_file(path)))
    throw bad_input("--json-file would replace {}, which is a capture or is named twice", path);
  request_json(path == "-" ? "" : path);
}

class ParsedCommand final : public Command {
 public:
  explicit ParsedCommand(CLI::App& app) : app_(app) {}

  void flag(const std::string& names, bool& value, const std::string& help) override {
    app_.add_flag_callback(
        names, [&value] { value = true; }, help);
  }
  void flag(const std::string& name, std::vector<std::string>& values, const std::string& implied,
            const std::string& help) override {
    app_.add_flag(fmt::format("{}{{{}}}", name, implied), values, help);
  }
  void required(const std::string& names, std::string& value, const std::string& help) override {
    add(names, help, [&value](const std::string& text) { value = text; }).required();
  }
  void option(const std::string& names, std::string& value, const std::string& help) override {
    add(names, help, [&value](const std::string& text) { value = text; });
  }
  void option(const std::string& names, int64_t& value, const std::string& help) override {
    add(names, help, [&value, names](const std::string& text) { value = parse_integer(names, text); }).type_name("N");
  }
  void option(const std::string& names, std::optional<int64_t>& value, const std::string& help) override {
    add(names, help, [&value, names](const std::string& text) { value = parse_integer(names, text); }).type_name("N");
  }
  void option(const std::string& names, std::vector<std::string>& values, const std::string& help) override {
    add(names, help, [&values](const std::string& text) { values.push_back(text); }).take_all();
  }
  void choice(const std::string& names, std::string& value, const std::vector<std::string>& choices,
              const std::string& help) override {
    add(names, help, [&value, names, choices](const std::string& text) {
      if (std::ranges::find(choices, text) == choices.end())
        throw bad_input("{} takes one of {}, not '{}'", names, join(choices, ", "), text);
      value = text;
    }).type_name(join(choices, "|"));
  }
  void action(std::function<int(const Context&)> run) override {
    run_ = std::move(run);
    flag("--json", json_, "Print the result as JSON");
    option("--json-file", json_path_, "Write the result as JSON to this file, apart from all other output");
    option("--json-limit", json_limit_, "The most entries in a list of the JSON; 0 for all (default 1000)");
    choice("--progress", progress_, {"auto", "lines", "none"}, "How to show progress on standard error");
  }

  bool chosen() const { return app_.parsed(); }
  int run(const std::vector<std::string>& command, const std::vector<std::string>& program) const {
    Context context{json_ || !json_path_.empty(), make_progress(progress_), command, program};
    for (const CLI::Option* option : app_.get_options()) {
      for (const std::string& value : option->results()) context.given.emplace_back(option->get_name(), value);
    }
    if (json_limit_ && !context.json) throw bad_input("--json-limit goes with --json");
    if (context.json) describe_json(app_.get_name(), json_limit(context));
    return run_(context);
  }

 private:
  // A flag that asks for more rows is heeded in JSON too.
  int64_t json_limit(const Context& context) const {
    if (json_limit_.value_or(0) < 0) throw bad_input("--json-limit takes a number of entries, or 0 for all");
    if (json_limit_) return *json_limit_;
    int64_t limit = kDefaultJsonLimit;
    for (const auto& [name, value] : context.given) {
      if (name == "--all" || name == "--steps") return 0;
      if (name != "--top" && name != "--limit") continue;
      const int64_t rows = parse_integer(name, value);
      if (rows == 0) return 0;
      limit = std::max(limit, rows);
    }
    return limit;
  }

  CLI::Option& add(const std::string& names, const std::string& help, std::function<void(const std::string&)> take) {
    const auto take_each = [take = std::move(take)](const CLI::results_t& texts) {
      for (const std::string& text : texts) take(text);
      return true;
    };
    return *app_.add_option(names, CLI::callback_t(take_each), help)->type_name(names.starts_with('-') ? "TEXT" : "");
  }

  CLI::App& app_;
  std::function<int(const Context&)> run_;
  bool json_ = false;
  std::string json_path_;
  std::optional<int64_t> json_limit_;
  std::string progress_ = "auto";
};

class Program final : public Commands {
 public:
  Program() : app_("Warpglass: a profiler and debugger for work on a GPU.", "warpglass") {
    app_.set_version_flag("--version", std::string(kVersion));
    app_.require_subcommand(0, 1);
  }

  Command& add(const std::string& name, const std::string& help) override {
    return commands_.emplace_back(*app_.add_subcommand(name, help));
  }

  std::vector<CommandHelp> help() {
    std::vector<CommandHelp> commands;
    for (const CLI::App* command : app_.get_subcommands({})) {
      commands.push_back({command->get_name(), command->get_description()});
      for (const CLI::Option* option : command->get_options()) {
        OptionHelp described{.text = option->get_description(), .is_required = option->get_required()};
        for (const std::string& name : option->get_snames()) described.names.push_back("-" + name);
        for (const std::string& name : option->get_lnames()) described.names.push_back("--" + name);
        if (option->get_expected_min() > 0)
          described.value = option->get_positional() ? option->get_name() : option->get_type_name();
        commands.back().options.push_back(std::move(described));
      }
    }
    return commands;
  }

  int run(int argc, char** argv) {
    // The parser would read a program's words as lists and flags.
    char** const end = argv + argc;
    const bool records = argc > 1 && std::string_view(argv[1]) == "record";
    char** const dashes = records ? std::find(argv, end, std::string_view("--")) : end;
    request_json_if_named({argv + 1, dashes});
    try {
      app_.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      throw bad_input("{}; see `warpglass {}--help`", error.what(),
                      chosen.empty() ? "" : chosen.front()->get_name() + " ");
    }
    std::vector<std::string> words{"warpglass"};
    words.insert(words.end(), argv + 1, end);
    for (const ParsedCommand& command : commands_) {
      if (command.chosen()) return command.run(words, {dashes == end ? end : dashes + 1, end});
    }
    throw bad_input("a command is needed\n{}", app_.help());
  }

 private:
  CLI::App app_;
  std::list<ParsedCommand> commands_;
};

int fail(Cause cause, const std::string& message) {
  try {
    finish_json(static_cast<int>(cause), message);
  } catch (const std::exception& error) {
    print_note(error.what());
  }
  print_note(message);
  return static_cast<int>(cause);
}

}  // namespace
}  // namespace wg::cli

int main(int argc, char** argv) {
  using namespace wg::cli;
  reserve_standard_streams();
  try {
    if (argc > 1 && argv[1] == wg::capture::own::kCommand)
      return wg::capture::run_compile_step({argv + 2, argv + argc});
    if (argc == 2 && argv[1] == wg::cuda::kCompilerCommand) return wg::cuda::serve_compiler();
    wg::cuda::allow_compiler_processes();
    if (argc == 2 && argv[1] == remote::kServeCommand) return remote::serve();
    if (argc > 1 && argv[1] == kRecordBlockCommand) return record_block({argv + 2, argv + argc});
    Program program;
    for (const auto add : {add_devices_command,     add_inputs_command,  add_nodes_command,  add_run_command,
                           add_fp16_command,        add_shrink_command,  add_record_command, add_report_command,
                           add_roofline_command,    add_tuning_command,  add_check_command,  add_memory_command,
                           add_origin_command,      add_diff_command,    add_passes_command, add_tensor_command,
                           add_code_command,        add_replay_command,  add_debug_command,  add_extract_command,
                           add_tiles_command,       add_import_command,  add_export_command, add_index_command,
                           add_rename_command,      add_upgrade_command, add_view_command,   add_operators_command,
                           add_conformance_command, add_schema_command}) {
      add(program);
    }
    if (argc == 4 && argv[1] == kManualCommand) return write_manual(program.help(), kVersion, argv[2], argv[3]);
    const int status = program.run(argc, argv);
    clear_progress();
    finish_json(status, {});
    if (!is_output_whole()) throw wg::system_failure("cannot write to standard output");
    return status;
  } catch (const wg::Error& error) {
    return fail(error.cause(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(wg::Cause::System, "out of memory");
  } catch (const std::exception& error) {
    return fail(wg::Cause::System, std::string("internal error: ") + error.what());
  }
}
