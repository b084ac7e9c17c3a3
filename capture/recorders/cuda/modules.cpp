#include "capture/recorders/cuda/modules.h"

#include <algorithm>
#include <optional>

#include "engine/cubin/cubin.h"

namespace wg::cuda_recorder {
namespace {

thread_local std::optional<uint32_t> last_added_id;

std::vector<std::string> entries_of(const std::string& ptx) {
  constexpr std::string_view kEntry = ".entry";
  std::vector<std::string> symbols;
  for (size_t at = ptx.find(kEntry); at != std::string::npos; at = ptx.find(kEntry, at + 1)) {
    const size_t start = std::min(ptx.find_first_not_of(" \t\n", at + kEntry.size()), ptx.size());
    symbols.push_back(ptx.substr(start, ptx.find_first_of("( \t\n", start) - start));
  }
  return symbols;
}

std::string_view instructions_of(const KernelCode& code, const std::string& symbol) {
  const std::optional<MachineCode> found = cubin_machine_code(code.cubin->content, symbol);
  return found ? found->instructions : "";
}

}  // namespace

std::shared_ptr<Code> Modules::add_cubin(uint32_t id, std::string_view cubin) {
  Module module;
  module.code.cubin = std::make_shared<Code>(Code{std::string(cubin), true});
  if (std::string ptx = cubin_ptx(cubin); !ptx.empty()) module.code.ptx = std::make_shared<Code>(Code{std::move(ptx)});
  for (CubinKernel& kernel : cubin_kernels(cubin)) module.symbols.push_back(std::move(kernel.symbol));
  remove(id);
  const std::scoped_lock lock(mutex_);
  for (const std::string& symbol : module.symbols) modules_by_symbol_[symbol].push_back(id);
  last_added_id = id;
  return (modules_[id] = std::move(module)).code.cubin;
}

void Modules::remove(uint32_t id) {
  const std::scoped_lock lock(mutex_);
  agreed_.clear();
  const auto module = modules_.extract(id);
  if (module.empty()) return;
  libraries_.erase(module.mapped().handle);
  ptx_by_owner_.erase(module.mapped().handle);
  for (const std::string& symbol : module.mapped().symbols) {
    std::erase(modules_by_symbol_[symbol], id);
    if (modules_by_symbol_[symbol].empty()) modules_by_symbol_.erase(symbol);
  }
}

void Modules::begin_load() { last_added_id.reset(); }

Modules::Module* Modules::last_added() {
  const auto found = last_added_id ? modules_.find(*last_added_id) : modules_.end();
  return found != modules_.end() ? &found->second : nullptr;
}

// A fat binary may hold PTX for several architectures, the newest last.
void Modules::add_ptx(const void* owner, const std::vector<std::string>& ptx) {
  ptx_by_owner_.erase(owner);
  if (ptx.empty()) return;
  ptx_by_owner_[owner] = std::make_shared<Code>(Code{ptx.back()});
  for (const std::string& symbol : entries_of(ptx.back())) ptx_owners_by_symbol_[symbol].insert(owner);
}

void Modules::end_load(const void* handle, const std::vector<std::string>& ptx) {
  const std::scoped_lock lock(mutex_);
  if (Module* module = last_added()) module->handle = handle;
  libraries_[handle] = nullptr;
  add_ptx(handle, ptx);
}

void Modules::end_library_load(const void* library, const std::vector<std::string>& ptx) {
  const std::scoped_lock lock(mutex_);
  if (Module* module = last_added()) module->library = library;
  add_ptx(library, ptx);
}

void Modules::end_lookup(const void* library, const void* handle) {
  const std::scoped_lock lock(mutex_);
  if (Module* module = last_added()) module->handle = handle;
  if (library != nullptr) libraries_[handle] = library;
}

std::vector<Modules::Module*> Modules::find(const std::string& symbol, const void* handle) {
  const auto ids = modules_by_symbol_.find(symbol);
  if (ids == modules_by_symbol_.end()) return {};
  const auto library = libraries_.find(handle);
  std::vector<Module*> found;
  for (const uint32_t id : ids->second) {
    Module& module = modules_.at(id);
    if (handle != nullptr && module.handle == handle) return {&module};
    const bool is_of_other_library =
        module.library != nullptr && library != libraries_.end() && module.library != library->second;
    if (handle == nullptr || (module.handle == nullptr && !is_of_other_library)) found.push_back(&module);
  }
  if (handle != nullptr && found.size() == 1) found.front()->handle = handle;
  return found;
}

KernelCode Modules::code_in(const Module& module, const std::string& symbol) const {
  const void* owner = module.library;
  if (const auto known = libraries_.find(module.handle); known != libraries_.end()) {
    owner = known->second != nullptr ? known->second : module.handle;
  } else if (const auto owners = ptx_owners_by_symbol_.find(symbol);
             owner == nullptr && owners != ptx_owners_by_symbol_.end() && owners->second.size() == 1 &&
             modules_by_symbol_.at(symbol).size() == 1) {
    owner = *owners->second.begin();
  }
  const auto ptx = ptx_by_owner_.find(owner);
  return {ptx != ptx_by_owner_.end() ? ptx->second : module.code.ptx, module.code.cubin};
}

std::vector<KernelCode> Modules::candidates(const std::string& symbol, const void* handle) {
  const std::scoped_lock lock(mutex_);
  std::vector<KernelCode> found;
  for (const Module* module : find(symbol, handle)) found.push_back(code_in(*module, symbol));
  return found;
}

KernelCode Modules::code_of(const std::string& symbol, const void* handle) {
  const std::vector<KernelCode> found = candidates(symbol, handle);
  if (found.size() <= 1) return found.empty() ? KernelCode{} : found.front();
  const std::scoped_lock lock(mutex_);
  const auto [agreed, is_new] = agreed_.try_emplace({handle, symbol});
  const auto is_like_first = [&](const KernelCode& other) {
    return instructions_of(other, symbol) == instructions_of(found.front(), symbol);
  };
  if (is_new && std::ranges::all_of(found, is_like_first)) agreed->second = found.front();
  return agreed->second;
}

}  // namespace wg::cuda_recorder
