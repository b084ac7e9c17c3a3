#include "capture/recorders/cuda/allocations.h"

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {

void Allocations::add(uint64_t address, uint64_t size, bool is_reserved) {
  const std::scoped_lock lock(mutex_);
  allocations_.erase(allocations_.lower_bound(address), allocations_.lower_bound(address + size));
  allocations_[address] = {size, is_reserved};
  lowest_ = std::min(lowest_.load(), address);
  highest_ = std::max(highest_.load(), address + size);
}

uint64_t Allocations::size_at(uint64_t address) {
  const std::scoped_lock lock(mutex_);
  const auto found = allocations_.find(address);
  return found == allocations_.end() ? 0 : found->second.size;
}

uint64_t Allocations::remove(uint64_t address) {
  const std::scoped_lock lock(mutex_);
  ++removal_count_;
  const auto entry = allocations_.extract(address);
  return entry.empty() ? 0 : entry.mapped().size;
}

void Allocations::map(uint64_t address, uint64_t size) {
  const std::scoped_lock lock(mutex_);
  const auto next = mapped_.extract(address + size);
  const uint64_t end = next.empty() ? address + size : next.mapped();
  const auto [last_start, last_end] = mapped_run(address);
  mapped_[last_end == address ? last_start : address] = end;
}

void Allocations::unmap(uint64_t address, uint64_t size) {
  const std::scoped_lock lock(mutex_);
  ++removal_count_;
  const uint64_t end = address + size;
  if (const uint64_t run_end = mapped_run(end).second; run_end > end) mapped_[end] = run_end;
  mapped_.erase(mapped_.lower_bound(address), mapped_.lower_bound(end));
  if (const auto [start, run_end] = mapped_run(address); run_end > address) mapped_[start] = address;
}

std::pair<uint64_t, uint64_t> Allocations::mapped_run(uint64_t address) const {
  const auto next = mapped_.upper_bound(address);
  if (next == mapped_.begin()) return {0, 0};
  return *std::prev(next);
}

bool Allocations::ask_driver(uint64_t address) {
  CUdeviceptr mapping = 0;
  size_t mapping_size = 0;
  const auto find_mapping = [&](uint64_t inside) {
    return NV(cuMemGetAddressRange)(&mapping, &mapping_size, inside) == CUDA_SUCCESS;
  };
  if (!find_mapping(address)) return false;
  CUdeviceptr start = mapping;
  size_t size = mapping_size;
  NV(cuPointerGetAttribute)(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
  NV(cuPointerGetAttribute)(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
  const bool is_reserved = size != mapping_size;
  if (size_at(start) != size) add(start, size, is_reserved);
  // A tensor in a reserved range can lie across several mappings.
  for (bool is_mapped = is_reserved; is_mapped && mapping < start + size;
       is_mapped = find_mapping(mapping + mapping_size)) {
    unmap(mapping, mapping_size);
    map(mapping, mapping_size);
  }
  return true;
}

std::optional<Allocations::Place> Allocations::find(uint64_t address) {
  // Most words among a kernel's arguments are sizes or floats.
  const bool may_be_address = address >> 32 != 0 && address >> 48 == 0;
  const std::optional<Place> place = find_known(address);
  return !place && has_earlier_ones_ && may_be_address && ask_driver(address) ? find_known(address) : place;
}

std::optional<Allocations::Place> Allocations::find_known(uint64_t address) {
  if (address < lowest_ || address >= highest_) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  auto entry = allocations_.upper_bound(address);
  if (entry == allocations_.begin()) return std::nullopt;
  auto& [start, allocation] = *--entry;
  uint64_t begin = start;
  uint64_t end = start + allocation.size;
  if (allocation.is_reserved) {
    const auto [mapped_begin, mapped_end] = mapped_run(address);
    begin = std::max(begin, mapped_begin);
    end = std::min(end, mapped_end);
  }
  if (address >= end) return std::nullopt;
  if (allocation.buffer == 0) {
    allocation.buffer = ++buffer_count_;
    spool_.add(spool::Buffer{allocation.buffer, "allocation " + std::to_string(allocation.buffer),
                             static_cast<int64_t>(allocation.size), start});
  }
  return Place{allocation.buffer, static_cast<int64_t>(address - start), static_cast<int64_t>(end - address), begin};
}

}  // namespace wg::cuda_recorder
