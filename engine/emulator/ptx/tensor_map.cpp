#include "engine/emulator/ptx/tensor_map.h"

#include <cstring>

#include "engine/emulator/numbers.h"

namespace wg::emulator::ptx {
namespace {

struct Position {
  int first_bit;
  int bit_count;  // For each axis.
  int bias;       // What is held is so much less.
};

// By TensorMap::Field.
constexpr Position kPositions[] = {{0, 64, 0},  {68, 3, 0}, {440, 8, 1}, {256, 32, 1}, {96, 32, 0},
                                   {416, 3, 1}, {71, 4, 0}, {75, 2, 0},  {77, 2, 0},   {79, 1, 0}};
// A stride counts 16 bytes, and its top four bits lie apart.
constexpr int kStrideTopBits = 224;
constexpr int kStrideUnit = 16;

}  // namespace

uint64_t TensorMap::bits(int first, int count) const {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[first / 8], sizeof word);
  return word >> first % 8 & low_bits(count);
}

void TensorMap::set_bits(int first, int count, uint64_t value) {
  const uint64_t mask = low_bits(count) << first % 8;
  const uint64_t word = (bits(first / 8 * 8, 64) & ~mask) | (value << first % 8 & mask);
  std::memcpy(&bytes[first / 8], &word, sizeof word);
}

uint64_t TensorMap::get(Field field, int axis) const {
  const Position& position = kPositions[static_cast<int>(field)];
  const uint64_t held = bits(position.first_bit + axis * position.bit_count, position.bit_count) + position.bias;
  return field == Field::Stride ? (bits(kStrideTopBits + 4 * axis, 4) << 32 | held) * kStrideUnit : held;
}

void TensorMap::set(Field field, int axis, uint64_t value) {
  const Position& position = kPositions[static_cast<int>(field)];
  if (field == Field::Stride) {
    value /= kStrideUnit;
    set_bits(kStrideTopBits + 4 * axis, 4, value >> 32);
  }
  set_bits(position.first_bit + axis * position.bit_count, position.bit_count, value - position.bias);
}

uint32_t TensorMap::element_bytes() const {
  // u8, u16, u32, s32, u64, s64, f16, f32, f32.ftz, f64, bf16, tf32, tf32.ftz, and Blackwell's packed types.
  constexpr uint32_t kSizes[16] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4, 1, 1, 1};
  return kSizes[get(Field::ElementType)];
}

}  // namespace wg::emulator::ptx
