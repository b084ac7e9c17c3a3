#include "capture/recorders/cuda/values/memory.h"

#include <algorithm>

namespace wg::cuda_recorder {
namespace {

constexpr size_t kMostRemembered = 65536;

template <typename Map>
void erase_between(Map& map, uint64_t begin, uint64_t end) {
  map.erase(map.lower_bound(begin), map.lower_bound(end));
}

}  // namespace

void add_range(AddressRanges& ranges, uint64_t begin, uint64_t end) {
  auto next = ranges.upper_bound(begin);
  if (next != ranges.begin() && std::prev(next)->second >= begin) begin = (--next)->first;
  for (; next != ranges.end() && next->first <= end; next = ranges.erase(next)) end = std::max(end, next->second);
  ranges[begin] = end;
}

bool overlaps(const AddressRanges& ranges, uint64_t begin, uint64_t end) {
  const auto next = ranges.lower_bound(end);
  return next != ranges.begin() && std::prev(next)->second > begin;
}

void KnownTensors::add(Entry entry) {
  if (entries_.size() > kMostRemembered) clear();
  const uint64_t address = entry.view.address;
  for (auto [old, end] = entries_.equal_range(address); old != end;) {
    const Entry& other = old->second;
    const bool is_outdated = other.region != entry.region ||
                             (other.probe && entry.probe && is_same_layout(other.probe->layout, entry.probe->layout));
    old = is_outdated ? entries_.erase(old) : std::next(old);
  }
  entries_.emplace(address, std::move(entry));
}

ProbePtr KnownTensors::find(const Region& region, const Layout& layout) const {
  for (auto [each, end] = entries_.equal_range(layout.address); each != end; ++each) {
    const Entry& entry = each->second;
    if (entry.region == region.id && entry.probe && is_same_layout(entry.probe->layout, layout)) return entry.probe;
  }
  return nullptr;
}

const KnownTensors::Entry* KnownTensors::at(const Region& region, uint64_t address) const {
  const auto next = entries_.upper_bound(address);
  if (next == entries_.begin()) return nullptr;
  const Entry& entry = std::prev(next)->second;
  return entry.view.address == address && entry.region == region.id ? &entry : nullptr;
}

void KnownTensors::forget(uint64_t region_start, uint64_t begin, uint64_t end) {
  for (auto each = entries_.lower_bound(region_start); each != entries_.end() && each->first < end;)
    each = each->second.view.end() > begin ? entries_.erase(each) : std::next(each);
}

void KnownTensors::forget(const AddressRanges& ranges) {
  std::erase_if(entries_, [&](const auto& entry) { return overlaps(ranges, entry.first, entry.second.view.end()); });
}

void Memory::add_allocation(uint64_t address, bool is_volatile, bool is_host) {
  allocations_[address] = {.id = ++region_count_, .is_volatile = is_volatile, .is_host = is_host};
}

bool Memory::is_host(uint64_t allocation) const {
  const auto found = allocations_.find(allocation);
  return found != allocations_.end() && found->second.is_host;
}

// An allocator does not say when a block is freed, so it lasts until another takes its place.
void Memory::add_block(uint64_t address, uint64_t size) {
  auto next = blocks_.lower_bound(address);
  if (next != blocks_.begin() && std::prev(next)->second.end > address) blocks_.erase(std::prev(next));
  const auto block = blocks_.try_emplace(next, address);
  block->second = {
      .id = ++region_count_, .end = address + size, .is_written = overlaps(graph_writes_, address, address + size)};
  for (next = std::next(block); next != blocks_.end() && next->first < address + size;) next = blocks_.erase(next);
}

void Memory::remove(uint64_t begin, uint64_t end) {
  erase_between(allocations_, begin, end);
  erase_between(blocks_, begin, end);
  erase_between(tensor_maps_, begin, end);
  erase_between(graph_writes_, begin, end);
  known.forget(begin, begin, end);
}

Region Memory::region_of(uint64_t address, const Allocations::Place& place, bool is_for_kernel) {
  const uint64_t mapped_end = address + place.size;
  if (auto next = blocks_.upper_bound(address); next != blocks_.begin() && address < (--next)->second.end) {
    const State& block = next->second;
    const bool is_fresh = !block.is_written && block.id >= first_fresh_id_;
    return {block.id, std::max(next->first, place.start), std::min(block.end, mapped_end), true, false, is_fresh};
  }
  const uint64_t start = address - place.offset;
  State& state = allocations_[start];
  if (state.id == 0) state = {.id = ++region_count_, .is_written = true, .is_pool = true};
  state.is_pool |= is_for_kernel && address != start;
  const bool is_fresh = !state.is_written && !state.is_volatile && state.id >= first_fresh_id_;
  return {state.id, start, mapped_end, false, state.is_volatile, is_fresh, state.is_pool};
}

void Memory::note_write(const Region& region) {
  std::map<uint64_t, State>& states = region.is_block ? blocks_ : allocations_;
  const auto state = states.find(region.start);
  if (state != states.end() && state->second.id == region.id) state->second.is_written = true;
}

void Memory::note_graph_writes(const AddressRanges& ranges) {
  known.forget(ranges);
  for (const auto& [begin, end] : ranges) add_range(graph_writes_, begin, end);
}

void Memory::forget_contents() {
  known.clear();
  forget_freshness();
}

void Memory::add_table(const Region& region, uint64_t start, uint64_t size, const std::vector<uint64_t>& addresses) {
  constexpr size_t kMostTables = 8192;
  const auto state = allocations_.find(region.start);
  if (region.is_block || state == allocations_.end()) return;
  std::map<uint64_t, Table>& tables = state->second.tables;
  for (auto old = tables.lower_bound(start); old != tables.end() && old->second.end <= start + size;)
    old = tables.erase(old);
  if (addresses.empty()) return;
  if (tables.size() > kMostTables) tables.clear();
  Table& table = tables[start];
  table.end = std::max(table.end, start + size);
  // What is left of a longer one still counts.
  table.addresses.insert(table.addresses.end(), addresses.begin(), addresses.end());
  std::ranges::sort(table.addresses);
  table.addresses.erase(std::unique(table.addresses.begin(), table.addresses.end()), table.addresses.end());
}

std::vector<uint64_t> Memory::pointees_of(const Region& region, uint64_t pointer) const {
  const auto state = allocations_.find(region.start);
  if (region.is_block || state == allocations_.end()) return {};
  std::vector<uint64_t> all;
  // A table may have been copied an entry at a time.
  uint64_t reached = pointer;
  for (const auto& [start, table] : state->second.tables) {
    if (region.is_pool && (start > reached || table.end <= pointer)) continue;
    reached = std::max(reached, table.end);
    all.insert(all.end(), table.addresses.begin(), table.addresses.end());
  }
  return all;
}

void Memory::add_tensor_map(const Tensor& tensor) {
  if (tensor_maps_.size() > kMostRemembered) tensor_maps_.clear();
  tensor_maps_[tensor.address] = tensor;
}

const Tensor* Memory::tensor_map_at(uint64_t address) const {
  const auto found = tensor_maps_.find(address);
  return found == tensor_maps_.end() ? nullptr : &found->second;
}

}  // namespace wg::cuda_recorder
