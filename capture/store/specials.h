// The kinds of element that a fault can be about, and how sure a fact is. Recorders state these and the store keeps
// them, so they need no other header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

namespace wg::capture {

// The floats that a fault can be about. These values are stored.
enum class Special {
  Nan,
  OddNan,  // Its bits are not those that arithmetic gives: a fill pattern, or bytes of another type.
  Inf,
  NegativeInf,
  NearLimit,  // An fp16 past half of its largest value, but not that value itself, which masks use.
};
inline constexpr size_t kSpecialCount = 5;

// Of some of the elements that a pass changed: how many are below 1/√max of their type, and how many above √max.
struct Magnitudes {
  int64_t sampled = 0;
  int64_t tiny = 0;
  int64_t huge = 0;
  static auto fields(auto& r) { return std::tie(r.sampled, r.tiny, r.huge); }
};

// How a tensor's type or extent is known. These values are stored.
enum class Certainty : uint8_t {
  Guessed,   // from a kernel's name, from declarations that disagree, or from where the next tensor starts
  Inferred,  // from the code's stores, or from the size of an allocation
  Stated,    // by a framework, a tensor map or a declaration
};

}  // namespace wg::capture
