#include "engine/ptx/module.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "engine/base/text.h"

namespace wg {
namespace {

constexpr std::string_view kLeftOut = "// Left out: ";

struct Entry {
  size_t first = 0;
  size_t end = 0;
  bool is_wanted = false;
};

// Just past the brace that closes the body, or the semicolon that stands for one.
size_t end_of_function(std::string_view module, size_t at) {
  for (int depth = 0; at < module.size(); ++at) {
    if (module.substr(at).starts_with("//")) at = std::min(module.find('\n', at), module.size() - 1);
    if (module[at] == '{') ++depth;
    if (module[at] == '}' ? --depth == 0 : module[at] == ';' && depth == 0) return at + 1;
  }
  return module.size();
}

std::vector<Entry> entries_of(std::string_view module, std::string_view name) {
  constexpr std::string_view kEntry = ".entry ";
  std::vector<Entry> entries;
  for (size_t end = 0, at = 0; (at = module.find(kEntry, end)) != std::string_view::npos;) {
    const std::string_view rest = module.substr(at + kEntry.size());
    // Comments between two kernels go with the second; declarations stay.
    const size_t line = end + module.substr(end, at - end).rfind('\n') + 1;
    const bool only_comments = module.substr(end, line - end).find_first_of(";}") == std::string_view::npos;
    const size_t first = only_comments && !entries.empty() ? end : line;
    end = end_of_function(module, at);
    entries.push_back({first, end, is_named(std::string(rest.substr(0, rest.find_first_of("( \t\n"))), name)});
  }
  return entries;
}

}  // namespace

bool is_named(const std::string& symbol, std::string_view name) {
  if (symbol == name || !symbol.starts_with("_Z")) return symbol == name;
  const std::unique_ptr<char, void (*)(void*)> demangled(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                         std::free);
  const std::string_view full = demangled ? demangled.get() : "";
  // Only a template's symbol holds its return type.
  const std::string_view bare = full.substr(full.starts_with("void ") ? 5 : 0);
  return demangled && (full == name || bare.substr(0, bare.find('(')) == name);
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
