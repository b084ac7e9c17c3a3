// How tensor copies and wgmma scatter rows over the banks of shared memory.
#pragma once

#include <cstdint>

namespace wg::emulator::ptx {

// What is moved as one.
constexpr uint32_t kChunkBytes = 16;

// The chunks of a row of `span` bytes (32, 64 or 128; 16 for none) are permuted by the number of its 128-byte line.
constexpr uint64_t swizzled(uint64_t address, uint32_t span, uint64_t first_line = 0) {
  return address ^ (address / 128 - first_line) % (span / kChunkBytes) * kChunkBytes;
}

}  // namespace wg::emulator::ptx
