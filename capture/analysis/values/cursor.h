// Reads a stored value's elements by their flat indices, decoding them where the value is of codes.
#pragma once

#include <algorithm>

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct Decoder {
  DType codes_dtype;
  BlockLayout layout;
  Tensor scales;
  Tensor zero_points;

  float element(double code, int64_t index) const {
    const int64_t block = layout.scale_index(index);
    const auto at = [block](const Tensor& tensor) { return tensor.real(tensor.shape.empty() ? 0 : block); };
    return static_cast<float>((code - at(zero_points)) * at(scales));
  }
};

inline constexpr std::string_view kReadingStage = "Reading values";

inline Value as_stored(Value value) {
  if (value.decoder) value.dtype = value.decoder->codes_dtype;
  return value;
}

// The elements of a value, with the one chunk in memory that was last asked for.
class Cursor {
 public:
  Cursor(const Reader& reader, const Value& value, const Progress& progress)
      : reader_(reader),
        value_(as_stored(value)),
        progress_(progress),
        per_chunk_(Reader::kChunkSize * 8 / bits_of(value_.dtype)) {}

  double real(int64_t index) {
    seek(index);
    const double stored = load_real(value_.dtype, chunk_.data(), index - first_);
    return value_.decoder ? value_.decoder->element(stored, index) : stored;
  }

  // Bit for bit, which keeps a NaN's payload and all of a 64-bit integer.
  void copy(int64_t index, std::byte* out, int64_t out_index) {
    if (value_.decoder) return store_real(DType::F32, out, out_index, real(index));
    seek(index);
    const int64_t width = bits_of(value_.dtype) / 8;
    if (width == 0) {
      store_integer(DType::U4, out, out_index, load_integer(DType::U4, chunk_.data(), index - first_));
    } else {
      std::copy_n(chunk_.data() + (index - first_) * width, width, out + out_index * width);
    }
  }

 private:
  void seek(int64_t index) {
    if (index >= first_ && index < end_) return;
    const int64_t position = index / per_chunk_;
    const int64_t offset = position * Reader::kChunkSize;
    progress_(kReadingStage, offset, value_.size());
    chunk_.resize(static_cast<size_t>(std::min(Reader::kChunkSize, value_.size() - offset)));
    reader_.read_bytes(value_, offset, chunk_);
    first_ = position * per_chunk_;
    end_ = first_ + per_chunk_;
  }

  const Reader& reader_;
  Value value_;
  const Progress& progress_;
  int64_t per_chunk_;
  int64_t first_ = 0;
  int64_t end_ = 0;
  std::vector<std::byte> chunk_;
};

}  // namespace wg::capture
