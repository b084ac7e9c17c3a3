// The recorder's own kernels. They are built into it as PTX, which the driver compiles for the program's GPU.
// The stand-in driver runs this same file on the host, with one thread to a block.
#include <cuda_fp16.h>

#include <cmath>

#include "capture/recorders/cuda/values/kernels.h"

namespace wg::cuda_recorder {
namespace {

using Word64 = unsigned long long;  // as the atomic functions spell it

#ifdef __CUDA_ARCH__
constexpr uint32_t kThreads = kBlockThreads;
#else
constexpr uint32_t kThreads = 1;
#endif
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

// Takes a vector's elements one at a time, whatever their type, their layout and their values.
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

__device__ void merge(Sums& sums, const Sums& other) {
  sums.min = other.min < sums.min ? other.min : sums.min;
  sums.max = other.max > sums.max ? other.max : sums.max;
  sums.sum += other.sum;
  sums.squares += other.squares;
  sums.zeros += other.zeros;
  sums.hash.low += other.hash.low;
  sums.hash.high += other.hash.high;
}

// Of every kThreads-th vector. It is a function of its own, so that its preparations delay no other tensor.
__device__ __noinline__ Sums slow_sums(const Layout& layout, uint64_t begin, uint64_t end, uint64_t block_start,
                                       Specials& specials) {
  Sums sums;
#pragma unroll 1
  for (uint64_t vector = begin; vector < end; vector += kThreads)
    add_slowly(layout, vector, block_start, sums, specials);
  return sums;
}

// In each round a thread takes this many vectors, and loads those of the next.
constexpr uint32_t kLoads = 4;

// Those from `end` on are zeros.
__device__ __forceinline__ void load_round(const Job& job, uint32_t first, uint32_t end, uint4 (&vectors)[kLoads]) {
  uint64_t addresses[kLoads];
#pragma unroll
  for (uint32_t i = 0; i < kLoads; ++i) addresses[i] = job.layout.address + (first + i * kThreads) * job.vector_step;
#pragma unroll 1
  for (uint32_t axis = 1; axis < job.layout.axis_count; ++axis) {
    const Gap gap = job.gaps[axis - 1];
#pragma unroll
    for (uint32_t i = 0; i < kLoads; ++i)
      addresses[i] += __umul64hi(gap.inverse_period, first + i * kThreads) * gap.bytes;
  }
#pragma unroll
  for (uint32_t i = 0; i < kLoads; ++i) {
    vectors[i] = uint4{};
    if (first + i * kThreads < end) vectors[i] = __ldg(at<const uint4>(addresses[i]));
  }
}

// The bytes that follow it are loaded too, since they lie in the same page. The host has no such leave.
__device__ __forceinline__ uint4 load_last(const Job& job) {
#ifdef __CUDA_ARCH__
  return __ldg(at<const uint4>(job.layout.address) + job.quick_count);
#else
  uint4 loaded{};
  std::memcpy(&loaded, at<const uint4>(job.layout.address) + job.quick_count, job.last_bytes);
  return loaded;
#endif
}

// Of one round, in floats.
struct QuickSums {
  float min = INFINITY;
  float max = -INFINITY;
  float sum = 0;
  float squares = 0;
  float zeros = 0;
  Hash hash;
};

template <Element kElement, uint32_t kWidth>
struct QuickWay {
  static constexpr uint32_t kCount = kVectorBytes / kWidth;

  static __device__ __forceinline__ float value_of(const uint4& loaded, uint32_t i) {
    const uint32_t words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
    return to_float(kElement, words[i * kWidth / 4] >> (i * kWidth % 4 * 8));
  }

  static __device__ __forceinline__ void add_vector(QuickSums& round, const uint4& loaded, uint32_t vector,
                                                    uint32_t bytes) {
#pragma unroll
    for (uint32_t i = 0; i < kCount; ++i) {
      if (i * kWidth >= bytes) break;
      const float value = value_of(loaded, i);
      round.min = fminf(round.min, value);
      round.max = fmaxf(round.max, value);
      round.sum += value;
      round.squares += value * value;
      round.zeros += value == 0 ? 1.F : 0.F;
    }
    const uint32_t words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      if (4 * i >= bytes) break;
      add_word(round.hash, 4 * i + 4 > bytes ? words[i] & ((1U << bytes % 4 * 8) - 1) : words[i], vector * 4 + i);
    }
  }

  static __device__ __forceinline__ float magnitude_of(const QuickSums& round) { return fmaxf(-round.min, round.max); }

  // Whether no element is special, or so large that its square overflows.
  static __device__ __forceinline__ bool is_usual(const QuickSums& round) {
    return round.squares < 1e37F && (kElement != Element::F16 || magnitude_of(round) <= kLargestHalf / 2);
  }

  static __device__ __forceinline__ bool underflows(const QuickSums& round) {
    return (kElement == Element::F32 || kElement == Element::BF16) && round.squares < 1e-30F && magnitude_of(round) > 0;
  }

  static __device__ __forceinline__ void keep(Sums& sums, const QuickSums& round, double squares) {
    merge(sums, {round.min, round.max, round.sum, squares, static_cast<uint32_t>(round.zeros), round.hash});
  }

  // Takes whole rounds from `next` on, and stops at one that is not usual.
  static __device__ __forceinline__ void add_rounds(const Job& job, uint32_t& next, uint32_t end, Sums& sums) {
    uint4 coming[kLoads];
    load_round(job, next, end, coming);
#pragma unroll 1
    for (; next < end; next += kLoads * kThreads) {
      const uint4 loaded[kLoads] = {coming[0], coming[1], coming[2], coming[3]};
      if (next + kLoads * kThreads < end) load_round(job, next + kLoads * kThreads, end, coming);
      QuickSums round;
#pragma unroll
      for (uint32_t i = 0; i < kLoads; ++i) {
        if (next + i * kThreads >= end) break;
        add_vector(round, loaded[i], next + i * kThreads, kVectorBytes);
      }
      if (!is_usual(round)) return;
      double squares = round.squares;
      if (underflows(round)) {
        float scaled = 0;
#pragma unroll
        for (uint32_t i = 0; i < kLoads * kCount; ++i) {
          const float value = value_of(loaded[i / kCount], i % kCount) * 0x1p64F;
          scaled += value * value;
        }
        squares = scaled * 0x1p-128;
      }
      keep(sums, round, squares);
    }
  }

  // Returns whether it has taken the tensor's last vector, which is cut short.
  static __device__ __forceinline__ bool add_last(const Job& job, Sums& sums) {
    QuickSums round;
    add_vector(round, load_last(job), job.quick_count, job.last_bytes);
    if (!is_usual(round) || underflows(round)) return false;
    keep(sums, round, round.squares);
    return true;
  }

  // Moves `next` on past all that it can take.
  static __device__ __forceinline__ void add(const Job& job, uint64_t& next, uint64_t end, Sums& sums) {
    const auto quick_end = static_cast<uint32_t>(end < job.quick_count ? end : job.quick_count);
    auto vector = static_cast<uint32_t>(next);
    if (vector < quick_end) {
      add_rounds(job, vector, quick_end, sums);
      // The last round need not be full.
      if (vector > quick_end) vector -= (vector - quick_end) / kThreads * kThreads;
    }
    if (vector == job.quick_count && vector < end && job.last_bytes > 0 && add_last(job, sums)) vector += kThreads;
    next = vector;
  }
};

// Of the vectors from `begin` to before `end`, this thread's.
__device__ __forceinline__ Sums sums_of_share(const Job& job, uint64_t begin, uint64_t end, Specials& specials) {
  Sums sums;
#pragma unroll 1
  for (uint64_t next = begin + threadIdx.x; next < end; next += kLoads * kThreads) {
    const bool is_quick = next < job.quick_count + (job.last_bytes > 0 ? 1 : 0);
    if (is_quick) {
      switch (job.layout.element) {
        case Element::F32: QuickWay<Element::F32, 4>::add(job, next, end, sums); break;
        case Element::F16: QuickWay<Element::F16, 2>::add(job, next, end, sums); break;
        case Element::BF16: QuickWay<Element::BF16, 2>::add(job, next, end, sums); break;
        case Element::F8E4M3: QuickWay<Element::F8E4M3, 1>::add(job, next, end, sums); break;
        case Element::F8E5M2: QuickWay<Element::F8E5M2, 1>::add(job, next, end, sums); break;
        default: QuickWay<Element::U8, 1>::add(job, next, end, sums);
      }
      if (next >= end) break;
    }
    const uint64_t slow_end = is_quick && next + kLoads * kThreads < end ? next + kLoads * kThreads : end;
    merge(sums, slow_sums(job.layout, next, slow_end, begin * job.vector_elements, specials));
    if (slow_end == end) break;
  }
  return sums;
}

// Leaves the total of the first `lanes` threads of a warp with its first.
__device__ void add_lanes([[maybe_unused]] Sums& sums, [[maybe_unused]] uint32_t lanes) {
#ifdef __CUDA_ARCH__
#pragma unroll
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
  __shared__ uint64_t room[kBlockWarps * sizeof(Sums) / sizeof(uint64_t)];
  Sums* warps = reinterpret_cast<Sums*>(room);
  add_lanes(sums, kWarpThreads);
  if (threadIdx.x % kWarpThreads == 0 && threadIdx.x > 0) warps[threadIdx.x / kWarpThreads] = sums;
  __syncthreads();
  if (threadIdx.x >= kWarpThreads) return;
  if (threadIdx.x > 0) sums = warps[threadIdx.x < kBlockWarps ? threadIdx.x : 1];
  add_lanes(sums, kBlockWarps);
}

__device__ uint64_t bits_of(double value) { return static_cast<uint64_t>(__double_as_longlong(value)); }

__device__ void put_sums(Totals& totals, const Sums& sums) {
  uint64_t* words = totals.words;
  words[Totals::NegatedMin] = ordered_key(bits_of(-sums.min));
  words[Totals::Max] = ordered_key(bits_of(sums.max));
  words[Totals::Sum] = bits_of(sums.sum);
  words[Totals::SumOfSquares] = bits_of(sums.squares);
  words[Totals::Zeros] = sums.zeros;
  words[Totals::HashLow] = sums.hash.low;
  words[Totals::HashHigh] = sums.hash.high;
}

__device__ void put_specials(Totals& totals, const Specials& specials, uint64_t first_element) {
#pragma unroll 1
  for (uint32_t kind = threadIdx.x; kind < Totals::kSpecialKinds; kind += kThreads) {
    const uint32_t count = specials.count[kind];
    totals.words[Totals::SpecialCount + kind] = count;
    totals.words[Totals::InvertedFirst + kind] = count > 0 ? ~(first_element + specials.first[kind]) : 0;
    totals.words[Totals::Last + kind] = count > 0 ? first_element + specials.last[kind] : 0;
  }
}

// This and the next are for a block's first warp.
__device__ void add_block(const Totals& own, Totals& all) {
  auto* words = reinterpret_cast<Word64*>(all.words);
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < Totals::Serial; i += kThreads) {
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
}

// The last block to come gets true and the sum of all, and leaves zeros behind.
__device__ bool take_all_blocks(Totals& own, Totals& all, uint32_t block_count) {
  __shared__ bool is_last;
  auto* words = reinterpret_cast<Word64*>(all.words);
  __threadfence();
  __syncwarp();
  if (threadIdx.x == 0) is_last = atomicAdd(&words[Totals::Serial], Word64{1}) + 1 == block_count;
  __syncwarp();
  if (!is_last) return false;
  __threadfence();
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i <= Totals::Serial; i += kThreads) own.words[i] = atomicExch(&words[i], Word64{0});
  __syncwarp();
  return true;
}

// For any one warp. It leaves zeros behind.
__device__ void publish(Totals& totals, uint64_t serial, const Destination& destination) {
  Totals& result = at<Totals>(destination.results)[serial % Destination::kRingSize];
  uint64_t check = 0;
#pragma unroll 1
  for (uint32_t i = threadIdx.x % kWarpThreads; i < Totals::Check; i += kThreads) {
    const uint64_t word = i == Totals::Serial ? serial : totals.words[i];
    totals.words[i] = 0;
    result.words[i] = word;
    check += check_term(word, i);
  }
#ifdef __CUDA_ARCH__
  for (uint32_t distance = kWarpThreads / 2; distance > 0; distance /= 2)
    check += __shfl_down_sync(~0U, check, distance);
#endif
  if (threadIdx.x % kWarpThreads == 0) result.words[Totals::Check] = check;
}

__device__ void publish_held(const Measurements& given, uint64_t first_serial, uint32_t block) {
  const uint32_t end = (block + 1) * kBlockWarps < given.held.count ? (block + 1) * kBlockWarps : given.held.count;
  constexpr uint32_t kWarps = (kThreads + kWarpThreads - 1) / kWarpThreads;
  for (uint32_t i = block * kBlockWarps + threadIdx.x / kWarpThreads; i < end; i += kWarps) {
    const uint64_t serial = first_serial + given.held.first + i;
    publish(at<Totals>(given.destination.totals)[serial % Destination::kRingSize], serial, given.destination);
  }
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

// Most tensors are small, so its time is that of the chain of instructions from its start to its end.
extern "C" __global__ void __launch_bounds__(kBlockThreads, 2)
    warpglass_measure(const __grid_constant__ Measurements given) {
  __shared__ Specials specials;
  __shared__ Totals totals;
  const uint64_t first_serial = origin_of(given.destination).serial;
  const uint32_t number = given.block_jobs[blockIdx.x % kMostBlocks];
  const Job& job = given.jobs[number];
  const uint64_t begin = (blockIdx.x - job.first_block) * given.block_vectors;
  const uint64_t end = begin + given.block_vectors < job.vector_count ? begin + given.block_vectors : job.vector_count;
#pragma unroll 1
  for (uint32_t kind = threadIdx.x; kind < Totals::kSpecialKinds; kind += kThreads) {
    specials.count[kind] = specials.last[kind] = 0;
    specials.first[kind] = UINT32_MAX;
  }
  __syncthreads();
  if (first_serial == 0) return;
  if (blockIdx.x >= given.block_count) return publish_held(given, first_serial, blockIdx.x - given.block_count);

  Sums sums = sums_of_share(job, begin, end, specials);
  add_threads(sums);
  if (threadIdx.x >= kWarpThreads) return;
  if (threadIdx.x == 0) put_sums(totals, sums);
  put_specials(totals, specials, begin * job.vector_elements);
  __syncwarp();

  const uint64_t serial = first_serial + given.first_place + number;
  const uint64_t place = serial % Destination::kRingSize;
  Totals& all = at<Totals>(given.destination.totals)[place];
  if (job.block_count > 1 || given.holds_back != 0) add_block(totals, all);
  if (given.holds_back != 0 || (job.block_count > 1 && !take_all_blocks(totals, all, job.block_count))) return;
  if (threadIdx.x == 0) at<bool>(given.destination.alarms)[place] = is_alarming(totals);
  __syncwarp();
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
  if (threadIdx.x < kWarpThreads) publish(result, first_serial + given.place, given.destination);
}

extern "C" __global__ void warpglass_set(const Fill given) {
  for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < given.count; i += gridDim.x * blockDim.x)
    at<Origin>(given.address)[i] = given.value;
}

}  // namespace wg::cuda_recorder
