// `warpglass replay`: runs one captured pass again, and an edit of its kernel beside it.
#include "capture/sources/replay/replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <future>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "capture/sources/replay/save.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct ReplayFlags {
  std::string path;
  std::optional<int64_t> pass;
  ReplayOptions options;
  std::string grid;
  std::string block;
  std::vector<std::string> tolerance;
  int64_t timeout_seconds = 30;
  std::string output;
  bool force = false;
};

std::optional<Extent> parse_extent(std::string_view flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  Extent extent;
  const char* at = text.c_str();
  for (int64_t* side : {&extent.x, &extent.y, &extent.z}) {
    const auto [end, error] = std::from_chars(at, text.c_str() + text.size(), *side);
    if (error != std::errc() || *side < 1 || *side > INT32_MAX) break;
    if (*end == 0) return extent;
    if (*end != 'x' && *end != ',') break;
    at = end + 1;
  }
  throw bad_input("{} takes one to three positive numbers, as in 64 or 8x8x1, not '{}'", flag, text);
}

// No API can stop a kernel that hangs, but the end of its process does.
Replay replay_watched(const Reader& reader, const ReplayOptions& options, int64_t timeout_seconds,
                      const Progress& progress) {
  std::atomic<Clock::time_point> last_heard = Clock::now();
  const Progress heard = [&](std::string_view stage, int64_t done, int64_t total) {
    last_heard = Clock::now();
    progress(stage, done, total);
  };
  std::future<Replay> replay = std::async(std::launch::async, [&] { return replay_pass(reader, options, heard); });
  const auto abandon = [](Cause cause, const std::string& message) {
    print_note(message);
    std::_Exit(static_cast<int>(cause));
  };
  while (replay.wait_for(100ms) != std::future_status::ready) {
    const auto silence = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - last_heard.load());
    if (silence.count() >= timeout_seconds)
      abandon(Cause::System,
              fmt::format("the kernel was stopped after {} s; if it is only slow, raise --timeout", timeout_seconds));
    try {
      if (Clock::now() - last_heard.load() > 300ms) progress("Waiting for the device", 0, 0);
    } catch (const Error& error) {
      abandon(error.cause(), error.what());
    }
  }
  return replay.get();
}

Json version_json(const Scene& scene, const Replay::Version& version) {
  std::vector<Json> outputs;
  for (const SlotVerdict& verdict : version.verdicts) {
    const Scene::Slot& slot = scene.slots[verdict.slot];
    outputs.push_back(
        Json::object({{"slot", slot.binding.slot},
                      {"tensor", slot.name},
                      {"identical", verdict.is_identical() && verdict.unwritten.count + verdict.stray.count == 0},
                      {"differing", verdict.differing.count},
                      {"error", error_json(verdict.error)},
                      {"tolerance", verdict.tolerance},
                      {"unwritten", verdict.unwritten.count}}));
  }
  return Json::object({{"median_ns", version.median_ns()},
                       {"spread_ns", version.spread_ns()},
                       {"runs", version.times_ns.size()},
                       {"grid", to_json(version.grid)},
                       {"workgroup", to_json(version.workgroup)},
                       {"outputs", Json::array(outputs)},
                       {"printed", version.outcome.printed}});
}

Json faults_json(const std::vector<Fault>& faults, Severity severity) {
  std::vector<Json> list;
  for (const Fault& fault : faults) {
    if (fault.severity != severity) continue;
    list.push_back(Json::object({{"kind", fault.kind},
                                 {"slot", fault.slot},
                                 {"tensor", fault.tensor},
                                 {"index", fault.index ? Json::array(*fault.index) : Json()},
                                 {"count", fault.count},
                                 {"detail", fault.detail},
                                 {"advice", fault.advice}}));
  }
  return Json::array(list);
}

Json expectations_json(const Replay& replay) {
  std::vector<Json> list;
  for (size_t index = 0; index < replay.against_expectations.size(); ++index) {
    const SlotVerdict& verdict = replay.against_expectations[index];
    list.push_back(Json::object({{"file", replay.expectations[index].path},
                                 {"slot", replay.scene.slots[verdict.slot].binding.slot},
                                 {"met", verdict.is_within_tolerance()},
                                 {"differing", verdict.differing.count},
                                 {"error", error_json(verdict.error)},
                                 {"tolerance", verdict.tolerance}}));
  }
  return Json::array(list);
}

void print_json(const Replay& replay, const std::vector<Fault>& faults) {
  std::vector<Json> diagnostics;
  for (const Diagnostic& one : replay.diagnostics) {
    diagnostics.push_back(Json::object({{"stage", one.stage},
                                        {"line", one.line},
                                        {"severity", one.is_error ? "error" : "warning"},
                                        {"message", one.message}}));
  }
  Json::object({{"pass", replay.scene.pass.id},
                {"name", replay.scene.launch.name},
                {"device", replay.device.name},
                {"compiles", replay.compiles},
                {"diagnostics", Json::array(diagnostics)},
                {"original", replay.compiles ? version_json(replay.scene, replay.original) : Json()},
                {"edited", replay.compiles && replay.edited ? version_json(replay.scene, *replay.edited) : Json()},
                {"summary", Json::array(replay.compiles ? summarise(replay) : std::vector<std::string>())},
                {"faults", faults_json(faults, Severity::Fault)},
                {"warnings", faults_json(faults, Severity::Warning)},
                {"differences", faults_json(faults, Severity::Note)},
                {"expected", expectations_json(replay)},
                {"notices", Json::array(replay.notices)}})
      .print();
}

void print_text(const Replay& replay, const std::vector<Fault>& faults) {
  if (const std::string& printed = (replay.edited ? *replay.edited : replay.original).outcome.printed;
      !printed.empty()) {
    print_lines(printed);
    print_line();
  }
  print_line(fmt::format("pass {} · {} · {}", replay.scene.pass.id, replay.scene.launch.name, replay.device.name));
  print_line();
  Table table({"Kernel", ">Median", ">Spread", ">Runs", ">Grid", ">Workgroup"});
  const auto add = [&](const char* name, const Replay::Version& version) {
    table.add({name, format_duration(static_cast<double>(version.median_ns())),
               format_duration(static_cast<double>(version.spread_ns())), std::to_string(version.times_ns.size()),
               format_extent(version.grid), format_extent(version.workgroup)});
  };
  add("original", replay.original);
  if (replay.edited) add("edit", *replay.edited);
  table.print();
  print_line();
  for (const std::string& sentence : summarise(replay)) print_line(sentence);
  for (const Fault& fault : faults) {
    const std::string title =
        fault.severity == Severity::Note ? fault.kind : fmt::format("{} ({})", name_of(fault.severity), fault.kind);
    print_line(fmt::format("{} in {}{}: {}", title, fault.tensor,
                           fault.index ? fmt::format(" at [{}]", fmt::join(*fault.index, ", ")) : "", fault.detail));
    if (!fault.advice.empty()) print_line("  " + fault.advice);
  }
}

int run_replay(const ReplayFlags& flags, const Context& context) {
  const Reader reader(flags.path);
  if (!flags.pass) throw bad_input("--pass ID is needed; `warpglass passes {}` lists them", shell_quoted(flags.path));
  if (flags.timeout_seconds < 1)
    throw bad_input("--timeout takes a number of seconds from 1, not {}", flags.timeout_seconds);
  ReplayOptions options = flags.options;
  if (const int64_t bytes = options.shared_bytes.value_or(0); bytes < 0 || bytes > INT32_MAX)
    throw bad_input("--shared takes a number of bytes, not {}", bytes);
  options.pass = *flags.pass;
  options.grid = parse_extent("--grid", flags.grid);
  options.block = parse_extent("--block", flags.block);
  options.tolerance = parse_limit("--tolerance", flags.tolerance, "");
  if (!flags.output.empty()) {
    require_other_file(flags.output, flags.path);
    check_output_path(flags.output, flags.force);
  }

  const Replay replay = replay_watched(reader, options, flags.timeout_seconds, context.progress);
  std::vector<Fault> faults = replay.compiles ? faults_of(replay) : std::vector<Fault>();
  std::ranges::move(differences_of(replay), std::back_inserter(faults));
  for (const std::string& notice : replay.notices) print_note(notice);
  for (const Diagnostic& one : replay.diagnostics) {
    print_note(fmt::format("{}{}: {}: {}", options.source, one.line > 0 ? fmt::format(":{}", one.line) : "",
                           one.is_error ? "error" : "warning", one.message));
  }
  if (replay.compiles && !flags.output.empty()) {
    Writer writer(flags.output, flags.force);
    writer.set_command("command", context.command);
    save_replay(writer, reader, replay);
    writer.finish();
  }
  if (context.json) print_json(replay, faults);
  if (!replay.compiles) throw bad_input("the kernel does not compile");
  if (!context.json) print_text(replay, faults);
  if (std::ranges::count(faults, Severity::Fault, &Fault::severity) > 0) return 1;
  if (!replay.edited && !std::ranges::all_of(replay.original.verdicts, &capture::SlotVerdict::is_within_tolerance))
    throw bad_input("the pass was not reproduced and cannot be judged, since {}", replay.scene.gaps.at(0));
  return 0;
}

}  // namespace

void add_replay_command(Commands& commands) {
  const auto flags = std::make_shared<ReplayFlags>();
  Command& command = commands.add("replay", "Run one pass again on its captured inputs, and an edit of its kernel");
  command.required("FILE", flags->path, "The capture");
  command.option("--pass", flags->pass, "A pass of any run");
  command.option("--source", flags->options.source,
                 "The edited kernel: .comp, .hlsl, .wgsl or .spv for Vulkan; .cu, .ptx or .cubin for CUDA");
  command.option("-D,--define", flags->options.source_flags.defines, "NAME or NAME=VALUE: a macro for the source");
  command.option("-I,--include", flags->options.source_flags.include_folders,
                 "A further folder in which #include looks");
  command.option("--grid", flags->grid, "The edit's count of workgroups, as in 64 or 8x8x1; by default the pass's");
  command.option("--block", flags->block,
                 "On CUDA, the edit's block size; by default its launch bounds, or the pass's");
  command.option("--shared", flags->options.shared_bytes,
                 "On CUDA, the edit's bytes of dynamic shared memory; by default the pass's");
  command.option("--expect", flags->options.expected,
                 "FILE.npy or SLOT=FILE.npy: what an output should hold; exit with 1 if it does not");
  command.option("--device", flags->options.device, "vulkan:N or cuda:N; by default the best one of the kernel's API");
  command.option("--tolerance", flags->tolerance,
                 "The relative L2 error that passes, by default the type's rounding; without --expect, an edit that is "
                 "further from the original fails");
  command.option("--timeout", flags->timeout_seconds, "Seconds after which a kernel counts as hung (default: 30)");
  command.option("-o,--output", flags->output, "Write both kernels' times and values to a capture");
  command.flag("--force", flags->force, "Replace that capture if it exists");
  command.action([flags](const Context& context) { return run_replay(*flags, context); });
}

}  // namespace wg::cli
