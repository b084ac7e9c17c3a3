#include "engine/spirv/ranges.h"

#include <algorithm>
#include <numeric>

namespace wg::spirv {
namespace {

constexpr int64_t kMostStep = int64_t{1} << 30;

int64_t saturate(int64_t value) { return std::clamp(value, -Range::kEndless, Range::kEndless); }

int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? Range::kEndless : -Range::kEndless;
  return saturate(product);
}

int64_t modulo(int64_t value, int64_t step) { return (value % step + step) % step; }

Range stepped(int64_t low, int64_t high, int64_t step, int64_t phase) {
  if (step == 0) return Range::exactly(phase);
  if (step > kMostStep) return Range::between(low, high);
  return Range{-Range::kEndless, Range::kEndless, step, modulo(phase, step)}.within(low, high);
}

Range add(const Range& a, const Range& b) {
  const int64_t low = a.low == -Range::kEndless || b.low == -Range::kEndless ? -Range::kEndless : a.low + b.low;
  const int64_t high = a.high == Range::kEndless || b.high == Range::kEndless ? Range::kEndless : a.high + b.high;
  return stepped(std::min(low, Range::kEndless - 1), std::max(high, 1 - Range::kEndless), std::gcd(a.step, b.step),
                 a.phase + b.phase);
}

Range multiply(const Range& a, const Range& b) {
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  const int64_t terms[] = {times(a.step, b.step), times(a.step, b.phase), times(a.phase, b.step),
                           times(a.phase, b.phase)};
  if (std::ranges::any_of(terms, [](int64_t term) { return std::abs(term) == Range::kEndless; })) return {};
  return stepped(low, high, std::gcd(terms[0], std::gcd(terms[1], terms[2])), terms[3]);
}

Range divide(const Range& a, const Range& b) {
  if (b.low < 1) return a.low >= 0 && b.low == 0 ? Range::between(0, a.high) : Range();
  const int64_t high = a.high == Range::kEndless ? Range::kEndless : std::max(a.high / b.low, a.high / b.high);
  if (a.low < 0) return a.is_exact() && b.is_exact() ? Range::exactly(high) : Range::between(-Range::kEndless, high);
  if (b.is_exact() && a.step % b.low == 0) return stepped(a.low / b.low, high, a.step / b.low, a.phase / b.low);
  return Range::between(a.low / b.high, high);
}

Range remainder(const Range& a, const Range& b) {
  if (b.low < 0 || b.high < 1) return {};
  if (a.low < 0) return Range::between(-b.high, b.high - 1);
  if (a.high < b.low) return a;
  const int64_t high = std::min(a.high, b.high - 1);
  return b.is_exact() ? stepped(0, high, std::gcd(a.step, b.low), a.phase) : Range::between(0, high);
}

int64_t lowest_bit(int64_t value) { return value & -value; }

Range bit_and(const Range& a, const Range& mask) {
  if (a.is_exact() && mask.is_exact()) return Range::exactly(a.low & mask.low);
  if (a.is_exact()) return bit_and(mask, a);
  const int64_t high = std::min(a.low >= 0 ? a.high : Range::kEndless, mask.low >= 0 ? mask.high : Range::kEndless);
  return stepped(a.low >= 0 || mask.low >= 0 ? 0 : -Range::kEndless, high, mask.is_exact() ? lowest_bit(mask.low) : 1,
                 0);
}

// Optimisers write a sum this way where the bits of its terms do not meet.
Range bit_or(const Range& a, const Range& b) {
  if (a.is_exact() && b.is_exact()) return Range::exactly(a.low | b.low);
  const auto fits_below = [](const Range& small, const Range& large) {
    return small.low >= 0 && small.high < lowest_bit(large.step | large.phase);
  };
  return fits_below(a, b) || fits_below(b, a) ? add(a, b) : Range();
}

Range power_of_two(const Range& exponent) {
  if (exponent.low < 0 || exponent.high > 60) return Range::between(1, Range::kEndless);
  return Range::between(int64_t{1} << exponent.low, int64_t{1} << exponent.high);
}

Range either(const Range& a, const Range& b) {
  return stepped(std::min(a.low, b.low), std::max(a.high, b.high),
                 std::gcd(std::gcd(a.step, b.step), a.phase - b.phase), a.phase);
}

Range condition(bool is_sure, bool is_ruled_out) { return Range::between(is_sure ? 1 : 0, is_ruled_out ? 0 : 1); }

Range index(const Range& a, const Range& length) {
  // A value this large may have wrapped round to any other.
  const Range any = a.high > UINT32_MAX ? stepped(0, Range::kEndless, a.step, a.phase) : a;
  return any.within(0, length.high == Range::kEndless ? Range::kEndless : length.high - 1);
}

}  // namespace

Range Range::exactly(int64_t value) {
  return value > -Range::kEndless && value < Range::kEndless ? Range{value, value, 0, value} : Range();
}

Range Range::within(int64_t least, int64_t most) const {
  Range range{std::max(low, saturate(least)), std::min(high, saturate(most)), step, phase};
  if (step > 0 && range.low > -Range::kEndless) range.low += modulo(phase - range.low, step);
  if (step > 0 && range.high < Range::kEndless) range.high -= modulo(range.high - phase, step);
  return range.is_exact() ? exactly(range.low) : range;
}

Range as_type(const Range& range, IntegerType type) {
  if (range.is_empty()) return range;
  if (type.bits > 32 || type.bits < 2)
    return type.is_signed || range.low >= 0 ? range : Range::between(0, Range::kEndless);
  const int64_t count = int64_t{1} << type.bits;
  const int64_t least = type.is_signed ? -count / 2 : 0;
  if (range.low >= least && range.high < least + count) return range;
  if (range.is_exact()) return Range::exactly(least + modulo(range.low - least, count));
  // Where it wraps round, only the powers of two in its step are sure to stay.
  const bool is_endless = range.low == -Range::kEndless || range.high == Range::kEndless;
  return stepped(least, least + count - 1, is_endless ? range.step : std::gcd(range.step, count), range.phase);
}

Range apply(Operation operation, IntegerType type, const Range& left, const Range& right) {
  using enum Operation;
  if (operation == Either) return left.is_empty() ? right : right.is_empty() ? left : either(left, right);
  if (left.is_empty() || right.is_empty()) return left.is_empty() ? left : right;
  const Range a = as_type(left, type);
  const Range b = as_type(right, type);
  const auto wrapped = [&](const Range& result) {
    return result.is_exact() ? as_type(result, {type.bits, true}) : result;
  };
  switch (operation) {
    case Add: return wrapped(add(left, right));
    case Subtract: return wrapped(add(left, multiply(right, Range::exactly(-1))));
    case Multiply: return wrapped(multiply(left, right));
    case ShiftLeft: return wrapped(multiply(left, power_of_two(right)));
    case Divide: return divide(a, b);
    // A negative value is rounded down, where a division rounds it towards zero.
    case ShiftRight:
      return a.low >= 0 ? divide(a, power_of_two(right)) : Range::between(-Range::kEndless, std::max(a.high, {}));
    case Remainder: return remainder(a, b);
    case BitAnd: return bit_and(a, b);
    case BitOr: return bit_or(a, b);
    case BitXor: return a.is_exact() && b.is_exact() ? Range::exactly(a.low ^ b.low) : Range();
    case Min: return Range::between(std::min(a.low, b.low), std::min(a.high, b.high));
    case Max: return Range::between(std::max(a.low, b.low), std::max(a.high, b.high));
    case Less: return condition(a.high < b.low, a.low >= b.high && b.high < Range::kEndless);
    case Equal: return condition(a.is_exact() && b.is(a.low), a.high < b.low || b.high < a.low);
    case Not: return condition(left.is(0), left.is(1));
    case Convert: return a;
    case Index: return index(left, right);
    case Either: break;
  }
  return {};
}

}  // namespace wg::spirv
