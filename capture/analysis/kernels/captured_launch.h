// A captured pass as the emulator takes it: its code lowered, and its memory as it was before the pass.
#pragma once

#include "capture/store/memory_orders.h"
#include "engine/emulator/program.h"

namespace wg::capture {

// What fills a slot whose statistics were kept, but not its bytes.
enum class StandIn { None, Least, Greatest };

struct CapturedLaunch {
  // What the capture knows of one of the launch's bindings.
  struct Slot {
    Binding binding;
    std::optional<Value> before;
    std::optional<Value> after;
    MemoryOrder order;
  };

  Pass pass;
  StandIn stand_in = StandIn::None;
  Kernel kernel;
  std::string stage;  // "spirv" or "ptx"
  std::string code;
  emulator::Launch launch;
  emulator::Program program;  // See that its `unsupported` is empty before running it.
  std::vector<Slot> slots;    // One for each of the first of launch.bindings.

  // Among the slots. Throws if there is no such slot.
  size_t index_of(int64_t slot) const;
  // Where an element of a slot's snapshot lies. Throws if there is no such slot or element.
  uint64_t address_of(int64_t slot, int64_t element) const;
};

// Throws bad_input, saying how to make a capture that will do, where the code or the bytes that it reads were not kept.
CapturedLaunch load_launch(const Reader& reader, Id pass, StandIn stand_in = StandIn::None);

}  // namespace wg::capture
