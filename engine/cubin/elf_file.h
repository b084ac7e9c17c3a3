// The sections and symbols of an ELF file in memory, which may be damaged.
#pragma once

#include <gelf.h>

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace wg {

class ElfFile {
 public:
  struct Symbol {
    std::string_view name;
    GElf_Sym entry{};
  };

  explicit ElfFile(std::string_view bytes) : bytes_(bytes) {
    [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
    // Its parameter is not const, but it only reads. It would take an archive too.
    if (bytes.starts_with(ELFMAG)) elf_.reset(elf_memory(const_cast<char*>(bytes.data()), bytes.size()));
  }

  std::optional<GElf_Ehdr> header() const {
    GElf_Ehdr header{};
    return gelf_getehdr(elf_.get(), &header) != nullptr ? std::optional(header) : std::nullopt;
  }

  // The content of the first section whose name `matches` accepts.
  template <typename Predicate>
  std::string_view find_section(Predicate matches) const {
    size_t names = 0;
    if (elf_getshdrstrndx(elf_.get(), &names) != 0) return {};
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
      GElf_Shdr header{};
      if (gelf_getshdr(section, &header) == nullptr || header.sh_offset > bytes_.size()) continue;
      if (matches(text_at(names, header.sh_name))) return bytes_.substr(header.sh_offset, header.sh_size);
    }
    return {};
  }

  std::string_view section(const std::string& name) const {
    return find_section([&](std::string_view found) { return found == name; });
  }

  std::string_view section_name(size_t index) const {
    size_t names = 0;
    GElf_Shdr header{};
    const bool is_known =
        elf_getshdrstrndx(elf_.get(), &names) == 0 && gelf_getshdr(elf_getscn(elf_.get(), index), &header) != nullptr;
    return is_known ? text_at(names, header.sh_name) : "";
  }

  std::vector<Symbol> symbols() const {
    std::vector<Symbol> symbols;
    for (Elf_Scn* section = nullptr; symbols.empty() && (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
      GElf_Shdr header{};
      if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_SYMTAB) continue;
      Elf_Data* table = elf_getdata(section, nullptr);
      for (GElf_Sym entry{}; gelf_getsym(table, static_cast<int>(symbols.size()), &entry) != nullptr;)
        symbols.push_back({text_at(header.sh_link, entry.st_name), entry});
    }
    return symbols;
  }

 private:
  std::string_view text_at(size_t table, size_t offset) const {
    // Many names may share one long run of letters.
    constexpr size_t kLongestName = 16384;
    const char* text = elf_strptr(elf_.get(), table, offset);
    return text != nullptr ? std::string_view(text, strnlen(text, kLongestName)) : "";
  }

  std::string_view bytes_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
};

}  // namespace wg
