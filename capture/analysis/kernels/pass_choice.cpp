#include "capture/analysis/kernels/pass_choice.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "capture/analysis/kernels/captured_memory.h"
#include "capture/analysis/memory/range_map.h"
#include "capture/store/snapshot_passes.h"

namespace wg::capture {
namespace {

constexpr size_t kGridsPerKernel = 4;
constexpr size_t kMostFaultyPasses = 32;

std::set<Id> first_of_each_kernel(const Reader& reader) {
  std::set<Id> chosen;
  std::map<Id, std::vector<Extent>> grids;
  std::map<Id, Id> stand_ins;
  for (const Id id : passes_with_snapshots(reader)) {
    const Pass pass = reader.pass(id);
    const Launch& launch = reader.launch(pass.launch);
    std::vector<Extent>& seen = grids[launch.kernel];
    stand_ins.try_emplace(launch.kernel, id);
    if (seen.size() == kGridsPerKernel || std::ranges::count(seen, launch.grid) > 0 || !has_inputs(reader, pass))
      continue;
    seen.push_back(launch.grid);
    chosen.insert(id);
  }
  for (const Run& run : reader.runs()) {
    if (stand_ins.size() == reader.kernels().size()) break;
    reader.for_each_pass(run.id,
                         [&](const Pass& pass) { stand_ins.try_emplace(reader.launch(pass.launch).kernel, pass.id); });
  }
  for (const auto& [kernel, pass] : stand_ins) {
    if (grids[kernel].empty()) chosen.insert(pass);
  }
  return chosen;
}

// Passes with equal keys do the same, wherever their buffers lie.
struct PassKeys {
  std::vector<uint64_t> launch;
  std::vector<uint64_t> inputs;  // It starts with the other.
  uint64_t bytes = 0;
};

PassKeys keys_of(const Reader& reader, const Pass& pass) {
  const Launch& launch = reader.launch(pass.launch);
  PassKeys keys;
  for (const int64_t number : {launch.kernel, launch.grid.x, launch.grid.y, launch.grid.z})
    keys.launch.push_back(number);
  const std::string arguments = reader.arguments(pass).bytes;
  for (size_t offset = 0; offset < arguments.size(); offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &arguments[offset], std::min(sizeof word, arguments.size() - offset));
    keys.launch.push_back(looks_like_address(word) ? 1 : word);
  }
  const std::vector<Binding> bindings = reader.bindings(pass);
  for (const Binding& binding : bindings) {
    keys.launch.push_back(binding.size);
    keys.bytes += binding.size;
  }
  keys.inputs = keys.launch;
  for (const Binding& binding : bindings) {
    const auto before =
        binding.role == "output" ? std::nullopt : reader.snapshot(pass.id, binding.slot, Moment::Before);
    keys.inputs.push_back(before ? before->value.stats.hash : 0);
  }
  return keys;
}

}  // namespace

std::vector<Id> first_passes(const Reader& reader, const std::vector<Fault>& faults) {
  std::set<Id> faulty;
  for (const Fault& fault : faults) {
    const bool is_wanted = fault.severity == Severity::Fault && fault.pass != 0 && faulty.size() < kMostFaultyPasses;
    if (is_wanted && has_inputs(reader, reader.pass(fault.pass))) faulty.insert(fault.pass);
  }
  faulty.merge(first_of_each_kernel(reader));
  return {faulty.begin(), faulty.end()};
}

FurtherPasses further_passes(const Reader& reader, const std::vector<PassCheck>& first) {
  constexpr uint64_t kBudget = 200'000'000;  // Thread-instructions, as are the other costs.
  constexpr uint64_t kCostOfLoading = 1'000'000;
  constexpr size_t kMostLookedAt = 4096;
  std::map<Id, uint64_t> costs;  // Of a workgroup, by kernel.
  std::set<Id> taken;
  std::set<std::vector<uint64_t>> known;
  const auto take = [&](Id pass, const PassKeys& keys) {
    taken.insert(pass);
    known.insert({keys.launch, keys.inputs});
  };
  for (const PassCheck& check : first) {
    const Pass pass = reader.pass(check.pass);
    take(pass.id, keys_of(reader, pass));
    if (check.outcome == PassCheck::Outcome::Checked && check.emulated_workgroups > 0)
      costs[reader.launch(pass.launch).kernel] = check.thread_instructions / check.emulated_workgroups + 1;
  }

  std::vector<Id> all = passes_with_snapshots(reader);
  std::erase_if(
      all, [&](Id id) { return taken.contains(id) || !costs.contains(reader.launch(reader.pass(id).launch).kernel); });
  FurtherPasses further{.left_out = std::ssize(all)};
  // From both ends, since a loop's last turn is as likely as its first to go too far.
  std::vector<std::pair<Pass, PassKeys>> candidates;
  for (size_t count = 0; count < std::min(all.size(), kMostLookedAt); ++count) {
    const Pass pass = reader.pass(all[count % 2 == 0 ? all.size() - 1 - count / 2 : count / 2]);
    candidates.emplace_back(pass, keys_of(reader, pass));
  }
  uint64_t left = kBudget;
  for (const auto key : {&PassKeys::launch, &PassKeys::inputs}) {
    for (const auto& [pass, keys] : candidates) {
      const Launch& launch = reader.launch(pass.launch);
      const double workgroups = static_cast<double>(launch.grid.x) * static_cast<double>(launch.grid.y * launch.grid.z);
      const int64_t loading = kCostOfLoading + keys.bytes / 4;
      const double cost = static_cast<double>(costs[launch.kernel]) * workgroups + static_cast<double>(loading);
      if (known.contains(keys.*key) || cost > static_cast<double>(left) || !has_inputs(reader, pass)) continue;
      left -= static_cast<uint64_t>(cost);
      take(pass.id, keys);
      further.chosen.push_back(pass.id);
    }
  }
  for (const auto& [pass, keys] : candidates) further.left_out -= known.contains(keys.inputs) ? 1 : 0;
  return further;
}

}  // namespace wg::capture
