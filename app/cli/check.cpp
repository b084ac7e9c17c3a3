// warpglass check: lists a capture's faults, earliest first.
#include <algorithm>
#include <cmath>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "capture/analysis/values/faults.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using capture::Fault;
using capture::Reader;
using capture::Severity;

// JSON has no word for these, and null would not tell them apart.
Json number_or_name(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf");
}

const capture::Launch& launch_of(const Reader& reader, capture::Id pass) {
  return reader.launch(reader.pass(pass).launch);
}

Json to_json(const Reader& reader, const Fault& fault) {
  std::vector<Json> operands;
  operands.reserve(fault.operands.size());
  for (const Fault::Operand& operand : fault.operands)
    operands.push_back(Json::object({{"name", operand.name}, {"value", number_or_name(operand.value)}}));
  const capture::Node* node = fault.node == 0 ? nullptr : &reader.node(fault.node);
  return Json::object({{"kind", fault.kind},
                       {"pass", fault.pass},
                       {"node", node != nullptr ? Json(node->name) : Json()},
                       {"tensor", fault.tensor},
                       {"index", fault.index ? Json::array(*fault.index) : Json()},
                       {"count", fault.count},
                       {"op", node != nullptr ? Json(node->op) : Json()},
                       {"source", node != nullptr && !node->source.empty() ? Json(node->source) : Json()},
                       {"group", reader.group(launch_of(reader, fault.pass).group).name},
                       {"step", reader.pass(fault.pass).step},
                       {"slot", fault.slot},
                       {"operands", Json::array(operands)},
                       {"detail", fault.detail},
                       {"advice", fault.advice}});
}

void print_json(const Reader& reader, const std::vector<Fault>& faults) {
  const auto those = [&](Severity severity) {
    std::vector<Json> list;
    for (const Fault& fault : faults) {
      if (fault.severity == severity) list.push_back(to_json(reader, fault));
    }
    return Json::array(list);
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
                {"examined", reader.info("examined")},
                {"unexamined_passes", std::atoll(reader.info("unexamined_passes").c_str())}})
      .print();
}

void print_fault(const Reader& reader, const Fault& fault) {
  print_line(fmt::format("{} ({}): {}", name_of(fault.severity), fault.kind, capture::headline(reader, fault)));
  Table table({"", "", ""});
  const auto row = [&](const char* name, const std::string& text) {
    if (!text.empty()) table.add({"", name, text});
  };
  row("pass", fmt::format("{}, {}", fault.pass, launch_of(reader, fault.pass).name));
  if (fault.node != 0) {
    const capture::Node& node = reader.node(fault.node);
    row("node", fmt::format("{} ({}){}{}", node.name, node.op, node.source.empty() ? "" : ", ", node.source));
  }
  row("tensor", fault.tensor);
  row("operands", capture::format_operands(fault));
  row("why", fault.detail);
  row("try", fault.advice);
  table.print();
  print_line();
}

void print_errors(const Reader& reader) {
  const auto text = [](double error) { return std::isnan(error) ? std::string("-") : fmt::format("{:.1e}", error); };
  Table table({">pass", "name", ">local error", ">accumulated"});
  for (const capture::Comparison& one : reader.comparisons())
    table.add({std::to_string(one.pass), launch_of(reader, one.pass).name, text(one.local_error),
               text(one.accumulated_error)});
  table.print();
  print_line();
}

void print_text(const Reader& reader, const std::vector<Fault>& faults, bool with_errors) {
  if (with_errors) print_errors(reader);
  for (const Severity severity : {Severity::Fault, Severity::Warning}) {
    for (const Fault& fault : faults) {
      if (fault.severity == severity) print_fault(reader, fault);
    }
  }
  if (const auto masks = std::ranges::count_if(
          faults, [](const Fault& fault) { return fault.severity == Severity::Note && fault.kind == "inf"; });
      masks > 0)
    print_line(fmt::format("note: -Inf is written {}, which may be a mask; --json lists where.",
                           counted(masks, "time", "times")));
  const auto spreads = std::ranges::count(faults, "spread", &Fault::kind);
  const auto count = [&](Severity severity) { return std::ranges::count(faults, severity, &Fault::severity); };
  print_line(fmt::format("{}, {}{}.", counted(count(Severity::Fault), "fault", "faults"),
                         counted(count(Severity::Warning), "warning", "warnings"),
                         spreads == 0 ? ""
                                      : fmt::format("; {} on NaN or Inf made earlier",
                                                    counted(spreads, "group only hands", "groups only hand"))));
  if (const std::string skipped = reader.info("unexamined_passes"); !skipped.empty() && skipped != "0")
    print_line(fmt::format("Passes that were not examined, for lack of snapshots or of element types: {}.", skipped));
  if (reader.info("examined") == "values" && !reader.nodes().empty())
    print_line(
        "Only NaN and Inf that reach memory were looked for. `warpglass run --check` also looks inside each group, "
        "and compares it with the reference.");
}

int check(const std::string& path, bool with_errors, const Context& context) {
  const Reader reader(path);
  const std::vector<Fault> faults = reader.faults();
  const bool is_faulty = std::ranges::count(faults, Severity::Fault, &Fault::severity) > 0;
  const std::string reason = capture::why_unexamined(reader);
  const bool has_examined_some = is_faulty || !reader.info("unexamined_passes").empty();
  if (!reason.empty() && !has_examined_some) throw bad_input("{} holds too little to be checked: {}", path, reason);
  if (with_errors && reader.comparisons().empty())
    throw bad_input("{} holds no errors against the reference: run again with --check", path);
  context.json ? print_json(reader, faults) : print_text(reader, faults, with_errors);
  if (!reason.empty())
    print_note(fmt::format("there may be {}: {}", is_faulty ? "more faults" : "faults that were not seen", reason));
  return is_faulty ? 1 : (reason.empty() ? 0 : 2);
}

}  // namespace

void add_check_command(Commands& commands) {
  struct Flags {
    std::string path;
    bool errors = false;
  };
  const auto flags = std::make_shared<Flags>();
  Command& command = commands.add("check", "List a capture's faults, earliest first; exit with 1 if it has any");
  command.required("FILE", flags->path, "The capture");
  command.flag("--errors", flags->errors, "Also list each group's local and accumulated error");
  command.action([flags](const Context& context) { return check(flags->path, flags->errors, context); });
}

}  // namespace wg::cli
