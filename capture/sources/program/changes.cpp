#include "capture/sources/program/changes.h"

#include <cstring>
#include <utility>

namespace wg::capture {
namespace {

constexpr size_t kMostRanges = 1024;
constexpr size_t kMostElements = 64;

// The end of the run of elements from `start` that all differ, or all do not.
template <typename Word>
size_t end_of_run(ByteSpan before, ByteSpan after, size_t start, bool differing) {
  while (start + sizeof(Word) <= after.size() &&
         (std::memcmp(&before[start], &after[start], sizeof(Word)) != 0) == differing)
    start += sizeof(Word);
  return start;
}

}  // namespace

void Changes::compare(int64_t offset, ByteSpan before, ByteSpan after, bool may_be_non_finite) {
  const auto run =
      width_ == 8 ? end_of_run<uint64_t>
                  : (width_ == 4 ? end_of_run<uint32_t> : (width_ == 2 ? end_of_run<uint16_t> : end_of_run<uint8_t>));
  for (int64_t end = 0;;) {
    const auto start = static_cast<int64_t>(run(before, after, end, false));
    const int64_t last_end = std::exchange(end, static_cast<int64_t>(run(before, after, start, true)));
    if (start == end) return;
    if (may_be_non_finite && last_end > 0) note_unchanged(offset + last_end, after.subspan(last_end, start - last_end));
    add({offset + start, end - start});
    for (int64_t i = start / width_; may_be_non_finite && i < end / width_; ++i) {
      const double x = load_real(dtype_, after.data(), i);
      note(x, after.subspan(i * width_, width_));
      if (std::isfinite(x)) continue;
      Written& written = std::isnan(x) ? nans : (x > 0 ? infinities : negative_infinities);
      ++written.count;
      if (written.first_elements.size() < kMostElements) written.first_elements.push_back(offset / width_ + i);
    }
  }
}

void Changes::note_unchanged(int64_t offset, ByteSpan elements) {
  const int64_t count = std::ssize(elements) / width_;
  if (count > static_cast<int64_t>(kMostElements)) return;
  for (int64_t i = 0; i < count; ++i) {
    if (load_real(dtype_, elements.data(), i) < INFINITY) return;
  }
  if (rewritten.count == 0) rewritten.first_elements.push_back(offset / width_);
  rewritten.count += count;
}

void Changes::note(double value, ByteSpan element) {
  const double reach = std::sqrt(largest_of(dtype_));
  ++searched_;
  tiny_ += value != 0 && std::abs(value) < 1 / reach ? 1 : 0;
  huge_ += std::abs(value) > reach && std::abs(value) < largest_of(dtype_) / 2 ? 1 : 0;
  if (!std::isnan(value) || width_ < 2) return;
  const int64_t top = load_integer(DType::U16, element.last(2).data(), 0);
  const int64_t quiet = dtype_ == DType::F16 ? 0x7e00 : (dtype_ == DType::F64 ? 0x7ff8 : 0x7fc0);
  odd_nans_ += top != 0x7fff && (top & 0x7fff) != quiet ? 1 : 0;
}

bool Changes::seem_of_another_type() const {
  return 2 * odd_nans_ > nans.count || std::min(tiny_, huge_) * 20 > searched_;
}

void Changes::add(const ByteRange& range) {
  if (!ranges.empty() && range.offset - ranges.back().offset - ranges.back().size <= merged_gap_) {
    ranges.back().size = range.offset + range.size - ranges.back().offset;
    return;
  }
  ranges.push_back(range);
  while (ranges.size() > kMostRanges) {
    merged_gap_ = 2 * merged_gap_ + width_;
    for (const ByteRange& old : std::exchange(ranges, {})) add(old);
  }
}

}  // namespace wg::capture
