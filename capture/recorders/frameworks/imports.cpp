#include "capture/recorders/frameworks/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

namespace wg::frameworks {
namespace {

uintptr_t dynamic_value(const link_map& library, int64_t tag) {
  for (const Elf64_Dyn* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader has made these addresses absolute, unless the section that holds them is read-only.
template <typename Entry>
const Entry* dynamic_table(const link_map& library, int64_t tag) {
  const uintptr_t address = dynamic_value(library, tag);
  return reinterpret_cast<const Entry*>(address < library.l_addr ? address + library.l_addr : address);
}

// The page may have been made read-only after loading.
void overwrite(uintptr_t slot, void* function) {
  const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  if (mprotect(reinterpret_cast<void*>(slot - slot % page_bytes), page_bytes, PROT_READ | PROT_WRITE) == 0)
    *reinterpret_cast<void**>(slot) = function;
}

}  // namespace

// Each import has a relocation, which names the slot that holds the function's address.
void redirect_imports(void* library, const std::map<std::string_view, void*>& replacements) {
  const link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, &loaded) != 0) return;
  const auto* symbols = dynamic_table<Elf64_Sym>(*loaded, DT_SYMTAB);
  const auto* names = dynamic_table<char>(*loaded, DT_STRTAB);
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    const size_t count = dynamic_value(*loaded, size) / sizeof(Elf64_Rela);
    for (const Elf64_Rela& relocation : std::span(dynamic_table<Elf64_Rela>(*loaded, table), count)) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_name == 0 || symbol.st_shndx != SHN_UNDEF) continue;
      if (const auto found = replacements.find(names + symbol.st_name); found != replacements.end())
        overwrite(loaded->l_addr + relocation.r_offset, found->second);
    }
  }
}

}  // namespace wg::frameworks
