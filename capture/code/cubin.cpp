#include "capture/code/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace wg::capture {
namespace {

// The layout is not documented; these are the fields as ptxas 11 to 13 write them.
constexpr uint8_t kFirstWideFlagsAbi = 8;
constexpr uint8_t kEntrySymbol = 0x10;

struct Attribute {
  static constexpr uint8_t kSized = 4;
  static constexpr uint8_t kStackSize = 0x12;
  static constexpr uint8_t kRegisterCount = 0x2f;
  static constexpr size_t kHeaderBytes = 4;
  uint8_t format;
  uint8_t name;
  uint16_t size;
  uint32_t symbol_index;
  uint32_t value;
};

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size = UINT64_MAX) {
  return offset > bytes.size() ? "" : bytes.substr(offset, size);
}

// What lies past the end reads as zeros.
template <typename Record>
Record read_at(std::string_view bytes, uint64_t offset) {
  Record record{};
  const std::string_view part = part_of(bytes, offset, sizeof record);
  if (!part.empty()) std::memcpy(&record, part.data(), part.size());
  return record;
}

std::string_view name_at(std::string_view table, uint64_t offset) {
  constexpr size_t kLongestName = 16384;
  const std::string_view rest = part_of(table, offset, kLongestName);
  return rest.substr(0, rest.find('\0'));
}

}  // namespace

int cubin_architecture(std::string_view cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  if (!cubin.starts_with(ELFMAG) || header.e_machine != EM_CUDA) return 0;
  return static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= kFirstWideFlagsAbi ? 8 : 0) & 0xff);
}

std::vector<CubinKernel> cubin_kernels(std::string_view cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](uint64_t index) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + index * header.e_shentsize);
  };
  const auto content = [&](uint64_t index) { return part_of(cubin, section(index).sh_offset, section(index).sh_size); };
  std::string_view symbols;
  std::string_view names;
  std::string_view attributes;
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    if (section(index).sh_type == SHT_SYMTAB) {
      symbols = content(index);
      names = content(section(index).sh_link);
    } else if (name_at(content(header.e_shstrndx), section(index).sh_name) == ".nv.info") {
      attributes = content(index);
    }
  }

  std::vector<CubinKernel> kernels;
  for (uint32_t index = 0; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = read_at<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & kEntrySymbol) == 0) continue;
    kernels.push_back({.symbol = std::string(name_at(names, symbol.st_name)),
                       .symbol_index = index,
                       .code_bytes = static_cast<int64_t>(symbol.st_size)});
  }
  for (size_t at = 0; at < attributes.size();) {
    const auto attribute = read_at<Attribute>(attributes, at);
    at += Attribute::kHeaderBytes + (attribute.format == Attribute::kSized ? attribute.size : 0);
    const auto kernel = std::ranges::lower_bound(kernels, attribute.symbol_index, {}, &CubinKernel::symbol_index);
    if (kernel == kernels.end() || kernel->symbol_index != attribute.symbol_index) continue;
    if (attribute.name == Attribute::kRegisterCount) kernel->registers = attribute.value;
    if (attribute.name == Attribute::kStackSize) kernel->stack_bytes = attribute.value;
  }
  return kernels;
}

}  // namespace wg::capture
