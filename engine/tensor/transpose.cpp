#include "engine/tensor/transpose.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <future>
#include <thread>

#include "engine/base/error.h"

namespace wg {
namespace {

// A tile's side. It is even, so that no two bands of four-bit elements share a byte.
constexpr int64_t kTile = 64;
constexpr int64_t kBytesPerThread = 256 << 10;

// A line is a column of the source, and lies in one piece in the result.
struct Job {
  const std::byte* from;
  std::byte* to;
  int64_t rows;
  int64_t columns;
  int64_t lines;
};

template <typename Word>
struct WholeBytes {
  using Element = Word;

  static void clear(std::byte* /*to*/, int64_t /*first*/, int64_t /*count*/) {}
  static void load(const std::byte* from, int64_t first, int64_t count, Word* elements) {
    std::memcpy(elements, from + first * sizeof(Word), count * sizeof(Word));
  }
  static void store(std::byte* to, int64_t first, int64_t count, const Word* elements) {
    std::memcpy(to + first * sizeof(Word), elements, count * sizeof(Word));
  }
};

struct HalfBytes {
  using Element = std::byte;

  static void clear(std::byte* to, int64_t first, int64_t count) { std::memset(to + first / 2, 0, (count + 1) / 2); }
  static void load(const std::byte* from, int64_t first, int64_t count, std::byte* elements) {
    const std::byte* const end = elements + count;
    from += first / 2;
    if (first % 2 != 0) *elements++ = *from++ >> 4;
    for (; end - elements >= 2; elements += 2, ++from) {
      elements[0] = *from & std::byte{15};
      elements[1] = *from >> 4;
    }
    if (elements != end) *elements = *from & std::byte{15};
  }
  static void store(std::byte* to, int64_t first, int64_t count, const std::byte* elements) {
    const std::byte* const end = elements + count;
    to += first / 2;
    if (first % 2 != 0) *to++ |= *elements++ << 4;
    for (; end - elements >= 2; elements += 2) *to++ = elements[0] | elements[1] << 4;
    if (elements != end) *to |= *elements;
  }
};

// Both sides are touched only in runs, through a tile, since strides of a power of two would thrash the cache.
template <typename Access>
void transpose_band(const Job& job, int64_t first_line) {
  using Run = std::array<typename Access::Element, kTile>;
  const int64_t end_line = std::min(first_line + kTile, job.lines);
  Access::clear(job.to, first_line * job.rows, (end_line - first_line) * job.rows);
  std::array<Run, kTile> tile;
  Run run;
  for (int64_t line = first_line; line < end_line;) {
    const int64_t column = line % job.columns;
    const int64_t width = std::min(end_line - line, job.columns - column);
    for (int64_t row = 0; row < job.rows; row += kTile) {
      const int64_t height = std::min(kTile, job.rows - row);
      const int64_t corner = (line - column) * job.rows + row * job.columns + column;
      for (int64_t y = 0; y < height; ++y) Access::load(job.from, corner + y * job.columns, width, tile[y].data());
      for (int64_t x = 0; x < width; ++x) {
        for (int64_t y = 0; y < height; ++y) run[y] = tile[y][x];
        Access::store(job.to, (line + x) * job.rows + row, height, run.data());
      }
    }
    line += width;
  }
}

auto band_function(DType dtype) {
  switch (bits_of(dtype)) {
    case 4: return transpose_band<HalfBytes>;
    case 8: return transpose_band<WholeBytes<uint8_t>>;
    case 16: return transpose_band<WholeBytes<uint16_t>>;
    case 32: return transpose_band<WholeBytes<uint32_t>>;
    default: return transpose_band<WholeBytes<uint64_t>>;
  }
}

}  // namespace

Tensor transpose_bytes(const Tensor& tensor, int64_t rows, int64_t columns) {
  const int64_t count = tensor.count();
  if (count == 0) return tensor;
  if (rows < 1 || columns < 1 || count % rows != 0 || count / rows % columns != 0)
    throw bad_input("a tensor of {} is not made of {}x{} matrices", format_shape(tensor.shape), rows, columns);
  if (rows == 1 || columns == 1) return tensor;

  // Left unfilled, so that each thread takes the faults of its own pages.
  const int64_t size = size_in_bytes(tensor.dtype, count);
  const std::shared_ptr<std::byte> owner(new std::byte[size], [](const std::byte* bytes) { delete[] bytes; });
  const Job job{tensor.bytes.span.data(), owner.get(), rows, columns, count / rows};
  std::atomic<int64_t> next = 0;
  const auto work = [&, band = band_function(tensor.dtype)] {
    for (int64_t line = next.fetch_add(kTile); line < job.lines; line = next.fetch_add(kTile)) band(job, line);
  };
  const auto threads =
      std::min<int64_t>({std::thread::hardware_concurrency(), size / kBytesPerThread, divide_up(job.lines, kTile)});
  std::vector<std::future<void>> others;
  while (std::ssize(others) + 1 < threads) others.push_back(std::async(std::launch::async, work));
  work();
  for (auto& other : others) other.get();
  return {tensor.dtype, tensor.shape, {ByteSpan(owner.get(), size), owner}};
}

}  // namespace wg
