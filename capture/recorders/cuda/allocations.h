// The device memory that a program holds. Asking the driver about each pointer would triple the time of a launch.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "capture/recorders/spool/writer.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Allocations {
 public:
  explicit Allocations(spool::Writer& spool) : spool_(spool) {}

  // A range that is only reserved has no memory until parts of it are mapped.
  void add(uint64_t address, uint64_t size, bool is_reserved = false);
  // Returns its size, or 0 for an unknown one.
  uint64_t remove(uint64_t address);
  void map(uint64_t address, uint64_t size);
  void unmap(uint64_t address, uint64_t size);

  // For a recorder that has come after the program's first allocations: find() then asks the driver about an unknown
  // address.
  void expect_earlier_ones() { has_earlier_ones_ = true; }

  struct Place {
    spool::Id buffer = 0;
    int64_t offset = 0;
    int64_t size = 0;    // that can be read from there on
    uint64_t start = 0;  // of the memory that lies around the address without a break
  };
  std::optional<Place> find(uint64_t address);
  // 0 unless an allocation starts there.
  uint64_t size_at(uint64_t address);
  // Changes whenever memory is freed or unmapped.
  uint64_t removal_count() const { return removal_count_; }

 private:
  struct Allocation {
    uint64_t size = 0;
    bool is_reserved = false;
    spool::Id buffer = 0;  // once a launch has pointed into it
  };

  std::optional<Place> find_known(uint64_t address);
  // Returns whether the driver knows the address.
  bool ask_driver(uint64_t address);
  // The start and the end of the adjoining mappings around the address, or else before it.
  std::pair<uint64_t, uint64_t> mapped_run(uint64_t address) const;

  spool::Writer& spool_;
  std::mutex mutex_;
  std::map<uint64_t, Allocation> allocations_;
  std::map<uint64_t, uint64_t> mapped_;  // ends by start
  spool::Id buffer_count_ = 0;
  std::atomic<bool> has_earlier_ones_ = false;
  std::atomic<uint64_t> removal_count_ = 0;
  // Most words among a kernel's arguments lie outside these, and need no lock.
  std::atomic<uint64_t> lowest_ = UINT64_MAX;
  std::atomic<uint64_t> highest_ = 0;
};

}  // namespace wg::cuda_recorder
