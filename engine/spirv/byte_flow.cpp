#include "engine/spirv/byte_flow.h"

#include <algorithm>
#include <numeric>

namespace wg::spirv {
namespace {

struct FloatFormat {
  std::string_view dtype;
  int size;
  int fraction_bits;
  Facts top;
};

constexpr FloatFormat kFormats[] = {{"f32", 4, 23, kTopOfF32}, {"bf16", 2, 7, kTopOfF32}, {"f16", 2, 10, kTopOfF16},
                                    {"f64", 8, 52, kTopOfF64}, {"f8e4m3", 1, 3, kF8E4M3}, {"f8e5m2", 1, 2, kF8E5M2}};

const FloatFormat* format_of(std::string_view dtype) {
  for (const FloatFormat& format : kFormats) {
    if (format.dtype == dtype) return &format;
  }
  return nullptr;
}

Facts twinned(Facts not_finite) { return not_finite | not_finite << kAsF16Shift; }
Facts if_any(Facts present, Facts result) { return present != 0 ? result : 0; }

Facts cast_top(Facts in, Facts made) {
  constexpr Facts kTops = kTopOfF16 | kTopOfF32 | kTopOfF64 | kF8E4M3 | kF8E5M2;
  // The bits of a bf16 become an f32 by gaining a lower half.
  const Facts sources = kUntyped | kBits | kScrambled | if_any(made & kLowerHalfOfF32, kTopOfF32);
  Facts out = if_any(in & sources, made);
  if ((made & kTops) == 0) return out;
  out |= if_any(in & (kBits | kScrambled), kComputed);
  if (made == kTopOfF32) out |= in & kBelowF16;
  return out | twinned((made == kTopOfF16 ? in >> kAsF16Shift : in) & kNotFinite);
}

Facts follow(ByteFlow::Step step, Facts in, Facts made) {
  using enum ByteFlow::Step;
  const Facts not_finite = twinned(in & kNotFinite);
  const Facts narrowed = if_any(in & kBelowF16, twinned(kNegativeInf));
  switch (step) {
    case Copy: return in;
    case Cast: return in & (kOfFloat | kInteger | kComputed);
    case CastTop: return cast_top(in, made);
    case Add: {
      constexpr Facts kOfBf16 = kTopOfF32 | kFraction;
      return (in & (kOfBf16 | kInteger | kScrambled | kComputed)) | if_any(in & kOfBf16, not_finite | narrowed) |
             if_any(in & kOfFloat & ~kOfBf16, kScrambled) | if_any(in & (kUntyped | kBits), kBits);
    }
    case Scramble: return if_any(in & (kOfFloat | kScrambled), kScrambled) | kBits;
    case Widen: return not_finite | if_any(in & (kComputed | kBits), kComputed);
    case Narrow: return not_finite | narrowed;
    case Carry: return made == 0 ? not_finite : twinned(in & made & kNotFinite) | (in & made & kBelowF16);
    case Negate: return twinned((in & kNan) | if_any(in & kInf, kNegativeInf) | if_any(in & kNegativeInf, kInf));
    case Subtract: return twinned((in & kNan) | if_any(in & kInf, kNegativeInf));
  }
  return 0;
}

}  // namespace

Facts facts_of_float(std::string_view dtype, int byte) {
  const FloatFormat* format = format_of(dtype);
  if (format == nullptr) return 0;
  if (byte == format->size - 1) return format->top;
  return dtype == "f32" && byte < 2 ? kLowerHalfOfF32 : kFraction;
}

Facts classify(std::string_view dtype, uint64_t bits) {
  const FloatFormat* format = format_of(dtype);
  if (format == nullptr) return 0;
  const uint64_t sign = uint64_t{1} << (8 * format->size - 1);
  const uint64_t magnitude = bits & (sign - 1);
  if (format->top == kF8E4M3) return magnitude == sign - 1 ? kNan : 0;  // It has no infinity.
  const uint64_t infinity = sign - (uint64_t{1} << format->fraction_bits);
  if (magnitude != infinity) return magnitude > infinity ? kNan : 0;
  return (bits & sign) != 0 ? kNegativeInf : kInf;
}

std::vector<FoundFloat> find_floats(std::span<const Facts> bytes) {
  std::vector<FoundFloat> found;
  for (int top = 0; top < std::ssize(bytes); ++top) {
    Facts left = bytes[top];
    for (const FloatFormat& format : kFormats) {
      const int first = top + 1 - format.size;
      if ((left & format.top) == 0 || first < 0 || (bytes[first] & facts_of_float(format.dtype, 0)) == 0) continue;
      found.push_back({format.dtype, first, format.size});
      left &= ~format.top;
    }
  }
  return found;
}

ByteFlow::Byte ByteFlow::add(Facts facts) {
  nodes_.push_back({facts});
  return nodes_.size() - 1;
}

ByteFlow::Byte ByteFlow::shared(Facts facts) {
  Byte& byte = shared_[facts];
  if (byte == 0) byte = add(facts);
  return byte;
}

ByteFlow::Byte ByteFlow::join(Byte first, Byte second) {
  if (first == second || first == 0 || second == 0) return first == 0 ? second : first;
  const Byte both = add();
  connect(first, both);
  connect(second, both);
  return both;
}

void ByteFlow::connect(Byte from, Byte to, Step step, Facts made) {
  if (from == 0 || to == 0) return;
  edges_.push_back({from, to, nodes_[from].first_out, nodes_[to].first_in, made, step});
  nodes_[from].first_out = nodes_[to].first_in = edges_.size();
}

void ByteFlow::solve() {
  // The bytes that copies lead to from one byte, or that they lead from. A few are enough for a loop's variable.
  const auto copies = [&](Byte start, bool is_forward) {
    constexpr size_t kMostCopies = 64;
    std::vector<Byte> found{start};
    for (size_t next = 0; next < found.size() && found.size() < kMostCopies; ++next) {
      const Node& node = nodes_[found[next]];
      for (uint32_t number = is_forward ? node.first_out : node.first_in; number != 0 && found.size() < kMostCopies;) {
        const Edge& edge = edges_[number - 1];
        const Byte other = is_forward ? edge.to : edge.from;
        if (edge.step == Step::Copy && std::ranges::count(found, other) == 0) found.push_back(other);
        number = is_forward ? edge.next_out : edge.next_in;
      }
    }
    return found;
  };
  // A running maximum loses its start, -Inf, in the first turn of its loop. The same goes for a minimum.
  std::vector<Facts> replaced(nodes_.size());
  for (const Edge& edge : edges_) {
    const Facts dropped = edge.step == Step::Carry && edge.made != 0 ? kNotFinite & ~edge.made : 0;
    if (dropped == 0) continue;
    const std::vector<Byte> sources = copies(edge.from, false);
    for (const Byte byte : copies(edge.to, true)) {
      if (std::ranges::count(sources, byte) > 0) replaced[byte] |= twinned(dropped);
    }
  }

  std::vector<Byte> changed(nodes_.size());
  std::iota(changed.rbegin(), changed.rend(), 0);
  const auto learn = [&](Byte byte, Facts& known, Facts facts) {
    if ((facts & ~known) != 0) changed.push_back(byte);
    known |= facts;
  };
  while (!changed.empty()) {
    const Node node = nodes_[changed.back()];
    changed.pop_back();
    for (uint32_t number = node.first_out; number != 0; number = edges_[number - 1].next_out) {
      const Edge& edge = edges_[number - 1];
      learn(edge.to, nodes_[edge.to].facts, follow(edge.step, node.facts, edge.made) & ~replaced[edge.to]);
    }
    for (uint32_t number = node.first_in; number != 0; number = edges_[number - 1].next_in) {
      const Edge& edge = edges_[number - 1];
      if (edge.step == Step::Copy) learn(edge.from, nodes_[edge.from].read_as, node.read_as);
    }
  }
}

}  // namespace wg::spirv
