// The faults of a model's run, gathered from the run itself and from a second one node by node.
#pragma once

#include "capture/store/writer.h"
#include "engine/gpu/program.h"

namespace wg::capture {

struct GroupFault {
  int group = 0;
  Fault fault;
  bool is_nodes_own = false;  // a NaN or an Inf that a node makes, rather than a kernel or an input
};

struct ModelFindings {
  std::vector<Id> passes;  // of the values run, by step
  std::vector<GroupFault> list;
  // Statistics cannot rule out a bad value inside a group, or one behind a fault that was found.
  bool needs_each_node = false;

  std::optional<int> first_faulty_group() const;
};

// Adds what a run node by node shows. The program must no longer be loaded. Returns false, and records why, if the
// device cannot do that run.
bool check_each_node(Writer& writer, const Program& program, const DeviceInfo& device, ModelFindings& findings,
                     const Progress& progress);

// Earliest first. The fault of a node that several groups compute stays with the first of them.
void sort_findings(ModelFindings& findings);
void write_findings(Writer& writer, ModelFindings findings);

}  // namespace wg::capture
