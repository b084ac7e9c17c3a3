#include "app/cli/actions.h"

#include <map>

#include "capture/analysis/ranks/job_findings.h"
#include "capture/analysis/stoppages.h"

namespace wg::cli {
namespace {

using capture::Id;

Json inspect_action(const std::string& path, const char* command, std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(), {"warpglass", command, path.starts_with('-') ? "./" + path : path});
  flags.emplace_back("--json");
  return Json::object({{"kind", "inspect"}, {"command", Json::array(flags)}});
}

Json pass_action(const std::string& path, Id pass) {
  return inspect_action(path, "passes", {"--pass", std::to_string(pass)});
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
    actions.push_back(inspect_action(reader.path(), "tensor", place));
    if (fault.element) {
      place.insert(place.end(), {"--index", std::to_string(*fault.element)});
      actions.push_back(inspect_action(reader.path(), "origin", place));
    }
  }
  actions.push_back(pass_action(reader.path(), fault.pass));
  return Json::array(actions);
}

Json actions_json(const capture::Reader& reader, const capture::Finding& finding) {
  std::vector<Json> actions;
  const bool is_fault = finding.severity == capture::Severity::Fault || finding.kind == "more_faults" ||
                        (finding.severity == capture::Severity::Warning && finding.slot);
  if (is_fault) actions.push_back(inspect_action(reader.path(), "check"));
  if (finding.kind == "out_of_memory" || finding.kind == "leak" || finding.kind == "memory")
    actions.push_back(inspect_action(reader.path(), "memory"));
  if (finding.kind == "disturbed" && reader.tensors().empty()) actions.push_back(rerun_action({"--buffers", "none"}));
  if (finding.pass != 0) actions.push_back(pass_action(reader.path(), finding.pass));
  return Json::array(actions);
}

Json actions_json(const capture::Reader& reader, const capture::Bottleneck& finding) {
  std::vector<Json> actions;
  for (const capture::Remedy& remedy : finding.remedies)
    actions.push_back(remedy.flags.empty() ? change_action(remedy) : rerun_action(remedy.flags));
  if (finding.is_on_roofline) actions.push_back(inspect_action(reader.path(), "roofline"));
  if (finding.pass != 0) actions.push_back(pass_action(reader.path(), finding.pass));
  return Json::array(actions);
}

Json actions_json(const capture::Reader& reader, const capture::OutOfMemory& error) {
  return Json::array(std::vector{error.live ? inspect_action(reader.path(), "memory") : rerun_action({"--memory"})});
}

Json actions_json(const capture::Reader& reader, const capture::Stoppage& stoppage) {
  std::vector<Json> actions;
  if (stoppage.kind == "illegal_address") actions.push_back(change_action({"test_index"}));
  if (!stoppage.fronts.empty() && stoppage.fronts.front().launch.pass != 0)
    actions.push_back(pass_action(reader.path(), stoppage.fronts.front().launch.pass));
  return Json::array(actions);
}

Json actions_json(const capture::Job& job, const capture::JobFinding& finding) {
  static const std::map<std::string_view, const char*> changes{{"straggler", "balance_ranks"},
                                                               {"imbalance", "balance_ranks"},
                                                               {"busiest_stage", "balance_ranks"},
                                                               {"exposed_communication", "overlap_communication"},
                                                               {"missed_collective", "match_collectives"},
                                                               {"collective_mismatch", "match_collectives"}};
  std::vector<Json> actions;
  if (const auto change = changes.find(finding.kind); change != changes.end())
    actions.push_back(change_action({change->second}));
  if (!finding.rank) return Json::array(actions);
  const std::string& path = job.capture_of(*finding.rank).path;
  actions.push_back(inspect_action(path, "report"));
  if (finding.pass != 0) actions.push_back(pass_action(path, finding.pass));
  return Json::array(actions);
}

}  // namespace wg::cli
