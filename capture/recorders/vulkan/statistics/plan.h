// How summary.comp is to read a binding, and the layout of what it writes. A binding is cut into at most 1,024 blocks.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "capture/recorders/spool/values.h"

namespace wg::layer {

enum class ElementType : uint32_t { F64, F32, F16, BF16, F8E4M3, F8E5M2, Signed, Unsigned };

struct Element {
  std::string_view dtype;
  ElementType type;
  uint32_t bytes;
  int exponent_bits = 0;

  bool is_float() const { return type < ElementType::Signed; }
};

const Element& float_element(ElementType type);

// The floats of one member of a struct.
struct MemberPlan {
  static constexpr uint32_t kTypeBits = 3;

  uint32_t offset = 0;
  uint32_t end = 0;
  uint32_t stride = 0;
  uint32_t bytes_and_type = 0;

  bool operator==(const MemberPlan&) const = default;
  uint32_t bytes() const { return bytes_and_type >> kTypeBits; }  // of one repeat
  ElementType type() const { return static_cast<ElementType>(bytes_and_type % (1 << kTypeBits)); }
};

struct SummaryPlan {
  static constexpr size_t kMostMembers = 6;  // as many as 128 bytes of push constants leave room for

  const Element* element = nullptr;  // words, for a struct or an unknown type
  uint32_t size = 0;                 // of its whole elements
  uint32_t block_bytes = 0;
  uint32_t unit_bytes = 0;  // of its narrowest float
  bool counts_magnitudes = false;
  std::vector<MemberPlan> members;

  bool reads_as(const SummaryPlan& other) const {
    return element == other.element && size == other.size && members == other.members;
  }
  uint32_t block_count() const { return (size + block_bytes - 1) / block_bytes; }
  int64_t result_bytes() const;
};

// For the first `size` bytes of a slot. Nothing where the shader cannot read such a one.
std::optional<SummaryPlan> plan_summary(const spool::SlotValues& slot, int64_t size);

// The results hold one of these for each block, and then a BlockSpecials for each.
struct BlockTotals {
  uint32_t lowest[2];  // keys, with the upper word first
  uint32_t highest[2];
  uint32_t hash[2];
  int32_t exponent;  // The sums are of the finite elements over 2 to this power.
  float sum;
  float squares;
  uint32_t zeros;
  uint32_t tiny;
  uint32_t huge;
  uint32_t runs;  // of special elements. Where it is 0, the block's specials are not written.
  uint32_t unused[3];
};

// Offsets count bytes from the start of the binding.
struct BlockSpecials {
  static constexpr size_t kKinds = 5;
  static constexpr size_t kListedRuns = 16;
  static constexpr uint32_t kNeighbours = 64;

  // All of one capture::Special.
  struct Kind {
    uint32_t bytes;
    uint32_t begin;
    uint32_t end;
    uint32_t hash;  // of their places
  };

  // Elements of one kind, side by side.
  struct Run {
    uint32_t begin;
    uint32_t end;
    uint32_t label;  // the kind, and above its 3 bits the ElementType
    // Of the kNeighbours elements on each side, which tell whether a pass wrote up to a run that it did not change.
    uint32_t hash_before;
    uint32_t hash_after;

    uint32_t kind() const { return label % 8; }
  };

  std::array<Kind, kKinds> kinds;
  std::array<Run, kListedRuns> runs;  // the first ones
};

}  // namespace wg::layer
