// The description of the captured program, loaded whole and checked. Private to the store.
#pragma once

#include <map>

#include "capture/store/database.h"
#include "capture/store/reader.h"
#include "engine/base/error.h"

namespace wg::capture {

struct Catalog {
  std::vector<std::pair<std::string, std::string>> info;
  std::vector<std::string> notices;
  std::vector<Loss> losses;
  std::vector<Process> processes;
  std::vector<ProcessDevice> devices;
  std::vector<Node> nodes;
  std::vector<Group> groups;
  std::vector<Kernel> kernels;
  std::vector<PlannedTensor> tensors;
  std::map<Id, Quantisation> quantisations;  // By the tensor of codes.
  std::vector<Launch> launches;
  std::vector<Run> runs;
  std::vector<Queue> queues;
  std::vector<std::vector<TensorUse>> uses;    // One for each tensor.
  std::vector<std::pair<Id, Id>> pass_ranges;  // Each run's first and last pass.
};

Catalog load_catalog(const Database& database);

// In order of slot. Their buffers and tensors are unchecked.
std::vector<Binding> read_bindings(const Database& database, Id list);
// Quicker, for the one thread that writes.
std::vector<Binding> read_bindings(Database& database, Id list);

template <typename Records>
auto& by_id(Records& records, Id id, std::string_view what) {
  if (id < 1 || id > std::ssize(records)) throw bad_input("the capture has no {} {}", what, id);
  return records[static_cast<size_t>(id - 1)];
}

// Throws unless a time, size or count is so far from overflow that analysis can add and subtract it freely.
int64_t checked_amount(int64_t amount);

}  // namespace wg::capture
