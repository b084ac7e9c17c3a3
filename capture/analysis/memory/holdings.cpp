#include "capture/analysis/memory/holdings.h"

#include <algorithm>
#include <set>

#include "capture/analysis/search.h"
#include "capture/analysis/time/module_tree.h"

namespace wg::capture {
namespace {

// An expandable segment is one buffer, whose memory is mapped a piece at a time.
std::vector<PoolSegment> join_segments(const std::vector<Allocation>& by_address) {
  std::vector<PoolSegment> segments;
  Id last_buffer = 0;
  for (const Allocation& piece : by_address) {
    if (!piece.is_pooled) continue;
    const bool is_same_buffer = std::exchange(last_buffer, piece.buffer) == piece.buffer;
    if (segments.empty() || !is_same_buffer || segments.back().address + segments.back().size != piece.address)
      segments.push_back({.address = piece.address});
    segments.back().size += piece.size;
  }
  return segments;
}

void place_block(std::vector<PoolSegment>& segments, const Allocation& block, size_t held) {
  const auto after = std::ranges::upper_bound(segments, block.address, {}, &PoolSegment::address);
  if (after == segments.begin()) return;
  PoolSegment& segment = *std::prev(after);
  const int64_t offset = block.address - segment.address;
  if (offset < segment.size) segment.blocks.push_back({offset, std::min(block.size, segment.size - offset), held});
}

void measure_gaps(PoolSegment& segment) {
  int64_t end = 0;
  for (const PoolSegment::Block& block : segment.blocks) {
    segment.largest_gap = std::max(segment.largest_gap, block.offset - end);
    segment.used_bytes += block.size;
    end = block.offset + block.size;
  }
  segment.largest_gap = std::max(segment.largest_gap, segment.size - end);
}

MemoryOwner planned_owner(const Reader& reader, const PlannedTensor& tensor) {
  MemoryOwner owner;
  if (tensor.kind == "weight") owner.kind = MemoryKind::Parameters;
  if (tensor.kind == "activation" || tensor.kind == "output") owner.kind = MemoryKind::Activations;
  if (tensor.kind == "stats") owner.kind = MemoryKind::Workspaces;
  const std::optional<TensorUse> use = tensor.kind == "input" ? std::nullopt : origin_of(reader, tensor.id);
  if (!use) return owner;
  const Group& group = reader.group(reader.launch(use->launch).group);
  owner.module = group.module;
  if (group.nodes.empty()) return owner;
  // A group's last node makes its output, but any may read a weight.
  const auto reading = std::ranges::find_if(
      group.nodes, [&](Id node) { return std::ranges::count(reader.node(node).inputs, tensor.name) > 0; });
  const Node& node = reader.node(reading != group.nodes.end() ? *reading : group.nodes.back());
  if (!node.module.empty()) owner.module = node.module;
  owner.operation = node.op;
  owner.source = node.source;
  return owner;
}

}  // namespace

Holdings holdings_at(const Reader& reader, Id device, int64_t time_ns) {
  std::vector<Allocation> live = allocations_live_at(reader, device, time_ns);
  std::ranges::stable_sort(live, {}, &Allocation::address);
  const bool has_pool = std::ranges::any_of(
      live, [](const Allocation& one) { return one.is_pooled || one.level == MemoryLevel::Framework; });
  MemoryOwners owners(reader, device, has_pool);
  Holdings holdings{.segments = join_segments(live)};
  std::unordered_map<const MemoryOwner*, size_t> places;
  for (const Allocation& allocation : live) {
    if (allocation.is_pooled) continue;
    const MemoryOwner& owner = owners.of(allocation);
    const auto [place, is_new] = places.try_emplace(&owner, holdings.held.size());
    if (is_new) holdings.held.push_back({owner});
    holdings.held[place->second].bytes += allocation.size;
    ++holdings.held[place->second].count;
    (owner.kind == MemoryKind::Outside ? holdings.outside_bytes : holdings.bytes) += allocation.size;
    if (allocation.level == MemoryLevel::Framework) place_block(holdings.segments, allocation, place->second);
  }
  for (PoolSegment& segment : holdings.segments) {
    measure_gaps(segment);
    holdings.reserved_bytes += segment.size;
    holdings.largest_gap = std::max(holdings.largest_gap, segment.largest_gap);
  }
  return holdings;
}

PlannedPeak find_planned_peak(const Reader& reader) {
  // Within a step, births come before deaths, since a tensor is still live at its last step.
  std::map<std::pair<int64_t, bool>, int64_t> changes;
  std::set<Id> buffers;
  // Inputs and weights are there for the whole run.
  const auto is_resident = [](const PlannedTensor& tensor) {
    return tensor.kind == "weight" || tensor.kind == "input";
  };
  for (const PlannedTensor& tensor : reader.tensors()) {
    if (tensor.buffer != 0) buffers.insert(tensor.buffer);
    if (is_resident(tensor)) continue;
    changes[{tensor.first_step, false}] += tensor.size;
    changes[{tensor.last_step, true}] -= tensor.size;
  }
  PlannedPeak peak;
  int64_t live_bytes = 0;
  int64_t most_bytes = 0;
  for (const auto& [when, change] : changes) {
    if ((live_bytes += change) > most_bytes) peak.step = when.first;
    most_bytes = std::max(most_bytes, live_bytes);
  }
  Holdings& holdings = peak.holdings;
  for (const PlannedTensor& tensor : reader.tensors()) {
    if (!is_resident(tensor) && (tensor.first_step > peak.step || tensor.last_step < peak.step)) continue;
    holdings.held.push_back({planned_owner(reader, tensor), tensor.size, 1});
    holdings.bytes += tensor.size;
  }
  for (const Id buffer : buffers) holdings.reserved_bytes += reader.buffer(buffer).size;
  return peak;
}

std::vector<MemoryShare> share_out(const Holdings& holdings, MemoryBy by, bool folds_numbers) {
  std::vector<const HeldMemory*> largest_first;
  largest_first.reserve(holdings.held.size());
  for (const HeldMemory& held : holdings.held) largest_first.push_back(&held);
  std::ranges::stable_sort(largest_first, std::greater{}, &HeldMemory::bytes);
  std::vector<MemoryShare> shares;
  std::unordered_map<std::string, size_t> places;
  for (const HeldMemory* held : largest_first) {
    std::string name = name_by(held->owner, by);
    if (folds_numbers && by == MemoryBy::Module && name == held->owner.module) name = with_numbers_folded(name);
    const auto [place, is_new] = places.try_emplace(name, shares.size());
    if (is_new) shares.push_back({.name = name, .largest = held->owner});
    MemoryShare& share = shares[place->second];
    share.bytes += held->bytes;
    share.count += held->count;
    share.by_kind[static_cast<size_t>(held->owner.kind)] += held->bytes;
  }
  std::ranges::stable_sort(shares, std::greater{}, &MemoryShare::bytes);
  return shares;
}

}  // namespace wg::capture
