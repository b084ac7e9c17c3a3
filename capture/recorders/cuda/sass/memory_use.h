// Follows a kernel's pointer arguments through its machine code to its loads and stores.
#pragma once

#include <compare>
#include <map>
#include <set>
#include <vector>

#include "capture/recorders/spool/values.h"
#include "engine/cubin/cubin.h"

namespace wg::cuda_recorder::sass {

struct Arguments {
  static constexpr int kForeignAddress = -1;  // of memory that has no slot, such as the host's
  std::string bytes;
  std::map<int64_t, int> slots;  // by the offset of each address among the bytes
  size_t slot_count = 0;
  bool knows_values = true;  // If not, only which of them are addresses and which are 0.
  auto operator<=>(const Arguments&) const = default;
};

struct SlotUse {
  spool::Access reads = spool::Access::No;
  spool::Access writes = spool::Access::No;
  std::string dtype;            // of what is stored; empty where the code does not show it
  bool is_dtype_sure = false;   // no stored value was made in another way
  bool stores_floats = false;   // as float arithmetic made them, and not their exponents or other parts
  bool encodes_floats = false;  // It stores fields of floats side by side, in a format that is not known.
  bool only_copies = false;     // or constants
  int64_t tensor_map = -1;      // the offset among the arguments of one through which it is reached
  bool operator==(const SlotUse&) const = default;
};

struct MemoryUse {
  std::vector<SlotUse> slots;
  // Why the kernel may write memory that is in no slot, as a clause. Empty where every store was followed to a slot.
  std::string unseen;
  bool is_unseen_loaded = false;  // The only reason is that it stores through addresses that it loads.
  bool prints = false;
  bool may_wait = false;  // It reads as a kernel does that polls a flag.
  // What this rests on: the offsets of the 8-byte words of the arguments that the code reads, and of the first address
  // that it may read as a part of an array.
  std::set<int64_t> read_words;
  int64_t indexed_from = INT64_MAX;
  bool operator==(const MemoryUse&) const = default;
};

// It errs towards Maybe: a slot that is not written here is written on no path that these arguments allow.
MemoryUse find_memory_use(const MachineCode& code, const Arguments& arguments);
// For a kernel of which nothing is known.
MemoryUse unknown_memory_use(size_t slot_count, std::string reason);

}  // namespace wg::cuda_recorder::sass
