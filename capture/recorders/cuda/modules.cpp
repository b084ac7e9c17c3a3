#include "capture/recorders/cuda/modules.h"

#include <algorithm>
#include <optional>

#include "engine/cubin/cubin.h"

namespace wg::cuda_recorder {
namespace {

thread_local std::optional<uint32_t> last_added;

std::vector<std::string> entries_of(const std::string& ptx) {
  constexpr std::string_view kEntry = ".entry";
  std::vector<std::string> symbols;
  for (size_t at = ptx.find(kEntry); at != std::string::npos; at = ptx.find(kEntry, at + 1)) {
    const size_t start = std::min(ptx.find_first_not_of(" \t\n", at + kEntry.size()), ptx.size());
    symbols.push_back(ptx.substr(start, ptx.find_first_of("( \t\n", start) - start));
  }
  return symbols;
}

}  // namespace

void Modules::add_cubin(uint32_t id, std::string_view cubin) {
  Module module;
  module.code.cubin = std::make_shared<Code>(Code{std::string(cubin), true});
  if (std::string ptx = cubin_ptx(cubin); !ptx.empty()) module.code.ptx = std::make_shared<Code>(Code{std::move(ptx)});
  for (CubinKernel& kernel : cubin_kernels(cubin)) module.symbols.push_back(std::move(kernel.symbol));
  remove(id);
  const std::scoped_lock lock(mutex_);
  for (const std::string& symbol : module.symbols) modules_by_symbol_[symbol].push_back(id);
  modules_[id] = std::move(module);
  last_added = id;
}

void Modules::remove(uint32_t id) {
  const std::scoped_lock lock(mutex_);
  const auto module = modules_.extract(id);
  if (module.empty()) return;
  for (const std::string& symbol : module.mapped().symbols) {
    std::erase(modules_by_symbol_[symbol], id);
    if (modules_by_symbol_[symbol].empty()) modules_by_symbol_.erase(symbol);
  }
}

void Modules::begin_load() { last_added.reset(); }

void Modules::end_load(const void* handle, const std::vector<std::string>& ptx) {
  const std::scoped_lock lock(mutex_);
  const auto module = handle != nullptr && last_added ? modules_.find(*last_added) : modules_.end();
  if (module != modules_.end()) module->second.handle = handle;
  for (const std::string& text : ptx) {
    const auto code = std::make_shared<Code>(Code{text});
    if (module != modules_.end()) {
      module->second.code.ptx = code;
    } else {
      for (const std::string& symbol : entries_of(text)) ptx_by_symbol_[symbol] = code;
    }
  }
}

std::vector<KernelCode> Modules::candidates(const std::string& symbol, const void* handle) {
  const std::scoped_lock lock(mutex_);
  const auto ids = modules_by_symbol_.find(symbol);
  if (ids == modules_by_symbol_.end()) return {};
  const auto ptx = ptx_by_symbol_.find(symbol);
  std::vector<KernelCode> found;
  for (const uint32_t id : ids->second) {
    const Module& module = modules_.at(id);
    if (handle != nullptr && module.handle == handle) return {module.code};
    KernelCode& code = found.emplace_back(module.code);
    if (!code.ptx && module.handle == nullptr && ptx != ptx_by_symbol_.end()) code.ptx = ptx->second;
  }
  return found;
}

KernelCode Modules::code_of(const std::string& symbol, const void* handle) {
  const std::vector<KernelCode> found = candidates(symbol, handle);
  return found.empty() ? KernelCode{} : found.back();
}

}  // namespace wg::cuda_recorder
