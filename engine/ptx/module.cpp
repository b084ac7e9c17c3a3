#include "engine/ptx/module.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "engine/base/text.h"
#include "engine/ptx/syntax.h"

namespace wg {
namespace {

constexpr std::string_view kLeftOut = "// Left out: ";

struct Entry {
  size_t first = 0;
  size_t end = 0;
  bool is_wanted = false;
};

std::vector<Entry> entries_of(std::string_view module, std::string_view name) {
  std::vector<Entry> entries;
  size_t end = 0;
  for (const PtxFunction& kernel : read_ptx_entries(module)) {
    const size_t at = kernel.text.data() - module.data();
    // Comments between two kernels go with the second; declarations stay.
    const size_t line = end + module.substr(end, at - end).rfind('\n') + 1;
    const bool only_comments = module.substr(end, line - end).find_first_of(";}") == std::string_view::npos;
    const size_t first = only_comments && !entries.empty() ? end : line;
    end = at + kernel.text.size();
    entries.push_back({first, end, is_named(kernel.name, name)});
  }
  return entries;
}

}  // namespace

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return name ? name.get() : symbol;
}

std::string plain_name(const std::string& symbol) {
  const std::string full = demangled(symbol);
  // Only a template's symbol holds its return type.
  const size_t first = full.starts_with("void ") ? 5 : 0;
  return full.substr(first, full.find('(') - first);
}

bool is_named(const std::string& symbol, std::string_view name) {
  return symbol == name || demangled(symbol) == name || plain_name(symbol) == name;
}

std::string ptx_of_kernel(std::string_view module, std::string_view name) {
  const std::vector<Entry> entries = entries_of(module, name);
  const int64_t others = std::ranges::count(entries, false, &Entry::is_wanted);
  if (others == 0 || others == std::ssize(entries)) return std::string(module);
  std::string text = fmt::format("{}{} of this module.\n", kLeftOut, counted(others, "other kernel", "other kernels"));
  size_t done = 0;
  for (const Entry& entry : entries) {
    if (entry.is_wanted) continue;
    text += module.substr(done, entry.first - done);
    done = entry.end;
  }
  return text.append(module.substr(done));
}

bool has_kernel(std::string_view module, std::string_view name) {
  return std::ranges::any_of(entries_of(module, name), &Entry::is_wanted);
}

bool is_cut_down(std::string_view ptx) { return ptx.starts_with(kLeftOut); }

}  // namespace wg
