// `warpglass debug`: one thread's steps through a captured pass, with their lines and values.
#include <charconv>

#include "app/cli/command.h"
#include "app/cli/debug_output.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace debugger;

struct DebugFlags {
  std::string path;
  std::optional<int64_t> pass;
  std::string thread;
  std::string element;
  bool assembly = false;
  std::string steps;
  std::optional<int64_t> line;
  std::string at;
  std::vector<std::string> show;
};

std::optional<int64_t> parse_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && number >= 0 ? std::optional(number) : std::nullopt;
}

// "A:B". A side that is left out gets its default.
std::optional<std::pair<int64_t, int64_t>> parse_pair(std::string_view text, std::optional<int64_t> first,
                                                      std::optional<int64_t> second) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  if (colon > 0) first = parse_number(text.substr(0, colon));
  if (colon + 1 < text.size()) second = parse_number(text.substr(colon + 1));
  return first && second ? std::optional(std::pair(*first, *second)) : std::nullopt;
}

// The first steps and the last, and a few up to the store of the element that was asked for.
std::vector<size_t> default_steps(size_t count, std::optional<size_t> store) {
  constexpr size_t kAtEachEnd = 100;
  constexpr size_t kBeforeStore = 20;
  std::vector<size_t> chosen;
  for (size_t step = 0; step < count; ++step) {
    const bool leads_to_store = store && step <= *store && *store - step < kBeforeStore;
    if (step < kAtEachEnd || count - step <= kAtEachEnd || leads_to_store) chosen.push_back(step);
  }
  return chosen;
}

std::vector<size_t> choose_steps(const DebugFlags& flags, const Debugged& debugged) {
  const std::vector<Step>& steps = debugged.steps;
  if (flags.steps.empty() && !flags.line) return default_steps(steps.size(), debugged.store);
  const auto range = parse_pair(flags.steps.empty() ? ":" : flags.steps, 1, INT64_MAX);
  if (!range || range->first < 1 || range->second < range->first)
    throw bad_input("--steps takes A:B, counted from 1, where either can be left out; not '{}'", flags.steps);
  std::vector<size_t> chosen;
  for (int64_t step = range->first - 1; step < std::min(range->second, std::ssize(steps)); ++step) {
    if (!flags.line || debugged.pass.texts.number_of(steps[step].line) == *flags.line) chosen.push_back(step);
  }
  return chosen;
}

size_t choose_position(const std::string& at, const Debugged& debugged) {
  if (at == "end") return debugged.steps.size();
  if (at == "nan") {
    if (!debugged.first_nan) throw bad_input("this thread neither meets a NaN nor makes an infinity");
    return *debugged.first_nan;
  }
  const std::optional<int64_t> step = parse_number(at);
  if (!step || *step < 1 || *step > std::ssize(debugged.steps))
    throw bad_input("--at takes a step from 1 to {}, nan or end; not '{}'", debugged.steps.size(), at);
  return *step - 1;
}

void debug(const DebugFlags& flags, const Context& context) {
  const capture::Reader reader(flags.path);
  if (!flags.pass) throw bad_input("--pass ID is needed; `warpglass passes {}` lists them", shell_quoted(flags.path));
  if (flags.thread.empty() == flags.element.empty())
    throw bad_input("give either --thread X,Y,Z or --element SLOT:INDEX");
  if (!flags.show.empty() && flags.at.empty()) throw bad_input("--show goes with --at");
  const auto element = parse_pair(flags.element, std::nullopt, std::nullopt);
  if (!element && !flags.element.empty())
    throw bad_input("--element takes a slot and a flat index, as in 1:42, not '{}'", flags.element);

  DebuggedPass pass(reader, *flags.pass);
  ThreadChoice choice{.element = element};
  if (!element) choice.thread = pass.runner.thread_at(parse_position(flags.thread));
  if (flags.assembly) choice.level = debugger::Level::Assembly;
  const Debugged debugged{debug_thread(reader, pass, choice, context.progress), pass};

  if (flags.at.empty()) return print_steps(debugged, choose_steps(flags, debugged), context);
  print_state(debugged, choose_position(flags.at, debugged), flags.show, context);
}

}  // namespace

void add_debug_command(Commands& commands) {
  const auto flags = std::make_shared<DebugFlags>();
  Command& command = commands.add("debug", "Step one thread of a pass on the CPU, with its lines and values");
  command.required("FILE", flags->path, "The capture");
  command.option("--pass", flags->pass, "A pass whose code and inputs were kept");
  command.option("--thread", flags->thread, "X,Y,Z in the whole grid, as gl_GlobalInvocationID has it");
  command.option("--element", flags->element, "SLOT:INDEX: the thread that writes this element");
  command.flag("--assembly", flags->assembly, "Step by SPIR-V or PTX instruction, and not by source line");
  command.option("--steps", flags->steps, "A:B: the steps to list; by default the first and the last 100");
  command.option("--line", flags->line, "List only the steps at this line, as a breakpoint would stop");
  command.option("--at", flags->at, "A step, nan or end: show the calls, variables and instructions there");
  command.option("--show", flags->show, "With --at: a variable in every lane, or an array of shared memory");
  command.action([flags](const Context& context) {
    debug(*flags, context);
    return 0;
  });
}

}  // namespace wg::cli
