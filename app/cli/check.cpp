// warpglass check: lists a capture's faults, earliest first.
#include <algorithm>
#include <cmath>

#include "app/cli/actions.h"
#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "app/cli/jobs.h"
#include "app/cli/kernel_report.h"
#include "app/cli/out_of_memory.h"
#include "app/cli/site_json.h"
#include "app/cli/stoppages.h"
#include "capture/analysis/memory/memory_words.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/origin.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using capture::Coverage;
using capture::Fault;
using capture::FaultList;
using capture::Reader;
using capture::Severity;
// What went wrong with the program itself, which takes no values to see.
struct Failures {
  std::vector<capture::Stoppage> stoppages;
  std::vector<capture::OutOfMemory> refusals;

  bool is_empty() const { return stoppages.empty() && refusals.empty(); }
};

const capture::Launch& launch_of(const Reader& reader, capture::Id pass) {
  return reader.launch(reader.pass(pass).launch);
}

// Where each entry lies in the program, and where its values come from.
class Places {
 public:
  Places(const Reader& reader, const KernelReport& report, const Progress& progress)
      : kernels(report), reader_(reader), progress_(progress), sites_(reader) {}

  capture::PassSite site_of(const Fault& fault) { return sites_.of(fault.pass, fault.node); }

  // Only for values that a pass is given. Each search can go through the whole capture, so there are few.
  std::optional<capture::ValueOrigin> trace(const Fault& fault) {
    constexpr int kMostTraced = 16;
    const bool is_given = fault.moment == capture::Moment::Before && fault.severity == Severity::Fault;
    if (!is_given || ++traced_ > kMostTraced || !reader_.snapshot(fault.pass, fault.slot, fault.moment))
      return std::nullopt;
    return capture::find_origin(reader_, {fault.pass, fault.slot, fault.moment, fault.element}, progress_);
  }

  Json origin_json(const Fault& fault) {
    const std::optional<capture::ValueOrigin> origin = trace(fault);
    if (!origin && (fault.moment == capture::Moment::Before || fault.kind == "spread")) return {};
    if (!origin) {
      return with_site(Json::object({{"cause", name_of(capture::ValueOrigin::Cause::Computed)},
                                     {"pass", fault.pass},
                                     {"summary", kernels.headline(fault)}}),
                       site_of(fault));
    }
    const bool has_pass = !origin->steps.empty() && origin->steps.back().kind == capture::OriginStep::Kind::Pass;
    return with_site(Json::object({{"cause", name_of(origin->cause)},
                                   {"pass", has_pass ? Json(origin->steps.back().pass) : Json()},
                                   {"summary", origin->summary}}),
                     has_pass ? origin->steps.back().site : capture::PassSite());
  }

  const KernelReport& kernels;

 private:
  const Reader& reader_;
  const Progress& progress_;
  capture::PassSites sites_;
  int traced_ = 0;
};

Json fault_json(const Reader& reader, Places& places, const Fault& fault) {
  std::vector<Json> operands;
  operands.reserve(fault.operands.size());
  for (const Fault::Operand& operand : fault.operands)
    operands.push_back(Json::object({{"name", operand.name}, {"value", number_or_name(operand.value)}}));
  const capture::Node* node = fault.node == 0 ? nullptr : &reader.node(fault.node);
  const Json entry = Json::object({{"kind", fault.kind},
                                   {"pass", fault.pass},
                                   {"node", node != nullptr ? Json(node->name) : Json()},
                                   {"tensor", fault.tensor},
                                   {"index", fault.index ? Json::array(*fault.index) : Json()},
                                   {"count", fault.count},
                                   {"op", node != nullptr ? Json(node->op) : Json()},
                                   {"group", reader.group(launch_of(reader, fault.pass).group).name},
                                   {"step", reader.pass(fault.pass).step},
                                   {"slot", fault.slot},
                                   {"operands", Json::array(operands)},
                                   {"detail", fault.detail},
                                   {"advice", fault.advice},
                                   {"actions", actions_json(reader, fault)},
                                   {"origin", places.origin_json(fault)}});
  return places.kernels.with_details(fault, with_site(entry, places.site_of(fault)));
}

Json coverage_json(const Coverage& coverage) {
  std::vector<Json> gaps;
  gaps.reserve(coverage.gaps.size());
  for (const capture::CoverageGap& gap : coverage.gaps) {
    gaps.push_back(Json::object({{"pass", gap.first_pass == 0 ? Json() : Json(gap.first_pass)},
                                 {"count", gap.count},
                                 {"kernel", text_or_null(gap.kernel)},
                                 {"slot", gap.slot ? Json(*gap.slot) : Json()},
                                 {"binding", text_or_null(gap.binding)},
                                 {"reason", gap.reason}}));
  }
  const std::string& reason = coverage.shortfall.empty() ? coverage.unsampled : coverage.shortfall;
  return Json::object({{"complete", reason.empty()},
                       {"reason", text_or_null(reason)},
                       {"part", text_or_null(coverage.part)},
                       {"examined_passes", coverage.examined_passes},
                       {"unexamined_passes", coverage.unexamined_passes},
                       {"left_out_passes", coverage.left_out_passes},
                       {"gaps", Json::array(gaps)}});
}

void print_json(const Reader& reader, Places& places, const Failures& failures, const FaultList& found) {
  const auto those = [&](Severity severity) {
    std::vector<Json> list;
    for (const capture::OutOfMemory& error : failures.refusals) {
      if (error.severity() == severity) list.push_back(out_of_memory_json(reader, error));
    }
    for (const capture::Stoppage& stoppage : failures.stoppages) {
      if (stoppage.severity == severity) list.push_back(stoppage_json(reader, stoppage));
    }
    for (const Fault& fault : found.faults) {
      if (fault.severity == severity) list.push_back(fault_json(reader, places, fault));
    }
    return Json::first_of(list, std::ssize(list) + (severity == Severity::Fault ? found.unlisted : 0));
  };
  std::vector<Json> errors;
  for (const capture::Comparison& one : reader.comparisons()) {
    errors.push_back(Json::object({{"pass", one.pass},
                                   {"name", launch_of(reader, one.pass).name},
                                   {"local", one.local_error},
                                   {"accumulated", one.accumulated_error}}));
  }
  Json::object({{"faults", those(Severity::Fault)},
                {"warnings", those(Severity::Warning)},
                {"notes", those(Severity::Note)},
                {"errors", Json::array(errors)},
                {"unlisted_faults", found.unlisted},
                {"examined", found.coverage.method},
                {"unexamined_passes", found.coverage.unexamined_passes},
                {"kernels", places.kernels.coverage()},
                {"coverage", coverage_json(found.coverage)}})
      .print();
}

void print_fault(const Reader& reader, Places& places, const Fault& fault) {
  print_line(fmt::format("{} ({}): {}", name_of(fault.severity), fault.kind, places.kernels.headline(fault)));
  Table table({"", "", ""});
  const auto row = [&](const char* name, const std::string& text) {
    if (!text.empty()) table.add({"", name, text});
  };
  row("pass", fmt::format("{}, {}", fault.pass, launch_of(reader, fault.pass).name));
  if (fault.node != 0) {
    const capture::Node& node = reader.node(fault.node);
    row("node", fmt::format("{} ({}){}{}", node.name, node.op, node.source.empty() ? "" : ", ", node.source));
  } else {
    const capture::PassSite site = places.site_of(fault);
    row("scope", site.scope);
    row(site.is_backward ? "forward" : "source", site.source);
    row("iteration", site.iteration ? std::to_string(*site.iteration) : "");
  }
  row("tensor", fault.tensor);
  row("operands", capture::format_operands(fault));
  places.kernels.add_rows(fault, table);
  row("why", fault.detail);
  if (const std::optional<capture::ValueOrigin> origin = places.trace(fault)) row("origin", origin->summary);
  row("try", fault.advice);
  table.print();
  print_line();
}

void print_check_errors(const Reader& reader) {
  const auto text = [](double error) { return std::isnan(error) ? std::string("-") : fmt::format("{:.1e}", error); };
  Table table({">pass", "name", ">local error", ">accumulated"});
  for (const capture::Comparison& one : reader.comparisons())
    table.add({std::to_string(one.pass), launch_of(reader, one.pass).name, text(one.local_error),
               text(one.accumulated_error)});
  table.print();
  print_line();
}

void print_notes(const FaultList& found) {
  int64_t skipped = 0;
  int64_t harmless = 0;
  int64_t stale = 0;
  for (const Fault& fault : found.faults) {
    if (fault.severity != Severity::Note || fault.kind == "spread") continue;
    ++(fault.kind == "skipped_step" ? skipped : (fault.moment == capture::Moment::After ? harmless : stale));
  }
  const auto print = [&](int64_t count, const char* one, const char* many, const char* rest) {
    if (count > 0)
      print_line(fmt::format("note: {}{} {}; --json lists where.", found.are_notes_cut ? "at least " : "",
                             counted(count, one, many), rest));
  };
  print(skipped, "step overflows", "steps overflow", "under a loss scaler, which skips such steps");
  print(harmless, "place writes", "places write", "a mask, or NaN or Inf that reaches nothing");
  print(stale, "input holds", "inputs hold", "NaN or Inf in a part that may be unused");
}

int64_t count_entries(const Failures& failures, const FaultList& found, Severity severity) {
  return std::ranges::count(failures.stoppages, severity, &capture::Stoppage::severity) +
         std::ranges::count(failures.refusals, severity, &capture::OutOfMemory::severity) + found.count(severity);
}

void print_counts(const Failures& failures, const FaultList& found) {
  const auto spreads = std::ranges::count(found.faults, "spread", &Fault::kind);
  std::string line = fmt::format("{}, {}", counted(count_entries(failures, found, Severity::Fault), "fault", "faults"),
                                 counted(count_entries(failures, found, Severity::Warning), "warning", "warnings"));
  if (!found.coverage.part.empty()) line += " in " + found.coverage.part;
  if (!found.coverage.shortfall.empty()) {
    line += " in what could be examined";
  } else if (!found.coverage.unsampled.empty()) {
    line += " in what was emulated";
  }
  if (found.unlisted > 0) line += fmt::format("; the last {} faults are not listed", found.unlisted);
  if (spreads > 0)
    line += fmt::format("; {} on NaN or Inf made earlier", counted(spreads, "group only hands", "groups only hand"));
  print_line(line + ".");
}

void print_coverage(const Coverage& coverage) {
  constexpr size_t kMostGaps = 20;
  const size_t listed = std::min(coverage.gaps.size(), kMostGaps);
  if (listed > 0) print_line("Not examined:");
  for (const capture::CoverageGap& gap : std::span(coverage.gaps).first(listed)) print_line("  " + describe(gap));
  if (listed < coverage.gaps.size())
    print_line(fmt::format("  and {} more, which --json lists", coverage.gaps.size() - listed));
  if (coverage.left_out_passes > 0)
    print_line(fmt::format("{} left out by --only or --passes, and not examined.",
                           counted(coverage.left_out_passes, "pass was", "passes were")));
}

void print_text(const Reader& reader, Places& places, const Failures& failures, const FaultList& found,
                bool with_errors) {
  for (const capture::OutOfMemory& error : failures.refusals) {
    if (error.is_fatal) print_out_of_memory(error);
  }
  print_stoppages(failures.stoppages);
  if (with_errors) print_check_errors(reader);
  for (const Severity severity : {Severity::Fault, Severity::Warning}) {
    for (const Fault& fault : found.faults) {
      if (fault.severity == severity) print_fault(reader, places, fault);
    }
  }
  for (const capture::OutOfMemory& error : failures.refusals) {
    if (!error.is_fatal) print_out_of_memory(error);
  }
  print_notes(found);
  print_counts(failures, found);
  print_coverage(found.coverage);
  places.kernels.print_coverage();
  if (found.coverage.method != "values") return;
  if (reader.nodes().empty()) {
    if (!places.kernels.is_on() && found.count(Severity::Fault) == 0)
      print_line("Only what the kernels store was examined. With --buffers all, `check --kernels` looks inside them.");
    return;
  }
  print_line(reader.info("examined_inside_groups").empty()
                 ? "Only NaN and Inf that reach memory were looked for. Run the model again to look inside each group."
                 : "NaN, Inf, overflows and indices were looked for. `warpglass run --check` also compares each group "
                   "with the reference.");
}

int check(const std::string& path, bool with_errors, bool fails_on_warning, const KernelFlags& kernel_flags,
          const Context& context) {
  const Reader reader(path);
  FaultList found = capture::list_faults(reader, context.progress);
  const KernelReport kernels(reader, found, kernel_flags, context.progress);
  const bool has_job_fault = capture::has_several_ranks(reader) && check_ranks_of_capture(path, context);
  const Failures failures{capture::find_stoppages(reader), capture::find_out_of_memory(reader, context.progress)};
  const bool is_faulty = has_job_fault || count_entries(failures, found, Severity::Fault) > 0;
  for (const capture::GrowingLine& leak : capture::find_large_leaks(reader))
    print_note(headline(leak) + ": see `warpglass memory`");
  const std::string& shortfall = found.coverage.shortfall;
  if (!found.coverage.has_looked && !is_faulty && failures.is_empty())
    throw bad_input("{} holds too little to be checked: {}", path, shortfall);
  if (with_errors && reader.comparisons().empty())
    throw bad_input("{} holds no errors against the reference: run again with --check", path);
  Places places(reader, kernels, context.progress);
  context.json ? print_json(reader, places, failures, found) : print_text(reader, places, failures, found, with_errors);
  if (!shortfall.empty())
    print_note(fmt::format("there may be {}: {}", is_faulty ? "more faults" : "faults that were not seen", shortfall));
  if (is_faulty || (fails_on_warning && count_entries(failures, found, Severity::Warning) > 0)) return 1;
  return shortfall.empty() ? 0 : 2;
}

}  // namespace

void add_check_command(Commands& commands) {
  struct Flags {
    std::string path;
    bool errors = false;
    std::string fail_on;
    KernelFlags kernels;
  };
  const auto flags = std::make_shared<Flags>();
  Command& command = commands.add("check", "List a capture's faults, earliest first; exit with 1 if it has any");
  command.required("FILE", flags->path, "The capture, or a job's folder");
  command.flag("--errors", flags->errors, "Also list each group's local and accumulated error");
  command.choice("--fail-on", flags->fail_on, {"fault", "warning"},
                 "The least that gives exit status 1 (default fault)");
  add_kernel_flags(command, flags->kernels);
  command.action([flags](const Context& context) {
    if (is_folder(flags->path)) {
      for (const auto& given : context.given) {
        if (given.first == "--errors" || given.first == "--kernels")
          throw bad_input("{} is for one capture", given.first);
      }
      return check_job(flags->path, flags->fail_on == "warning", context);
    }
    return check(flags->path, flags->errors, flags->fail_on == "warning", flags->kernels, context);
  });
}

}  // namespace wg::cli
