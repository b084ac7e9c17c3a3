#include "capture/recorders/cuda/modules.h"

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

void Modules::add_ptx(std::string text) {
  text.resize(std::strlen(text.c_str()));
  const Shared code = std::make_shared<spool::Code>(spool::Code{0, "ptx", std::move(text)});
  const std::string& ptx = code->content;
  const std::scoped_lock lock(mutex_);
  for (size_t at = ptx.find(".entry"); at != Text::npos; at = ptx.find(".entry", at + 1)) {
    const size_t start = std::min(ptx.find_first_not_of(" \t\n", at + 6), ptx.size());
    ptx_[ptx.substr(start, ptx.find_first_of("( \t\n", start) - start)] = code;
  }
}

void Modules::add_cubin(Text cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](uint64_t index) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + index * header.e_shentsize);
  };
  const Shared code = std::make_shared<spool::Code>(spool::Code{0, "cubin", std::string(cubin), true});
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    Text name = part_of(cubin, section(header.e_shstrndx).sh_offset + section(index).sh_name);
    name = name.substr(0, name.find('\0'));
    if (name.starts_with(".text.")) {
      const std::scoped_lock lock(mutex_);
      cubins_[std::string(name.substr(6))] = code;
    } else if (name.starts_with(".nv_debug_ptx_txt")) {
      // With line information, as Triton compiles, a cubin holds its PTX with a NUL for each line break.
      std::string text(part_of(cubin, section(index).sh_offset, section(index).sh_size));
      std::ranges::replace(text, '\0', '\n');
      add_ptx(std::move(text));
    }
  }
}

void Modules::add_image(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (bytes == nullptr || strnlen(bytes, 4) < 4 || std::memcmp(bytes, ELFMAG, SELFMAG) == 0) return;
  const auto magic = read_at<uint32_t>({bytes, 4}, 0);
  if (magic == FatHeader::kWrapperMagic) return add_image(read_at<const void*>({bytes, 16}, 8));
  if (magic != FatHeader::kMagic) return add_ptx(bytes);
  const auto header = read_at<FatHeader>({bytes, sizeof(FatHeader)}, 0);
  for (Text rest(bytes + header.header_size, header.size); rest.size() >= sizeof(FatEntry);) {
    const auto entry = read_at<FatEntry>(rest, 0);
    if (entry.header_size == 0) break;
    if (entry.kind == FatEntry::kPtx) add_ptx(unpack(entry, part_of(rest, entry.header_size, entry.size)));
    rest = part_of(part_of(rest, entry.header_size), entry.size);
  }
}

std::vector<spool::Id> Modules::code_of(const std::string& symbol) {
  const std::scoped_lock lock(mutex_);
  std::vector<spool::Id> ids;
  for (const auto* stage : {&ptx_, &cubins_}) {
    const auto found = stage->find(symbol);
    if (found == stage->end()) continue;
    spool::Code& code = *found->second;
    if (code.id == 0) {
      code.id = ++count_;
      spool_.add(spool::Code{code.id, code.stage, std::move(code.content), code.binary});
    }
    ids.push_back(code.id);
  }
  return ids;
}

}  // namespace wg::cuda_recorder
