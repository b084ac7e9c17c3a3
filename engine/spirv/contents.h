// What one dispatch does with a buffer, by its code: the types of the values, where they lie, and what is stored.
#pragma once

#include "engine/spirv/accesses.h"

namespace wg::spirv {

// `width` floats side by side at `offset`, and again every `stride` bytes.
struct FloatMember {
  std::string dtype;
  int64_t offset = 0;
  int64_t width = 1;
  int64_t stride = 0;  // 0 for a member that is there only once
  int64_t count = 0;   // of repeats; 0 for as many as the buffer holds
};

struct Contents {
  // Where it is false, only the types and the two flags below are known, and only from declarations.
  bool is_traced = false;
  bool is_read = false;
  bool is_written = false;

  // Of the values, where they have one type: "f16" for packed pairs. An integer type says that there are no floats.
  // With no members either, the type is unknown.
  std::string dtype;
  std::vector<FloatMember> members;   // where types are mixed
  bool is_declared = false;           // The types are the declared ones.
  bool is_guess = false;              // The code may put several types in one place.
  bool has_scrambled_floats = false;  // It also stores bits that it made from floats in a way that is not understood.

  // Such a constant can reach a store, as in a mask.
  bool stores_nan = false;  // Or a logarithm can, which makes one of a negative number.
  bool stores_inf = false;
  bool stores_negative_inf = false;
  // No stored value comes from arithmetic, or from a cast that can overflow.
  bool only_copies = false;
  // No store falls outside these bytes. The end is -1 where there is no known bound.
  int64_t written_begin = 0;
  int64_t written_end = -1;
};

// Where a loaded address may lie: in eight bytes at one of these offsets of a port.
struct AddressSource {
  size_t port;
  Range offsets;
};

// It refers to all that it is given.
class DispatchContents {
 public:
  DispatchContents(const Reflection& reflection, const Accesses& accesses, const Dispatch& dispatch)
      : reflection_(reflection), accesses_(accesses), bounds_(accesses.expressions, dispatch) {}

  bool is_traced() const { return accesses_.is_whole; }
  // The ports, one or more, all lead to the same place.
  Contents of(std::span<const size_t> ports);
  std::vector<AddressSource> sources_of(size_t port);

 private:
  const Reflection& reflection_;
  const Accesses& accesses_;
  Bounds bounds_;
};

}  // namespace wg::spirv
