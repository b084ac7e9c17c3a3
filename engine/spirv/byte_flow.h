// What each byte of a kernel's values is part of: a float of some type, an integer, or something that was only loaded.
// Bytes are followed rather than values, because casts, shifts and masks move floats into and out of integers.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace wg::spirv {

// All that a byte may be, as a set of the bits below.
using Facts = uint32_t;

// The byte that holds the sign and the exponent tells a float's type. A bf16 is the upper half of an f32.
constexpr Facts kTopOfF16 = 1 << 0;
constexpr Facts kTopOfF32 = 1 << 1;
constexpr Facts kTopOfF64 = 1 << 2;
constexpr Facts kF8E4M3 = 1 << 3;
constexpr Facts kF8E5M2 = 1 << 4;
constexpr Facts kLowerHalfOfF32 = 1 << 5;
constexpr Facts kFraction = 1 << 6;  // any other byte of a float
constexpr Facts kOfFloat = (1 << 7) - 1;

constexpr Facts kInteger = 1 << 7;    // from integer arithmetic
constexpr Facts kBits = 1 << 8;       // from shifts and masks, which may be building a float
constexpr Facts kScrambled = 1 << 9;  // from the bits of a float, in a way that is not understood
constexpr Facts kUntyped = 1 << 10;   // of an integer that was loaded or is a constant
constexpr Facts kComputed = 1 << 11;  // of a float from arithmetic, or from a cast that can overflow

// A constant that is not finite. An integer may be one as an f16 and not as a wider float, so each bit has a twin.
constexpr Facts kNan = 1 << 12;
constexpr Facts kInf = 1 << 13;
constexpr Facts kNegativeInf = 1 << 14;
constexpr Facts kNotFinite = kNan | kInf | kNegativeInf;
constexpr int kAsF16Shift = 3;
// A constant such as -FLT_MAX. Where it is stored as it is in a narrower type, the -Inf that it becomes is meant.
constexpr Facts kBelowF16 = 1 << 18;

// Those of one byte of a float type, such as "f32". 0 for other types.
Facts facts_of_float(std::string_view dtype, int byte);
// Which of kNan, kInf and kNegativeInf the bits are.
Facts classify(std::string_view dtype, uint64_t bits);

struct FoundFloat {
  std::string_view dtype;
  int offset = 0;
  int size = 0;
};
// The floats that a row of bytes may hold. They overlap where it may hold several types.
std::vector<FoundFloat> find_floats(std::span<const Facts> bytes);

class ByteFlow {
 public:
  // 0 is a byte of zeros.
  using Byte = uint32_t;

  // How one byte depends on another.
  enum class Step : uint8_t {
    Copy,
    Cast,      // the same byte, of an integer that is cast to a float
    CastTop,   // the top byte of that integer, which decides whether the result is a new float
    Add,       // an integer sum, which is how an f32 is rounded to a bf16
    Scramble,  // other work on bits
    Widen,     // an exact conversion between floats
    Narrow,    // one that can overflow
    Carry,     // arithmetic that keeps an infinity
    Negate,    // arithmetic that turns its sign
    Subtract,  // the same, of which only taking away +Inf is meant as a mask
  };

  ByteFlow() : nodes_(1) {}

  Byte add(Facts facts = 0);
  // One byte for all with these facts. Nothing may flow into it.
  Byte shared(Facts facts);
  // A byte that may be either of the two.
  Byte join(Byte first, Byte second);
  // `made` is what CastTop makes, or what Carry keeps.
  void connect(Byte from, Byte to, Step step = Step::Copy, Facts made = 0);
  // The code takes this byte for that part of a float, and so it does all that the byte is copied from.
  void read_as(Byte byte, Facts facts) { nodes_[byte].read_as |= facts; }
  size_t size() const { return nodes_.size() + edges_.size(); }

  // After the last connection, and before the two questions.
  void solve();
  Facts facts_of(Byte byte) const { return nodes_[byte].facts; }
  Facts read_as(Byte byte) const { return nodes_[byte].read_as; }

 private:
  struct Node {
    Facts facts = 0;
    Facts read_as = 0;
    uint32_t first_out = 0;  // an edge's number, from 1
    uint32_t first_in = 0;
  };
  struct Edge {
    Byte from;
    Byte to;
    uint32_t next_out;
    uint32_t next_in;
    Facts made;
    Step step;
  };

  std::vector<Node> nodes_;
  std::vector<Edge> edges_;
  std::unordered_map<Facts, Byte> shared_;
};

}  // namespace wg::spirv
