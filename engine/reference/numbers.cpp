#include "engine/reference/numbers.h"

#include <functional>

namespace wg {
namespace {

template <typename Word, typename Decode>
void read_words(const Tensor& tensor, int64_t first, std::span<double> out, const Decode& decode) {
  const std::byte* data = tensor.bytes.span.data() + first * sizeof(Word);
  for (size_t i = 0; i < out.size(); ++i) {
    Word word{};
    std::memcpy(&word, data + i * sizeof(Word), sizeof(Word));
    out[i] = decode(word);
  }
}

// What each pattern of a narrow type's bits stands for.
std::vector<double> meanings_of(DType dtype) {
  std::vector<double> meanings(size_t{1} << bits_of(dtype));
  for (size_t i = 0; i < meanings.size(); ++i) {
    const auto bits = static_cast<uint16_t>(i);
    meanings[i] = load_real(dtype, reinterpret_cast<const std::byte*>(&bits), 0);
  }
  return meanings;
}

}  // namespace

void read_reals(const Tensor& tensor, int64_t first, std::span<double> out) {
  constexpr size_t kLeastForTable = 1024;
  const DType dtype = tensor.dtype;
  if (dtype == DType::F64) return read_words<double>(tensor, first, out, std::identity());
  if (dtype == DType::F32) return read_words<float>(tensor, first, out, std::identity());
  if (out.size() < kLeastForTable || (bits_of(dtype) > 8 && dtype != DType::F16)) {
    for (int64_t i = 0; i < std::ssize(out); ++i) out[i] = tensor.real(first + i);
  } else if (dtype == DType::F16) {
    static const std::vector<double> kHalves = meanings_of(DType::F16);
    read_words<uint16_t>(tensor, first, out, [](uint16_t bits) { return kHalves[bits]; });
  } else if (const std::vector<double> meanings = meanings_of(dtype); bits_of(dtype) == 8) {
    read_words<uint8_t>(tensor, first, out, [&](uint8_t bits) { return meanings[bits]; });
  } else {
    for (size_t i = 0, at = first; i < out.size(); ++i, ++at)
      out[i] = meanings[static_cast<uint8_t>(tensor.bytes.span[at / 2]) >> at % 2 * 4 & 15];
  }
}

}  // namespace wg
