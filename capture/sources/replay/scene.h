// A captured pass with the memory that it ran on.
#pragma once

#include "capture/store/memory_orders.h"
#include "capture/store/tensor_view.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct Scene {
  // Bytes around each region, which no kernel may change. A multiple of every device's alignment.
  static constexpr int64_t kGuardBytes = 64 << 10;

  struct Slot {
    Binding binding;  // Its size is that of the snapshot.
    std::string name;
    uint64_t address = 0;  // Where the scene takes addresses.
    Value layout;
    std::optional<Value> before;
    std::optional<Value> after;
    size_t region = 0;
    int64_t offset = 0;  // In the region.
    // No slot that the pass reads lies over it, so it can be poisoned.
    bool is_write_only = false;
    bool is_scratch = false;  // What the pass leaves there is no result.
    std::optional<TensorView> view;
    MemoryOrder order;  // Of its bytes in the region.

    // Its value in the model's order, given the bytes of its region.
    Tensor value_in(ByteSpan memory) const;
    // Where an element of the value lies in memory, in elements.
    int64_t place_of(int64_t element) const;
  };

  // Bindings that overlap share a region, as do those whose addresses leave no room for guards. Others lie apart.
  struct Region {
    std::vector<std::byte> bytes;  // Before the pass, with a guard at each end.
    int64_t first = 0;             // The bindings lie from here to `end`.
    int64_t end = 0;
    bool is_read_and_written = false;
    uint64_t address = 0;  // Of its first byte on the device, where the pass finds its memory by address.
  };

  Pass pass;
  Launch launch;
  Kernel kernel;
  Arguments arguments;
  std::map<std::string, std::string> variables;  // Of its module, by symbol.
  std::vector<Slot> slots;
  std::vector<Region> regions;
  std::vector<std::string> gaps;  // How a replay may differ from the pass, as clauses: mostly memory that was not kept.

  // Whether the kernel takes the captured argument bytes, and with them the captured addresses.
  bool takes_addresses() const { return kernel.api == "cuda" && !has_exact_bindings(); }
  // 0 for one that the launch did not have.
  int64_t attribute(const std::string& name) const;
  // Whether the slots say where the kernel finds them. If not, it takes them in order.
  bool has_locations() const;
  // Whether each slot is one whole tensor, so that all the memory which the kernel may touch is known.
  bool has_exact_bindings() const;
};

// Throws, saying how to make a capture that will do, where the bytes that the pass reads were not kept.
Scene load_scene(const Reader& reader, Id pass, const Progress& progress);

}  // namespace wg::capture
