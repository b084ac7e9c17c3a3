#include "engine/cubin/variables.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/cubin/elf_file.h"

namespace wg {
namespace {

struct Section {
  std::string_view content;
  std::set<uint64_t> relocated_offsets;
};

Section read_section(const ElfFile& file, const std::string& name) {
  Section section{name != ".nv.global" ? file.section(name) : ""};
  for (const auto& [prefix, size] : {std::pair{".rel", sizeof(Elf64_Rel)}, {".rela", sizeof(Elf64_Rela)}}) {
    for (std::string_view rest = file.section(prefix + name); rest.size() >= size; rest.remove_prefix(size)) {
      Elf64_Rel relocation{};
      std::memcpy(&relocation, rest.data(), sizeof relocation);
      section.relocated_offsets.insert(relocation.r_offset);
    }
  }
  return section;
}

}  // namespace

std::vector<CubinVariable> cubin_variables(std::string_view cubin) {
  const ElfFile file(cubin);
  std::map<std::string_view, Section> sections;
  for (const char* name : {".nv.constant3", ".nv.global", ".nv.global.init"}) sections[name] = read_section(file, name);
  std::vector<CubinVariable> variables;
  for (const auto& [name, entry] : file.symbols()) {
    const auto section = sections.find(file.section_name(entry.st_shndx));
    if (section == sections.end() || entry.st_size == 0 || GELF_ST_TYPE(entry.st_info) == STT_SECTION) continue;
    const auto& [content, relocated] = section->second;
    const auto next = relocated.lower_bound(entry.st_value);
    if (next != relocated.end() && *next - entry.st_value < entry.st_size) continue;
    variables.push_back(
        {std::string(name), entry.st_size, content.substr(std::min(entry.st_value, content.size()), entry.st_size)});
  }
  return variables;
}

}  // namespace wg
