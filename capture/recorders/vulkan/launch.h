// All that a dispatch was given. Dispatches that were given the same share one, which is found without allocating.
#pragma once

#include "capture/recorders/vulkan/descriptor_buffers.h"
#include "capture/recorders/vulkan/kernel.h"

namespace wg::layer {

using Grid = std::array<uint32_t, 3>;

// What a command buffer has bound for compute.
struct ComputeState {
  std::shared_ptr<Kernel> kernel;
  std::vector<BoundSet> sets;
  std::string push_constants;
  std::vector<uint64_t> descriptor_buffers;  // their addresses

  BoundSet& set_at(size_t number) {
    if (number >= sets.size()) sets.resize(number + 1);
    return sets[number];
  }
};

struct Slot {
  const spirv::Port* port = nullptr;
  Range range;
  uint32_t element = 0;
  bool is_read = false;
  bool can_copy = false;
  // The kernel need not use it, so the program may destroy it at any time.
  bool is_optional = false;
};

struct LaunchCode;

struct Launch {
  std::shared_ptr<Kernel> kernel;
  Grid grid{};
  Grid base{};  // the first workgroup's id
  std::string arguments;
  std::vector<Slot> slots;
  Losses losses;
  const Gap* unseen = nullptr;       // why it may write what is in no slot
  bool has_unknown_address = false;  // a pushed one that led to no buffer
  bool changes_late = false;         // its descriptors may be written until it is submitted
  uint64_t hash = 0;                 // of all but the grid
  std::atomic<Id> id = 0;
  // What its code does with its slots, once code_of() has been asked.
  mutable std::once_flag code_once;
  mutable std::shared_ptr<const LaunchCode> code;

  // Whether its slots are all that it can write.
  bool is_complete() const;
};

// The launches seen lately, for any number of threads.
class Launches {
 public:
  Launches(const Driver& driver, const Addresses& addresses, const DescriptorBuffers& descriptor_buffers)
      : driver_(driver), addresses_(addresses), descriptor_buffers_(descriptor_buffers) {}

  std::shared_ptr<Launch> find(const ComputeState& state, const Grid& grid, const Grid& base);
  std::shared_ptr<Launch> with_grid(const Launch& launch, const Grid& grid);
  std::shared_ptr<Launch> with_slots(const Launch& launch, std::vector<Slot> slots);
  // The same, after the buffers that were destroyed or made since it was recorded. Null where nothing differs.
  std::shared_ptr<Launch> brought_up_to_date(const Launch& launch);
  const Addresses& addresses() const { return addresses_; }
  // Its pipeline is gone, so what known launches keep of it now counts against their limit.
  void retire(const Kernel& kernel);
  // Writes it to the spool the first time, with its kernel and buffers.
  Id id(Launch& launch) { return launch.id != 0 ? launch.id.load() : describe(launch); }
  Id id(Resource& resource);

 private:
  std::shared_ptr<Launch> look_up(uint64_t hash, const Grid& grid);
  std::shared_ptr<Launch> remember(const std::shared_ptr<Launch>& launch);
  Id describe(Launch& launch);

  const Driver& driver_;
  const Addresses& addresses_;
  const DescriptorBuffers& descriptor_buffers_;
  const std::shared_ptr<Kernel> unknown_kernel_ = std::make_shared<Kernel>();
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<Launch>> known_;
  size_t known_bytes_ = 0;
  std::mutex describe_mutex_;
};

}  // namespace wg::layer
