// The recorder's own kernels. They are built into it as PTX, which the driver compiles for the program's GPU.
// The stand-in driver runs this same file on the host, with one thread to a block.
#include <cuda_fp16.h>

#include <cmath>

#include "capture/recorders/cuda/values/kernels.h"

namespace wg::cuda_recorder {
namespace {

using Word64 = unsigned long long;  // as the atomic functions spell it

constexpr uint32_t kVectorBytes = 16;
constexpr float kLargestHalf = 65504;
enum Kind { Nan, OddNan, Inf, NegativeInf, NearLimit, Ordinary };

// Of the finite elements that one thread has seen, and the hash of them all.
struct Sums {
  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
  double squares = 0;
  uint32_t zeros = 0;
  Hash hash;
};

// Of one block's share of a tensor. Elements are numbered from the start of that.
struct Specials {
  uint32_t count[Totals::kSpecialKinds];
  uint32_t first[Totals::kSpecialKinds];
  uint32_t last[Totals::kSpecialKinds];
};

template <typename Type>
__device__ Type* at(uint64_t address) {
  return reinterpret_cast<Type*>(address);
}

__device__ Origin origin_of(const Destination& destination) {
  return destination.graph_origin != 0 ? *at<Origin>(destination.graph_origin) : destination.origin;
}

__device__ float from_half(uint32_t bits) { return __half2float(__ushort_as_half(static_cast<uint16_t>(bits))); }

// For the types that a float holds exactly. The element lies in the lowest bits.
__device__ __forceinline__ float to_float(Element element, uint32_t bits) {
  switch (element) {
    case Element::F32: return __uint_as_float(bits);
    case Element::F16: return from_half(bits);
    case Element::BF16: return __uint_as_float(bits << 16);
    case Element::F8E5M2: return from_half(bits << 8);
    case Element::F8E4M3: return (bits & 0x7f) == 0x7f ? NAN : 256 * from_half((bits & 0x80) << 8 | (bits & 0x7f) << 7);
    default: return static_cast<float>(bits & 0xff);
  }
}

__device__ double to_double(Element element, uint64_t bits) {
  switch (element) {
    case Element::F64: return __longlong_as_double(static_cast<long long>(bits));
    case Element::I64: return static_cast<double>(static_cast<int64_t>(bits));
    case Element::I32: return static_cast<int32_t>(bits);
    case Element::I16: return static_cast<int16_t>(bits);
    case Element::I8: return static_cast<int8_t>(bits);
    case Element::U64:
    case Element::U32:
    case Element::U16: return static_cast<double>(bits);
    default: return to_float(element, static_cast<uint32_t>(bits));
  }
}

// Arithmetic makes the quiet NaN with either sign, or on NVIDIA's GPUs the one with all bits set but the sign.
__device__ Kind kind_of_nan(Element element, uint64_t bits) {
  const uint32_t width = width_of(element);
  if (width == 1) return Nan;
  const auto top = static_cast<uint32_t>(bits >> (8 * width - 16));
  const uint32_t quiet = element == Element::F64 ? 0x7ff8 : (element == Element::F16 ? 0x7e00 : 0x7fc0);
  return top == 0x7fff || (top & 0x7fff) == quiet ? Nan : OddNan;
}

__device__ Kind kind_of(Element element, uint64_t bits, double value) {
  if (value != value) return kind_of_nan(element, bits);
  const double magnitude = fabs(value);
  if (magnitude == INFINITY) return value > 0 ? Inf : NegativeInf;
  return element == Element::F16 && magnitude > kLargestHalf / 2 && magnitude < kLargestHalf ? NearLimit : Ordinary;
}

__device__ uint64_t load_element(uint64_t address, uint32_t width) {
  if (width == 1) return *at<uint8_t>(address);
  if (width == 2) return *at<uint16_t>(address);
  return width == 4 ? *at<uint32_t>(address) : *at<uint64_t>(address);
}

__device__ void add_run(Specials& specials, Kind kind, uint32_t first, uint32_t end) {
  if (kind == Ordinary) return;
  atomicAdd(&specials.count[kind], end - first);
  if (first < specials.first[kind]) atomicMin(&specials.first[kind], first);
  atomicMax(&specials.last[kind], end - 1);
}

// Takes 16 bytes' worth of elements one at a time, whatever their type, their layout and their values.
__device__ void add_slowly(const Layout& layout, uint64_t vector, uint64_t block_start, Sums& sums,
                           Specials& specials) {
  const uint32_t width = width_of(layout.element);
  const uint64_t first = vector * (kVectorBytes / width);
  const uint64_t left = layout.count - first;
  const auto count = static_cast<uint32_t>(left < kVectorBytes / width ? left : kVectorBytes / width);
  const auto number = static_cast<uint32_t>(first - block_start);
  auto position = static_cast<uint32_t>(vector * (kVectorBytes / 4));
  uint64_t packed = 0;
  Kind run_kind = Ordinary;
  uint32_t run_start = 0;
#pragma unroll 1
  for (uint32_t i = 0; i < count; ++i) {
    const uint64_t bits = load_element(layout.address + offset_of(layout, first + i) * width, width);
    packed |= bits << (i * width % 4 * 8);
    if ((i + 1) * width % 4 == 0 || i + 1 == count) {
      add_word(sums.hash, static_cast<uint32_t>(packed), position++);
      if (width == 8) add_word(sums.hash, static_cast<uint32_t>(packed >> 32), position++);
      packed = 0;
    }
    const double value = to_double(layout.element, bits);
    const Kind kind = kind_of(layout.element, bits, value);
    if (kind != run_kind) {
      add_run(specials, run_kind, number + run_start, number + i);
      run_kind = kind;
      run_start = i;
    }
    if (kind < NearLimit) continue;
    sums.min = fmin(sums.min, value);
    sums.max = fmax(sums.max, value);
    sums.sum += value;
    sums.squares += value * value;
    sums.zeros += value == 0 ? 1 : 0;
  }
  add_run(specials, run_kind, number + run_start, number + count);
}

// Sums a vector in floats. Returns false, having added nothing, if an element is special or very large.
template <Element kElement, uint32_t kWidth>
__device__ __forceinline__ bool add_quickly(const uint4& loaded, uint64_t vector, Sums& sums, float& min, float& max) {
  constexpr uint32_t kCount = kVectorBytes / kWidth;
  constexpr float kMostSquares = kElement == Element::F16 ? kLargestHalf * kLargestHalf / 4 : 1e37F;
  const uint32_t words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
  float values[kCount];
  float sum = 0;
  float squares = 0;
  for (uint32_t i = 0; i < kCount; ++i) {
    values[i] = to_float(kElement, words[i * kWidth / 4] >> (i * kWidth % 4 * 8));
    sum += values[i];
    squares += values[i] * values[i];
  }
  if (!(squares < kMostSquares)) return false;
  double scale = 1;
  if ((kElement == Element::F32 || kElement == Element::BF16) && squares < 1e-30F) {
    // The squares of such small values underflow.
    scale = 0x1p-128;
    squares = 0;
    for (const float value : values) squares += (value * 0x1p64F) * (value * 0x1p64F);
  }
  for (const float value : values) {
    min = fminf(min, value);
    max = fmaxf(max, value);
    sums.zeros += value == 0 ? 1 : 0;
  }
  sums.sum += sum;
  sums.squares += squares * scale;
  for (uint32_t i = 0; i < 4; ++i) add_word(sums.hash, words[i], static_cast<uint32_t>(vector) * 4 + i);
  return true;
}

// Of a layout whose rows hold whole vectors, fewer than 2^32 in all. Dividing in 32 bits takes far less time.
__device__ const uint4* vector_at(const Layout& layout, uint64_t vector, uint32_t width) {
  const auto row_vectors = static_cast<uint32_t>(layout.sizes[0] * width / kVectorBytes);
  uint32_t index = static_cast<uint32_t>(vector) / row_vectors;
  uint64_t offset = 0;
  const uint32_t column = static_cast<uint32_t>(vector) - index * row_vectors;
  uint32_t axis = 1;
#pragma unroll 1
  for (; axis + 1 < layout.axis_count; ++axis) {
    const auto size = static_cast<uint32_t>(layout.sizes[axis]);
    offset += index % size * layout.strides[axis];
    index /= size;
  }
  return at<const uint4>(layout.address + (offset + index * layout.strides[axis]) * width) + column;
}

// The vectors that one block takes.
struct Share {
  uint64_t begin;
  uint64_t end;
  uint64_t first_element;
};

constexpr uint32_t kLoads = 4;

// For whole vectors that one load fetches. Each round has several loads under way, to cover the memory's latency.
// It stops after a round in which add_quickly refused some, with `next` at that round, and returns a bit for each.
template <Element kElement, uint32_t kWidth>
__device__ __forceinline__ uint32_t add_rounds(const Layout& layout, uint64_t& next, uint64_t end, Sums& sums) {
  float min = INFINITY;
  float max = -INFINITY;
  uint32_t refused = 0;
  for (; next < end; next += kLoads * blockDim.x) {
    const uint64_t left = end - next;
    uint4 loaded[kLoads] = {};
    if (layout.axis_count == 1) {
      for (uint32_t i = 0; i < kLoads; ++i) {
        if (i * blockDim.x < left) loaded[i] = __ldg(at<const uint4>(layout.address) + next + i * blockDim.x);
      }
    } else {
      for (uint32_t i = 0; i < kLoads; ++i) {
        if (i * blockDim.x < left) loaded[i] = __ldg(vector_at(layout, next + i * blockDim.x, kWidth));
      }
    }
#pragma unroll
    for (uint32_t i = 0; i < kLoads; ++i) {
      if (i * blockDim.x < left && !add_quickly<kElement, kWidth>(loaded[i], next + i * blockDim.x, sums, min, max))
        refused |= 1U << i;
    }
    if (refused != 0) break;
  }
  sums.min = fmin(sums.min, double{min});
  sums.max = fmax(sums.max, double{max});
  return refused;
}

__device__ __forceinline__ uint32_t add_aligned(const Layout& layout, uint64_t& next, uint64_t end, Sums& sums) {
  switch (layout.element) {
    case Element::F32: return add_rounds<Element::F32, 4>(layout, next, end, sums);
    case Element::F16: return add_rounds<Element::F16, 2>(layout, next, end, sums);
    case Element::BF16: return add_rounds<Element::BF16, 2>(layout, next, end, sums);
    case Element::F8E4M3: return add_rounds<Element::F8E4M3, 1>(layout, next, end, sums);
    case Element::F8E5M2: return add_rounds<Element::F8E5M2, 1>(layout, next, end, sums);
    default: return add_rounds<Element::U8, 1>(layout, next, end, sums);
  }
}

__device__ bool suits_add_aligned(const Layout& layout) {
  const Element element = layout.element;
  if (element == Element::F64 || (element >= Element::I64 && element < Element::U8)) return false;
  const uint32_t width = width_of(element);
  if (layout.axis_count > 1 && layout.count * width / kVectorBytes > UINT32_MAX) return false;
  uint64_t bits = layout.address | (layout.axis_count > 1 ? layout.sizes[0] * width : 0);
  for (uint32_t axis = 1; axis < layout.axis_count; ++axis) bits |= layout.strides[axis] * width;
  return layout.strides[0] == 1 && bits % kVectorBytes == 0;
}

[[maybe_unused]] __device__ void merge(Sums& sums, const Sums& other) {
  sums.min = fmin(sums.min, other.min);
  sums.max = fmax(sums.max, other.max);
  sums.sum += other.sum;
  sums.squares += other.squares;
  sums.zeros += other.zeros;
  sums.hash.low += other.hash.low;
  sums.hash.high += other.hash.high;
}

__device__ Sums add_share(const Layout& layout, const Share& share, Specials& specials) {
  const uint64_t whole_vectors = layout.count * width_of(layout.element) / kVectorBytes;
  const uint64_t aligned_end = suits_add_aligned(layout) ? (share.end < whole_vectors ? share.end : whole_vectors) : 0;
  Sums sums;
  for (uint64_t next = share.begin + threadIdx.x; next < share.end; next += kLoads * blockDim.x) {
    // What is left after the aligned vectors is taken slowly too.
    uint32_t refused = (1U << kLoads) - 1;
    if (next < aligned_end) {
      refused = add_aligned(layout, next, aligned_end, sums);
      if (refused == 0) next -= kLoads * blockDim.x;
      for (uint32_t i = 0; i < kLoads; ++i) refused |= next + i * blockDim.x >= aligned_end ? 1U << i : 0;
    }
    for (uint64_t vector = next; refused != 0 && vector < share.end; refused >>= 1, vector += blockDim.x) {
      if ((refused & 1) != 0) add_slowly(layout, vector, share.first_element, sums, specials);
    }
  }
  return sums;
}

// Leaves the total of the first `lanes` threads of a warp with its first.
__device__ void add_lanes([[maybe_unused]] Sums& sums, [[maybe_unused]] uint32_t lanes) {
#ifdef __CUDA_ARCH__
  for (uint32_t distance = lanes / 2; distance > 0; distance /= 2) {
    const auto down = [distance](auto value) { return __shfl_down_sync(~0U, value, distance); };
    merge(sums, {down(sums.min),
                 down(sums.max),
                 down(sums.sum),
                 down(sums.squares),
                 down(sums.zeros),
                 {down(sums.hash.low), down(sums.hash.high)}});
  }
#endif
}

// Leaves the block's total with its first thread.
__device__ void add_threads(Sums& sums) {
  constexpr uint32_t kWarp = 32;
  __shared__ uint64_t room[kBlockThreads / kWarp * sizeof(Sums) / sizeof(uint64_t)];
  Sums* warps = reinterpret_cast<Sums*>(room);
  add_lanes(sums, kWarp);
  if (threadIdx.x % kWarp == 0 && threadIdx.x > 0) warps[threadIdx.x / kWarp] = sums;
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  if (threadIdx.x > 0) sums = warps[threadIdx.x < kBlockThreads / kWarp ? threadIdx.x : 1];
  add_lanes(sums, kBlockThreads / kWarp);
}

__device__ uint64_t bits_of(double value) { return static_cast<uint64_t>(__double_as_longlong(value)); }

__device__ void fill_totals(Totals& totals, const Sums& sums, const Specials& specials, uint64_t first_element) {
  uint64_t* words = totals.words;
  words[Totals::NegatedMin] = ordered_key(bits_of(-sums.min));
  words[Totals::Max] = ordered_key(bits_of(sums.max));
  words[Totals::Sum] = bits_of(sums.sum);
  words[Totals::SumOfSquares] = bits_of(sums.squares);
  words[Totals::Zeros] = sums.zeros;
  words[Totals::HashLow] = sums.hash.low;
  words[Totals::HashHigh] = sums.hash.high;
  for (int kind = 0; kind < Totals::kSpecialKinds; ++kind) {
    const uint32_t count = specials.count[kind];
    words[Totals::SpecialCount + kind] = count;
    words[Totals::InvertedFirst + kind] = count > 0 ? ~(first_element + specials.first[kind]) : 0;
    words[Totals::Last + kind] = count > 0 ? first_element + specials.last[kind] : 0;
  }
}

// Adds the block's totals to those of the others. The last block gets true and the sum of all, and leaves zeros behind.
__device__ bool add_blocks(Totals& own, Totals& all, uint32_t block_count) {
  __shared__ bool is_last;
  auto* words = reinterpret_cast<Word64*>(all.words);
  for (uint32_t i = threadIdx.x; i < Totals::Serial; i += blockDim.x) {
    const Word64 word = own.words[i];
    if (word == 0) continue;
    if (i == Totals::Sum || i == Totals::SumOfSquares) {
      atomicAdd(reinterpret_cast<double*>(&words[i]), __longlong_as_double(static_cast<long long>(word)));
    } else if (i <= Totals::Max || i >= Totals::InvertedFirst) {
      atomicMax(&words[i], word);
    } else {
      atomicAdd(&words[i], word);
    }
  }
  if (threadIdx.x < Totals::Serial) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(&words[Totals::Serial], Word64{1}) + 1 == block_count;
  __syncthreads();
  if (!is_last) return false;
  __threadfence();
  for (uint32_t i = threadIdx.x; i <= Totals::Serial; i += blockDim.x) own.words[i] = atomicExch(&words[i], Word64{0});
  __syncthreads();
  return true;
}

__device__ void publish(Totals& totals, uint64_t serial, const Destination& destination) {
  if (threadIdx.x == 0) {
    totals.words[Totals::Serial] = serial;
    uint64_t check = 0;
    for (uint32_t i = 0; i < Totals::Check; ++i) check += check_term(totals.words[i], i);
    totals.words[Totals::Check] = check;
  }
  __syncthreads();
  Totals& result = at<Totals>(destination.results)[serial % Destination::kRingSize];
  for (uint32_t i = threadIdx.x; i < Totals::WordCount; i += blockDim.x) result.words[i] = totals.words[i];
}

// -Inf alone is nearly always a mask, unless values near the limit lie beside it.
__device__ bool is_alarming(const Totals& totals) {
  const uint64_t* counts = &totals.words[Totals::SpecialCount];
  return counts[Nan] + counts[OddNan] + counts[Inf] > 0 || (counts[NegativeInf] > 0 && counts[NearLimit] > 0);
}

__device__ void copy_bytes(const Copy& copy, uint64_t base, uint64_t thread, uint64_t thread_count) {
  const uint64_t misfit = (kVectorBytes - copy.from % kVectorBytes) % kVectorBytes;
  const uint64_t head = misfit < copy.size ? misfit : copy.size;
  const uint64_t vectors = (copy.size - head) / kVectorBytes;
  const uint64_t to = base + copy.to;
  for (uint64_t i = thread; i < vectors; i += thread_count)
    at<uint4>(to + head)[i] = __ldg(at<const uint4>(copy.from + head) + i);
  for (uint64_t i = thread; i < copy.size - vectors * kVectorBytes; i += thread_count) {
    const uint64_t offset = i < head ? i : i + vectors * kVectorBytes;
    at<uint8_t>(to)[offset] = at<uint8_t>(copy.from)[offset];
  }
}

// Fills in the first two words of a Rescue's result. Room never wraps around the end of the ring.
__device__ void take_room(const Rescue& rescue, Totals& result) {
  const uint64_t released = *at<volatile uint64_t>(rescue.released);
  for (Word64 taken = *at<volatile Word64>(rescue.taken);;) {
    const uint64_t start = taken % rescue.ring_size;
    const uint64_t skipped = start + rescue.size > rescue.ring_size ? rescue.ring_size - start : 0;
    if (taken + skipped + rescue.size - released > rescue.ring_size) return;
    const Word64 found = atomicCAS(at<Word64>(rescue.taken), taken, taken + skipped + rescue.size);
    if (found == taken) {
      result.words[0] = (start + skipped) % rescue.ring_size + 1;
      result.words[1] = skipped + rescue.size;
      return;
    }
    taken = found;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kBlockThreads, 4)
    warpglass_measure(const __grid_constant__ Measurements given) {
  __shared__ Specials specials;
  __shared__ Totals totals;
  const uint64_t first_serial = origin_of(given.destination).serial;
  if (first_serial == 0) return;
  uint32_t job = 0;
  while (blockIdx.x >= given.block_ends[job]) ++job;
  const uint32_t first_block = job == 0 ? 0 : given.block_ends[job - 1];
  const uint32_t block_count = given.block_ends[job] - first_block;
  const Layout& layout = given.jobs[job];

  const uint32_t width = width_of(layout.element);
  const uint64_t vectors = (layout.count * width + kVectorBytes - 1) / kVectorBytes;
  // Shares start on whole lines of the cache.
  const uint64_t per_block = ((vectors + block_count - 1) / block_count + 7) / 8 * 8;
  Share share{(blockIdx.x - first_block) * per_block};
  share.end = share.begin + per_block < vectors ? share.begin + per_block : vectors;
  share.first_element = share.begin * (kVectorBytes / width);
  for (uint32_t kind = threadIdx.x; kind < Totals::kSpecialKinds; kind += blockDim.x) {
    specials.count[kind] = specials.last[kind] = 0;
    specials.first[kind] = UINT32_MAX;
  }
  __syncthreads();

  Sums sums = add_share(layout, share, specials);
  add_threads(sums);
  if (threadIdx.x == 0) fill_totals(totals, sums, specials, share.first_element);
  __syncthreads();
  const uint64_t serial = first_serial + given.first_place + job;
  const uint64_t place = serial % Destination::kRingSize;
  if (block_count > 1 && !add_blocks(totals, at<Totals>(given.destination.totals)[place], block_count)) return;
  if (threadIdx.x == 0) at<bool>(given.destination.alarms)[place] = is_alarming(totals);
  publish(totals, serial, given.destination);
}

extern "C" __global__ void warpglass_copy(const __grid_constant__ Copies given) {
  const Origin origin = origin_of(given.destination);
  if (origin.serial == 0 || (given.base == 0 && origin.bytes == 0)) return;
  copy_bytes(given.jobs[blockIdx.y], given.base != 0 ? given.base : origin.bytes, blockIdx.x * blockDim.x + threadIdx.x,
             gridDim.x * blockDim.x);
}

// One block, so that all of it comes to one decision.
extern "C" __global__ void warpglass_rescue(const __grid_constant__ Rescue given) {
  __shared__ Totals result;
  const uint64_t first_serial = origin_of(given.destination).serial;
  if (first_serial == 0) return;
  if (threadIdx.x == 0) {
    for (uint64_t& word : result.words) word = 0;
    bool is_alarmed = false;
    for (uint32_t i = 0; i < given.watched_count; ++i)
      is_alarmed |=
          at<bool>(given.destination.alarms)[(first_serial + given.first_watched + i) % Destination::kRingSize];
    if (is_alarmed) take_room(given, result);
  }
  __syncthreads();
  if (result.words[0] != 0) {
    for (uint32_t i = 0; i < given.job_count; ++i)
      copy_bytes(given.jobs[i], given.ring + result.words[0] - 1, threadIdx.x, blockDim.x);
    __threadfence_system();
  }
  __syncthreads();
  publish(result, first_serial + given.place, given.destination);
}

extern "C" __global__ void warpglass_set(const Fill given) {
  for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < given.count; i += gridDim.x * blockDim.x)
    at<Origin>(given.address)[i] = given.value;
}

}  // namespace wg::cuda_recorder
