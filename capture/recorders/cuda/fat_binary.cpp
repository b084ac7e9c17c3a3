#include "capture/recorders/cuda/fat_binary.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstring>

namespace wg::cuda_recorder {
namespace {

using Text = std::string_view;

template <typename Plain>
Plain read_at(Text bytes, uint64_t offset) {
  Plain plain{};
  if (offset <= bytes.size() && sizeof plain <= bytes.size() - offset)
    std::memcpy(&plain, &bytes[offset], sizeof plain);
  return plain;
}

Text part_of(Text bytes, uint64_t offset, uint64_t size = UINT64_MAX) {
  return offset > bytes.size() ? Text() : bytes.substr(offset, size);
}

// The layout is not documented; these are the fields as nvcc 11 to 13 write them.
struct FatHeader {
  static constexpr uint32_t kMagic = 0xba55ed50;
  static constexpr uint32_t kWrapperMagic = 0x466243b1;
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;
};

struct FatEntry {
  static constexpr uint16_t kPtx = 1;
  static constexpr uint64_t kLz4 = 0x2000;
  static constexpr uint64_t kZstd = 0x8000;
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t size;
  uint32_t packed_size;
  uint32_t other[5];
  uint64_t flags;
  uint64_t unused;
  uint64_t plain_size;
};

template <typename Function>
Function* library_function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  return handle == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle, name));
}

// Empty where the system lacks the library that unpacks it.
std::string unpack(const FatEntry& entry, Text payload) {
  constexpr uint64_t kLargest = uint64_t{1} << 28;
  if ((entry.flags & (FatEntry::kLz4 | FatEntry::kZstd)) == 0) return std::string(payload);
  payload = payload.substr(0, entry.packed_size);
  std::string text(std::min(entry.plain_size, kLargest), 0);
  if ((entry.flags & FatEntry::kZstd) != 0) {
    static const auto zstd =
        library_function<size_t(void*, size_t, const void*, size_t)>("libzstd.so.1", "ZSTD_decompress");
    return zstd != nullptr && zstd(text.data(), text.size(), payload.data(), payload.size()) <= text.size() ? text : "";
  }
  static const auto lz4 = library_function<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe");
  return lz4 != nullptr &&
                 lz4(payload.data(), text.data(), static_cast<int>(payload.size()), static_cast<int>(text.size())) > 0
             ? text
             : "";
}

}  // namespace

std::vector<std::string> ptx_in_image(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (bytes == nullptr || strnlen(bytes, 4) < 4 || std::memcmp(bytes, ELFMAG, SELFMAG) == 0) return {};
  const auto magic = read_at<uint32_t>({bytes, 4}, 0);
  if (magic == FatHeader::kWrapperMagic) return ptx_in_image(read_at<const void*>({bytes, 16}, 8));
  if (magic != FatHeader::kMagic) return {bytes};

  std::vector<std::string> texts;
  const auto header = read_at<FatHeader>({bytes, sizeof(FatHeader)}, 0);
  for (Text rest(bytes + header.header_size, header.size); rest.size() >= sizeof(FatEntry);) {
    const auto entry = read_at<FatEntry>(rest, 0);
    if (entry.header_size == 0) break;
    if (entry.kind == FatEntry::kPtx) {
      const std::string padded = unpack(entry, part_of(rest, entry.header_size, entry.size));
      texts.push_back(padded.substr(0, padded.find('\0')));
    }
    rest = part_of(part_of(rest, entry.header_size), entry.size);
  }
  return texts;
}

}  // namespace wg::cuda_recorder
