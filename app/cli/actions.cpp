#include "app/cli/actions.h"

#include <map>

namespace wg::cli {
namespace {

using capture::Id;

Json inspect_action(const capture::Reader& reader, const char* command, std::vector<std::string> flags = {}) {
  const std::string& path = reader.path();
  flags.insert(flags.begin(), {"warpglass", command, path.starts_with('-') ? "./" + path : path});
  flags.emplace_back("--json");
  return Json::object({{"kind", "inspect"}, {"command", Json::array(flags)}});
}

Json pass_action(const capture::Reader& reader, Id pass) {
  return inspect_action(reader, "passes", {"--pass", std::to_string(pass)});
}

Json rerun_action(const std::vector<std::string>& flags) {
  return Json::object({{"kind", "rerun"}, {"flags", Json::array(flags)}});
}

Json change_action(const capture::Remedy& remedy) {
  return Json::object(
      {{"kind", "change"}, {"change", remedy.name}, {"amount", remedy.amount ? Json(*remedy.amount) : Json()}});
}

}  // namespace

Json actions_json(const capture::Reader& reader, const capture::Fault& fault) {
  static const std::map<std::string_view, const char*> changes{{"race", "order_accesses"},
                                                               {"divergent_barrier", "move_barrier"},
                                                               {"out_of_bounds", "test_index"},
                                                               {"out_of_range", "test_index"},
                                                               {"uninitialised", "initialise"}};
  std::vector<Json> actions;
  if (const auto change = changes.find(fault.kind); change != changes.end())
    actions.push_back(change_action({change->second}));
  for (const std::vector<std::string>& flags : fault.fixes) actions.push_back(rerun_action(flags));
  if (fault.pass == 0) return Json::array(actions);
  if (reader.snapshot(fault.pass, fault.slot, fault.moment)) {
    std::vector<std::string> place{"--pass", std::to_string(fault.pass), "--slot", std::to_string(fault.slot)};
    if (fault.moment == capture::Moment::Before) place.emplace_back("--before");
    actions.push_back(inspect_action(reader, "tensor", place));
    if (fault.element) {
      place.insert(place.end(), {"--index", std::to_string(*fault.element)});
      actions.push_back(inspect_action(reader, "origin", place));
    }
  }
  actions.push_back(pass_action(reader, fault.pass));
  return Json::array(actions);
}

Json actions_json(const capture::Reader& reader, const capture::Finding& finding) {
  std::vector<Json> actions;
  const bool is_fault = finding.severity == capture::Severity::Fault || finding.kind == "more_faults" ||
                        (finding.severity == capture::Severity::Warning && finding.slot);
  if (is_fault) actions.push_back(inspect_action(reader, "check"));
  if (finding.kind == "out_of_memory" || finding.kind == "leak" || finding.kind == "memory")
    actions.push_back(inspect_action(reader, "memory"));
  if (finding.kind == "disturbed") actions.push_back(rerun_action({"--buffers", "none"}));
  if (finding.pass != 0) actions.push_back(pass_action(reader, finding.pass));
  return Json::array(actions);
}

Json actions_json(const capture::Reader& reader, const capture::Bottleneck& finding) {
  std::vector<Json> actions;
  for (const capture::Remedy& remedy : finding.remedies)
    actions.push_back(remedy.flags.empty() ? change_action(remedy) : rerun_action(remedy.flags));
  if (finding.is_on_roofline) actions.push_back(inspect_action(reader, "roofline"));
  if (finding.pass != 0) actions.push_back(pass_action(reader, finding.pass));
  return Json::array(actions);
}

Json actions_json(const capture::Reader& reader, const capture::OutOfMemory& error) {
  return Json::array(std::vector{error.live ? inspect_action(reader, "memory") : rerun_action({"--memory"})});
}

}  // namespace wg::cli
