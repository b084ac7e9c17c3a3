#include "engine/cubin/cubin.h"

#include <algorithm>
#include <cstring>

#include "engine/cubin/elf_file.h"

// Debian's static libelf keeps its error code in thread-local storage of a kind that no shared library may use, and the
// CUDA recorder is one. Nothing here asks for that code, and this definition keeps its object file out of the link.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __libelf_seterrno(int /*code*/) {}

namespace wg {
namespace {

// NVIDIA's additions to ELF are not documented; these are the fields as ptxas 11 to 13 write them.
constexpr uint8_t kFirstWideFlagsAbi = 8;
constexpr uint8_t kEntrySymbol = 0x10;

// An entry of a ".nv.info" section.
struct Attribute {
  enum Name : uint8_t {
    ParameterBank = 0x0a,     // a symbol, then the offset and the size in 16 bits each
    Externals = 0x0f,         // symbols
    StackSize = 0x12,         // a symbol and a number
    RegisterCount = 0x2f,     // likewise
    IndirectBranches = 0x34,  // for each: its offset, a reserved word, a count, and as many targets
  };
  uint8_t name = 0;
  std::vector<uint32_t> words;
};

// Only those that carry words.
std::vector<Attribute> read_attributes(std::string_view section) {
  constexpr uint8_t kSizedFormat = 4;
  struct Header {
    uint8_t format;
    uint8_t name;
    uint16_t size;
  };
  std::vector<Attribute> attributes;
  for (Header header{}; section.size() >= sizeof header;) {
    std::memcpy(&header, section.data(), sizeof header);
    section.remove_prefix(sizeof header);
    if (header.format != kSizedFormat) continue;
    const std::string_view payload = section.substr(0, header.size);
    section.remove_prefix(payload.size());
    std::vector<uint32_t> words(payload.size() / sizeof(uint32_t));
    if (words.empty()) continue;
    std::memcpy(words.data(), payload.data(), words.size() * sizeof(uint32_t));
    attributes.push_back({header.name, std::move(words)});
  }
  return attributes;
}

void read_jump_targets(const std::vector<uint32_t>& words, MachineCode& code) {
  constexpr size_t kHeaderWords = 3;
  for (size_t at = 0; at + kHeaderWords <= words.size();) {
    std::vector<uint32_t>& targets = code.jump_targets[words[at]];
    const size_t end = std::min(at + kHeaderWords + words[at + 2], words.size());
    for (at += kHeaderWords; at < end; ++at) targets.push_back(words[at]);
  }
}

}  // namespace

int cubin_architecture(std::string_view cubin) {
  const std::optional<GElf_Ehdr> header = ElfFile(cubin).header();
  if (!header || header->e_machine != EM_CUDA) return 0;
  const int shift = header->e_ident[EI_ABIVERSION] >= kFirstWideFlagsAbi ? 8 : 0;
  return static_cast<int>(header->e_flags >> shift & 0xff);
}

std::vector<CubinKernel> cubin_kernels(std::string_view cubin) {
  const ElfFile file(cubin);
  std::vector<CubinKernel> kernels;
  for (uint32_t index = 0; const ElfFile::Symbol& symbol : file.symbols()) {
    if (GELF_ST_TYPE(symbol.entry.st_info) == STT_FUNC && (symbol.entry.st_other & kEntrySymbol) != 0) {
      kernels.push_back({.symbol = std::string(symbol.name),
                         .symbol_index = index,
                         .code_bytes = static_cast<int64_t>(symbol.entry.st_size)});
    }
    ++index;
  }
  for (const Attribute& attribute : read_attributes(file.section(".nv.info"))) {
    const auto kernel = std::ranges::lower_bound(kernels, attribute.words[0], {}, &CubinKernel::symbol_index);
    if (attribute.words.size() < 2 || kernel == kernels.end() || kernel->symbol_index != attribute.words[0]) continue;
    if (attribute.name == Attribute::RegisterCount) kernel->registers = attribute.words[1];
    if (attribute.name == Attribute::StackSize) kernel->stack_bytes = attribute.words[1];
  }
  return kernels;
}

std::string cubin_ptx(std::string_view cubin) {
  std::string text(
      ElfFile(cubin).find_section([](std::string_view name) { return name.starts_with(".nv_debug_ptx_txt"); }));
  std::ranges::replace(text, '\0', '\n');
  return text;
}

std::optional<MachineCode> cubin_machine_code(std::string_view cubin, std::string_view symbol) {
  const ElfFile file(cubin);
  MachineCode code{cubin_architecture(cubin), file.section(".text." + std::string(symbol))};
  if (code.instructions.empty()) return std::nullopt;
  for (const Attribute& attribute : read_attributes(file.section(".nv.info." + std::string(symbol)))) {
    if (attribute.name == Attribute::ParameterBank) code.parameter_base = attribute.words.back() & 0xffff;
    if (attribute.name == Attribute::IndirectBranches) read_jump_targets(attribute.words, code);
    if (attribute.name != Attribute::Externals) continue;
    const std::vector<ElfFile::Symbol> symbols = file.symbols();
    for (const uint32_t index : attribute.words)
      code.external_functions.emplace_back(index < symbols.size() ? symbols[index].name : "");
  }
  return code;
}

}  // namespace wg
