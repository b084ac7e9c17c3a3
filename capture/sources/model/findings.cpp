#include "capture/sources/model/findings.h"

#include <algorithm>

#include "capture/sources/model/fault_words.h"
#include "engine/base/error.h"
#include "engine/check/node_by_node.h"

namespace wg::capture {
namespace {

NodeId node_of(const Fault& fault) { return static_cast<NodeId>(fault.node - 1); }

// The last step of the last group that works on the node.
int step_of(const Program& program, NodeId node) {
  int step = static_cast<int>(program.passes.size()) - 1;
  while (step > 0 && !std::ranges::binary_search(program.plan.groups[program.passes[step].group].nodes, node)) --step;
  return step;
}

void merge(const Program& program, const NodeFindings& found, ModelFindings& findings) {
  const auto is_same = [](const GroupFault& finding, const Origin& origin) {
    return finding.is_nodes_own && node_of(finding.fault) == origin.node &&
           (finding.fault.kind == "nan") == origin.is_nan;
  };
  // A fused kernel may first round an overflow to Inf at a node that only hands it on.
  std::erase_if(findings.list, [&](const GroupFault& finding) {
    const NodeId node = node_of(finding.fault);
    const std::vector<NodeId>& fused = program.plan.groups[finding.group].nodes;
    const auto is_earlier_overflow = [&](const Origin& origin) {
      return origin.how == Origin::How::Overflow && origin.node < node &&
             std::ranges::binary_search(fused, origin.node);
    };
    return finding.is_nodes_own && finding.fault.kind == "inf" && found.affected.contains(node) &&
           std::ranges::any_of(found.origins, is_earlier_overflow) &&
           std::ranges::none_of(found.origins, [&](const Origin& origin) { return is_same(finding, origin); });
  });
  for (const Origin& origin : found.origins) {
    if (std::ranges::any_of(findings.list, [&](const GroupFault& finding) { return is_same(finding, origin); }))
      continue;
    const int step = step_of(program, origin.node);
    findings.list.push_back(
        {program.passes[step].group, FaultWords(program, findings.passes, step).hidden(origin), true});
  }
  for (GroupFault& finding : findings.list) {
    if (!finding.is_nodes_own || !found.discarded.contains(node_of(finding.fault))) continue;
    finding.fault.severity = Severity::Warning;
    finding.fault.detail += " A Where leaves it out, so it changes no result.";
  }
}

}  // namespace

std::optional<int> ModelFindings::first_faulty_group() const {
  std::optional<int> first;
  for (const GroupFault& finding : list) {
    if (finding.fault.severity == Severity::Fault) first = std::min(first.value_or(finding.group), finding.group);
  }
  return first;
}

bool check_each_node(Writer& writer, const Program& program, const DeviceInfo& device, ModelFindings& findings,
                     const Progress& progress) {
  if (!findings.needs_each_node) return true;
  NodeFindings found;
  try {
    found = run_node_by_node(program, device, progress);
  } catch (const Error& error) {
    if (error.cause() == Cause::Interrupted) throw;
    writer.add_loss(
        {"unexamined", 1, fmt::format("the values inside fused groups could not be checked: {}", error.what())});
    return false;
  }
  merge(program, found, findings);
  return true;
}

void sort_findings(ModelFindings& findings) {
  // Within a group: what arrives, what its kernel does, what its nodes make in their order, and what is only noted.
  const auto order = [](const GroupFault& finding) {
    const bool is_node_fault = finding.is_nodes_own || finding.fault.kind == "out_of_range";
    return std::tuple(finding.group, finding.fault.severity != Severity::Fault, is_node_fault ? finding.fault.node : 0);
  };
  std::ranges::stable_sort(findings.list, {}, order);
  std::map<std::tuple<Id, std::string, std::string>, int> first_groups;
  std::erase_if(findings.list, [&](const GroupFault& finding) {
    const Fault& fault = finding.fault;
    return finding.is_nodes_own &&
           first_groups.try_emplace({fault.node, fault.kind, fault.tensor}, finding.group).first->second !=
               finding.group;
  });
}

void write_findings(Writer& writer, ModelFindings findings) {
  sort_findings(findings);
  for (const GroupFault& finding : findings.list) writer.add_fault(finding.fault);
}

}  // namespace wg::capture
