// What the recorder and its own kernels (kernels.cu) agree on. Both the host's compiler and nvcc read this file.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define WG_SHARED_CODE __host__ __device__ inline
#else
#define WG_SHARED_CODE inline
#endif

namespace wg::cuda_recorder {

inline bool is_own_kernel(const char* symbol) {
  return symbol != nullptr && std::strncmp(symbol, "warpglass_", 10) == 0;
}

enum class Element : uint8_t { F64, F32, F16, BF16, F8E4M3, F8E5M2, I64, I32, I16, I8, U64, U32, U16, U8, Bool };

WG_SHARED_CODE uint32_t width_of(Element element) {
  switch (element) {
    case Element::F64:
    case Element::I64:
    case Element::U64: return 8;
    case Element::F32:
    case Element::I32:
    case Element::U32: return 4;
    case Element::F16:
    case Element::BF16:
    case Element::I16:
    case Element::U16: return 2;
    default: return 1;
  }
}

// Where a tensor's elements lie, with the innermost axis first. Strides count elements.
struct Layout {
  static constexpr int kMostAxes = 4;
  uint64_t address = 0;
  uint64_t count = 0;
  uint64_t sizes[kMostAxes - 1] = {};  // the outermost follows from the count
  uint64_t strides[kMostAxes] = {};
  uint32_t axis_count = 1;
  Element element = Element::U8;
};

// How many elements lie between the first in memory and the one of this number.
WG_SHARED_CODE uint64_t offset_of(const Layout& layout, uint64_t index) {
  uint64_t offset = 0;
  uint32_t axis = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (; axis + 1 < layout.axis_count; ++axis) {
    const uint64_t outer = index / layout.sizes[axis];
    offset += (index - outer * layout.sizes[axis]) * layout.strides[axis];
    index = outer;
  }
  return offset + index * layout.strides[axis];
}

// The hash of engine/tensor/stats.h: two sums over 32-bit words, each mixed with its position.
struct Hash {
  uint32_t low = 0;
  uint32_t high = 0;
};
WG_SHARED_CODE void add_word(Hash& hash, uint32_t word, uint32_t position) {
  uint32_t mixed = (word ^ ((position + 1) * 0x9e3779b1U)) * 0x85ebca6bU;
  mixed ^= mixed >> 15;
  hash.low += mixed;
  hash.high += mixed * (mixed | 1U);
}

// One measurement. Blocks add theirs up in one of these on the device, so 0 has to mean "nothing" in every word. The
// last block writes the total into the host's ring.
struct Totals {
  static constexpr int kSpecialKinds = 5;  // as capture::Special numbers them
  enum Word {
    NegatedMin,  // as an ordered_key, as is the next
    Max,
    Sum,  // the bits of a double, as is the next
    SumOfSquares,
    Zeros,
    HashLow,
    HashHigh,
    SpecialCount,                                  // of each kind
    InvertedFirst = SpecialCount + kSpecialKinds,  // the number of each kind's first element, with all bits flipped
    Last = InvertedFirst + kSpecialKinds,
    Serial = Last + kSpecialKinds,  // on the device, the count of finished blocks
    Check,
    WordCount
  };
  uint64_t words[WordCount];
};

// The words reach the host in any order and with no fence, so it takes them only once they add up to this.
WG_SHARED_CODE uint64_t check_term(uint64_t word, uint32_t place) {
  const uint64_t mixed = (word + place + 1) * 0x9e3779b97f4a7c15ULL;
  return (mixed ^ (mixed >> 29)) * 0xbf58476d1ce4e5b9ULL;
}

// Keys compare as the doubles of these bits do, and none is 0.
WG_SHARED_CODE uint64_t ordered_key(uint64_t bits) { return (bits >> 63) != 0 ? ~bits : bits | 1ULL << 63; }
WG_SHARED_CODE uint64_t bits_of_key(uint64_t key) { return (key >> 63) != 0 ? key & ~(1ULL << 63) : ~key; }

// Where the results of one launch, or of one replay of a graph, go. A serial of 0 switches the kernels off.
struct Origin {
  uint64_t serial = 0;
  uint64_t bytes = 0;  // an address in the host's ring of bytes
};

// What every kernel is told. Addresses are the device's.
struct Destination {
  static constexpr uint64_t kRingSize = 1 << 16;  // measurement `serial` has the place `serial % kRingSize`
  Origin origin;
  uint64_t graph_origin = 0;  // In a graph, the Origin lies here and is set before each replay.
  uint64_t results = 0;       // the host's ring of Totals
  uint64_t totals = 0;        // the device's
  uint64_t alarms = 0;        // a byte for each place: whether that measurement may show a fault
};

inline constexpr uint32_t kBlockThreads = 256;
inline constexpr uint32_t kJobsPerLaunch = 16;

inline constexpr uint32_t kWarpThreads = 32;
inline constexpr uint32_t kBlockWarps = kBlockThreads / kWarpThreads;

// Measurements in a row, counted from `origin.serial`.
struct Places {
  uint32_t first = 0;
  uint32_t count = 0;
};

inline constexpr uint32_t kVectorBytes = 16;
inline constexpr uint32_t kMostBlocks = 512;  // of one launch's jobs

// After each `period` vectors of a tensor, its address moves on by so many more bytes.
struct Gap {
  uint64_t inverse_period = 0;  // 2^64 / period, rounded up; 0 for no gap
  uint64_t bytes = 0;
};

// A tensor to measure, with all that the host can work out for the kernel. A vector is 16 bytes' worth of elements.
struct Job {
  uint64_t vector_count = 0;
  uint32_t quick_count = 0;  // of the first vectors, each of which one load fetches and floats can sum up
  uint32_t last_bytes = 0;   // of one more that is cut short, if that is quick too
  uint16_t first_block = 0;
  uint16_t block_count = 0;
  uint32_t vector_elements = 0;
  uint64_t vector_step = kVectorBytes;  // from one to the next, without the gaps
  Gap gaps[Layout::kMostAxes - 1];
  Layout layout;
};

// warpglass_measure. Job `i` has the serial `origin.serial + first_place + i`. After the jobs' blocks come those that
// send what earlier launches have held back, with a warp for each measurement.
struct Measurements {
  Destination destination;
  uint64_t block_vectors = 0;
  uint32_t first_place = 0;
  uint32_t holds_back = 0;  // Its results stay on the device, so that its blocks need not wait for each other.
  Places held;
  uint32_t block_count = 0;  // of the jobs
  uint8_t block_jobs[kMostBlocks] = {};
  Job jobs[kJobsPerLaunch];
};

// `from` and `to` are equally far from a multiple of 16.
struct Copy {
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t size = 0;
};

// warpglass_copy, with a row of the grid for each job. `to` counts from `base`, or without that from `origin.bytes`.
struct Copies {
  Destination destination;
  uint64_t base = 0;
  Copy jobs[kJobsPerLaunch];
};

// warpglass_rescue: if one of some measurements has raised its alarm, it takes room in the host's ring of bytes and
// makes the copies there. Its own result has the room's start plus 1 as word 0, or else 0, and what it took as word 1.
struct Rescue {
  Destination destination;
  uint32_t place = 0;
  uint32_t first_watched = 0;
  uint32_t watched_count = 0;
  uint32_t job_count = 0;
  uint64_t size = 0;
  uint64_t ring = 0;
  uint64_t ring_size = 0;
  uint64_t taken = 0;     // the address of a count of the bytes that were ever taken
  uint64_t released = 0;  // and of those that the host has given back
  Copy jobs[kJobsPerLaunch];
};

// warpglass_set fills `count` Origins with one value.
struct Fill {
  uint64_t address = 0;
  uint64_t count = 0;
  Origin value;
};

}  // namespace wg::cuda_recorder
