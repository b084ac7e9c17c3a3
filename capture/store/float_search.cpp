#include "capture/store/float_search.h"

#include <cstring>
#include <utility>

namespace wg::capture {
namespace {

constexpr size_t kExactRuns = 32;
constexpr size_t kMostRuns = 64;

template <typename Word>
Word load(const std::byte* data) {
  Word word;
  std::memcpy(&word, data, sizeof word);
  return word;
}

// `top` is the NaN's upper 16 bits. GPUs and CPUs make the quiet NaN with either sign, and NVIDIA's make all ones.
Special kind_of_nan(uint32_t top, uint32_t quiet) {
  return top == 0x7fff || (top & 0x7fff) == quiet ? Special::Nan : Special::OddNan;
}

Special kind_of_infinity(bool is_negative) { return is_negative ? Special::NegativeInf : Special::Inf; }

std::optional<Special> classify_32_bits(uint32_t word) {
  constexpr uint32_t kInfinity = 0x7f800000;
  const uint32_t magnitude = word & 0x7fffffff;
  if (magnitude < kInfinity) return std::nullopt;
  return magnitude == kInfinity ? kind_of_infinity(word != magnitude) : kind_of_nan(word >> 16, 0x7fc0);
}

std::optional<Special> classify_fp16(uint32_t word) {
  constexpr uint32_t kHalfOfLargest = 0x77ff;
  constexpr uint32_t kLargest = 0x7bff;
  constexpr uint32_t kInfinity = 0x7c00;
  const uint32_t magnitude = word & 0x7fff;
  if (magnitude <= kHalfOfLargest || magnitude == kLargest) return std::nullopt;
  if (magnitude < kLargest) return Special::NearLimit;
  return magnitude == kInfinity ? kind_of_infinity(word != magnitude) : kind_of_nan(word, 0x7e00);
}

std::optional<Special> classify(DType dtype, const std::byte* element) {
  if (dtype == DType::F32) return classify_32_bits(load<uint32_t>(element));
  if (dtype == DType::BF16) return classify_32_bits(uint32_t{load<uint16_t>(element)} << 16);
  if (dtype == DType::F16) return classify_fp16(load<uint16_t>(element));
  const double value = load_real(dtype, element, 0);
  if (std::isfinite(value)) return std::nullopt;
  if (std::isinf(value)) return kind_of_infinity(value < 0);
  return dtype == DType::F64 ? kind_of_nan(load<uint16_t>(element + 6), 0x7ff8) : Special::Nan;
}

// Calls found(run) for each solid run among `count` floats.
template <typename Found>
void find_solid_runs(DType dtype, int64_t offset, const std::byte* data, int64_t count, const Found& found) {
  const int64_t width = size_in_bytes(dtype, 1);
  for (int64_t i = 0; i < count;) {
    const int64_t first = i++;
    const std::optional<Special> kind = classify(dtype, data + first * width);
    if (!kind) continue;
    while (i < count && classify(dtype, data + i * width) == kind) ++i;
    found(SpecialRun{*kind, dtype, offset + first * width, (i - first) * width, i - first});
  }
}

bool is_searchable(DType dtype) { return is_float(dtype) && bits_of(dtype) >= 8; }

}  // namespace

void RunCollector::add(const SpecialRun& run) {
  Kind& kind = kinds_[static_cast<size_t>(run.kind)];
  const auto append = [&](const SpecialRun& next) {
    const int64_t merged_gap = kind.runs.size() > kExactRuns ? kind.merged_gap : 0;
    if (kind.runs.empty() || next.offset - kind.runs.back().end() > merged_gap) return kind.runs.push_back(next);
    SpecialRun& last = kind.runs.back();
    last.size = std::max(last.end(), next.end()) - last.offset;
    last.count += next.count;
  };
  append(run);
  while (kind.runs.size() > kMostRuns) {
    kind.merged_gap = 2 * kind.merged_gap + run.width();
    for (const SpecialRun& old : std::exchange(kind.runs, {})) append(old);
  }
}

std::vector<SpecialRun> RunCollector::runs() const {
  std::vector<SpecialRun> all;
  for (const Kind& kind : kinds_) all.insert(all.end(), kind.runs.begin(), kind.runs.end());
  return all;
}

FloatLayout::FloatLayout(DType dtype) {
  if (is_searchable(dtype)) plain_ = dtype;
}

FloatLayout::FloatLayout(const std::vector<FloatMember>& members) {
  constexpr int64_t kFar = int64_t{1} << 40;
  for (const FloatMember& member : members) {
    const std::optional<DType> dtype = parse_dtype(member.dtype);
    if (!dtype || !is_searchable(*dtype) || member.offset < 0 || member.width < 1 || member.width > kFar) continue;
    const int64_t size = size_in_bytes(*dtype, member.width);
    if (member.stride == 0) {
      members_.push_back({*dtype, member.offset, member.width, size, 1});
    } else if (member.stride >= size) {
      members_.push_back({*dtype, member.offset, member.width, member.stride, member.count > 0 ? member.count : kFar});
    }
  }
}

int64_t FloatLayout::widest() const {
  int64_t widest = plain_ ? size_in_bytes(*plain_, 1) : 0;
  for (const Member& member : members_) widest = std::max(widest, size_in_bytes(member.dtype, 1));
  return widest;
}

bool FloatLayout::may_hold_specials(const PartialStats& stats) const {
  if (!plain_) return !members_.empty();
  return stats.nan_count + stats.inf_count > 0 ||
         (plain_ == DType::F16 && std::max(-stats.min, stats.max) > largest_of(DType::F16) / 2);
}

template <typename Visit>
void FloatLayout::for_each_stretch(int64_t offset, ByteSpan bytes, const Visit& visit) const {
  const int64_t end = offset + std::ssize(bytes);
  // Those of `count` floats from `start` that lie in the bytes.
  const auto visit_inside = [&](DType dtype, int64_t start, int64_t count) {
    const int64_t width = size_in_bytes(dtype, 1);
    const int64_t first = start < offset ? divide_up(offset - start, width) : 0;
    const int64_t stop = std::min(count, (end - start) / width);
    const int64_t at = start + first * width;
    if (first < stop) visit(dtype, at, bytes.data() + (at - offset), stop - first);
  };
  if (plain_) visit_inside(*plain_, 0, INT64_MAX);
  for (const Member& member : members_) {
    const int64_t first = std::max<int64_t>(offset - member.offset, 0) / member.stride;
    for (int64_t i = first; i < member.count && member.offset + i * member.stride < end; ++i)
      visit_inside(member.dtype, member.offset + i * member.stride, member.width);
  }
}

void FloatLayout::find_specials(int64_t offset, ByteSpan bytes, RunCollector& found) const {
  std::vector<SpecialRun> interleaved;
  for_each_stretch(offset, bytes, [&](DType dtype, int64_t at, const std::byte* data, int64_t count) {
    find_solid_runs(dtype, at, data, count,
                    [&](const SpecialRun& run) { members_.size() > 1 ? interleaved.push_back(run) : found.add(run); });
  });
  std::ranges::sort(interleaved, {}, &SpecialRun::offset);
  for (const SpecialRun& run : interleaved) found.add(run);
}

void FloatLayout::count_magnitudes(int64_t offset, ByteSpan bytes, Magnitudes& magnitudes) const {
  for_each_stretch(offset, bytes, [&](DType dtype, int64_t /*at*/, const std::byte* data, int64_t count) {
    const double largest = largest_of(dtype);
    const double root = std::sqrt(largest);
    magnitudes.sampled += count;
    for (int64_t i = 0; i < count; ++i) {
      const double magnitude = std::abs(load_real(dtype, data, i));
      magnitudes.tiny += magnitude != 0 && magnitude < 1 / root ? 1 : 0;
      magnitudes.huge += magnitude > root && magnitude < largest / 2 ? 1 : 0;
    }
  });
}

}  // namespace wg::capture
