#include "capture/sources/program/debug_info.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <filesystem>
#include <span>

namespace wg::capture {
namespace {

template <typename Element>
using Allocated = std::unique_ptr<Element, decltype(&std::free)>;

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool is_below_program(const spool::CallSite& site) {
  return site.address != 0 &&
         starts_with_any(std::filesystem::path(site.file).filename().native(),
                         {"libwarpglass_", "libcupti.", "libcuda.", "libcudart.", "libvulkan.", "libVkLayer_"});
}

// nvcc turns <<<...>>> into a call of a function with the kernel's name, which calls the stub, which calls the runtime.
void drop_launch_stubs(Stack& stack) {
  const auto is_stub = [](const Frame& frame) { return frame.function.find("__device_stub_") != std::string::npos; };
  const auto is_runtime = [](const Frame& frame) {
    return starts_with_any(frame.function, {"cudaLaunch", "cudaGraphLaunch", "__cudaLaunch"});
  };
  const auto last_stub = std::find_if(stack.rbegin(), stack.rend(), is_stub);
  if (last_stub != stack.rend() && last_stub != stack.rbegin()) {
    stack.erase(stack.begin(), last_stub.base() + 1);
  } else {
    stack.erase(stack.begin(), std::find_if(stack.rbegin(), stack.rend(), is_runtime).base());
  }
}

std::string demangled(const char* symbol) {
  if (symbol == nullptr) return {};
  const bool is_mangled = std::string_view(symbol).starts_with("_Z");
  const Allocated<char> name(is_mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr, std::free);
  return name ? name.get() : symbol;
}

// Separate debug files are looked for on this machine alone, never through debuginfod.
Dwfl* open_session(const std::string& path) {
  static const Dwfl_Callbacks callbacks{.find_elf = dwfl_build_id_find_elf,
                                        .find_debuginfo = dwfl_build_id_find_debuginfo,
                                        .section_address = dwfl_offline_section_address};
  Dwfl* session = std::filesystem::is_regular_file(path) ? dwfl_begin(&callbacks) : nullptr;
  if (session == nullptr) return nullptr;
  dwfl_report_elf(session, path.c_str(), path.c_str(), -1, 0, true);
  dwfl_report_end(session, nullptr, nullptr);
  return session;
}

// Clang writes no table of the units' addresses, so each is asked.
Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = nullptr;
  while ((unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr && dwarf_haspc(unit, address - bias) != 1) {
  }
  return unit;
}

Dwarf_Word number_of(Dwarf_Die& entry, unsigned attribute_name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, attribute_name, &attribute), &number);
  return number;
}

std::string path_in(Dwarf_Die* unit, const char* file) {
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
  return (std::filesystem::path(folder != nullptr ? folder : "") / (file != nullptr ? file : "")).lexically_normal();
}

// The functions at the address: those that were inlined, the innermost first, and then the one that holds them.
std::vector<Dwarf_Die> functions_at(Dwarf_Die* unit, Dwarf_Addr address) {
  Dwarf_Die* found = nullptr;
  if (dwarf_getscopes(unit, address, &found) <= 0) return {};
  const Allocated<Dwarf_Die> lexical(found, std::free);
  // Those lead from an inlined function to its definition, and these to its callers.
  const int count = dwarf_getscopes_die(lexical.get(), &found);
  if (count <= 0) return {};
  const Allocated<Dwarf_Die> nesting(found, std::free);
  std::vector<Dwarf_Die> functions;
  for (Dwarf_Die& scope : std::span(found, count)) {
    const int tag = dwarf_tag(&scope);
    if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_subprogram) functions.push_back(scope);
    if (tag == DW_TAG_subprogram) break;
  }
  return functions;
}

// Without DWARF, a frame has the ELF file in the place of its source, and no line.
Stack look_up(Dwfl* session, const spool::CallSite& site) {
  const Dwarf_Addr address = site.address - 1;  // A return address may lie in the next line.
  Dwfl_Module* module = session != nullptr ? dwfl_addrmodule(session, address) : nullptr;
  if (module == nullptr) return {{.file = site.file}};
  const std::string symbol = demangled(dwfl_module_addrname(module, address));
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = unit_at(module, address, bias);
  Dwarf_Line* line = unit != nullptr ? dwarf_getsrc_die(unit, address - bias) : nullptr;
  int line_number = 0;
  Dwarf_Files* files = nullptr;
  if (line == nullptr || dwarf_lineno(line, &line_number) != 0 || dwarf_getsrcfiles(unit, &files, nullptr) != 0)
    return {{.file = site.file, .function = symbol}};

  Stack frames{{path_in(unit, dwarf_linesrc(line, nullptr, nullptr)), line_number, symbol}};
  for (Dwarf_Die& function : functions_at(unit, address - bias)) {
    if (const char* name = dwarf_diename(&function)) frames.back().function = name;
    if (dwarf_tag(&function) != DW_TAG_inlined_subroutine) break;
    frames.push_back({path_in(unit, dwarf_filesrc(files, number_of(function, DW_AT_call_file), nullptr, nullptr)),
                      static_cast<int64_t>(number_of(function, DW_AT_call_line)), symbol});
  }
  return frames;
}

}  // namespace

const Stack& DebugInfo::frames_at(const spool::CallSite& site) {
  const auto [entry, is_new] = files_.try_emplace(site.file);
  File& file = entry->second;
  if (is_new) file.session = {open_session(site.file), dwfl_end};
  Stack& frames = file.frames[site.address];
  if (frames.empty()) frames = look_up(file.session.get(), site);
  return frames;
}

Stack DebugInfo::resolve(const std::vector<spool::CallSite>& sites) {
  Stack stack;
  bool is_native = false;
  for (auto site = std::find_if(sites.rbegin(), sites.rend(), is_below_program).base(); site != sites.end(); ++site) {
    if (site->address == 0) {
      stack.push_back({site->file, site->line, site->function});
    } else {
      const Stack& frames = frames_at(*site);
      stack.insert(stack.end(), frames.begin(), frames.end());
      is_native = true;
    }
  }
  if (is_native) drop_launch_stubs(stack);
  return stack;
}

}  // namespace wg::capture
