// What is known of the program's memory beyond the driver's allocations: the blocks that an allocator has carved from
// them, and which tensors have not been written since they were last measured.
#pragma once

#include "capture/recorders/cuda/values/steps.h"

namespace wg::cuda_recorder {

using AddressRanges = std::map<uint64_t, uint64_t>;  // ends by start
void add_range(AddressRanges& ranges, uint64_t begin, uint64_t end);
bool overlaps(const AddressRanges& ranges, uint64_t begin, uint64_t end);

// The last measurements of tensors. One holds until something may have written over it.
class KnownTensors {
 public:
  struct Entry {
    uint64_t region = 0;
    Tensor view;
    TypeSource type_source = TypeSource::Guessed;
    ProbePtr probe;  // null for bytes that a copy has brought, of which only the extent is known
  };

  void add(Entry entry);
  ProbePtr find(const Region& region, const Layout& layout) const;
  // The latest that starts at the address, or null.
  const Entry* at(const Region& region, uint64_t address) const;
  // Of those in the region that starts at `region_start`.
  void forget(uint64_t region_start, uint64_t begin, uint64_t end);
  // In whichever region.
  void forget(const AddressRanges& ranges);
  void clear() { entries_.clear(); }

 private:
  std::multimap<uint64_t, Entry> entries_;  // by address
};

// Its user holds a lock.
class Memory {
 public:
  void add_allocation(uint64_t address, bool is_volatile, bool is_host);
  bool is_host(uint64_t allocation) const;
  void add_block(uint64_t address, uint64_t size);
  void remove(uint64_t begin, uint64_t end);
  Region region_of(uint64_t address, const Allocations::Place& place, bool is_for_kernel = true);
  void note_write(const Region& region);
  // A block that is allocated there later may hold a result, as when PyTorch restores a graph's pool.
  void note_graph_writes(const AddressRanges& ranges);
  // Something may have written anywhere.
  void forget_contents();
  void forget_freshness() { first_fresh_id_ = next_region_id(); }

  // Addresses that the host has copied into the region, as a table of pointers.
  void add_table(const Region& region, uint64_t start, uint64_t size, const std::vector<uint64_t>& addresses);
  // In a pool, only of a table that the pointer leads into.
  std::vector<uint64_t> pointees_of(const Region& region, uint64_t pointer) const;
  void add_tensor_map(const Tensor& tensor);
  const Tensor* tensor_map_at(uint64_t address) const;

  uint64_t next_region_id() const { return region_count_ + 1; }
  KnownTensors known;

 private:
  struct Table {
    uint64_t end = 0;
    std::vector<uint64_t> addresses;
  };
  struct State {
    uint64_t id = 0;
    uint64_t end = 0;  // of a block
    bool is_volatile = false;
    bool is_host = false;
    bool is_written = false;
    bool is_pool = false;
    std::map<uint64_t, Table> tables;  // by start
  };

  std::map<uint64_t, State> allocations_;  // by address, as are the others
  std::map<uint64_t, State> blocks_;
  std::map<uint64_t, Tensor> tensor_maps_;
  AddressRanges graph_writes_;
  uint64_t region_count_ = 0;
  uint64_t first_fresh_id_ = 0;
};

}  // namespace wg::cuda_recorder
