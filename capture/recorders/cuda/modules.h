// The code that a program has loaded, and which of it belongs to a kernel.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string_view>
#include <unordered_map>

#include "capture/recorders/spool/writer.h"

namespace wg::cuda_recorder {

struct Code {
  std::string content;
  bool is_cubin = false;
  spool::Id id = 0;  // the catalog's, once it is in the spool
};

// Either may be null.
struct KernelCode {
  std::shared_ptr<Code> ptx;
  std::shared_ptr<Code> cubin;
};

// For any number of threads. CUPTI names a module by an `id`, and the driver by a `handle`, a CUmodule. Nothing maps
// one to the other, so they are paired by the call during which the module is loaded.
class Modules {
 public:
  std::shared_ptr<Code> add_cubin(uint32_t id, std::string_view cubin);
  void remove(uint32_t id);

  // Around a call that may load code. A cubin that this thread adds between the two is the module's or the library's.
  static void begin_load();
  void end_load(const void* handle, const std::vector<std::string>& ptx);
  void end_library_load(const void* library, const std::vector<std::string>& ptx);
  // Of a call that gives a library's module, which is loaded when it is first needed.
  void end_lookup(const void* library, const void* handle);

  // Kernels of several modules may share a name, as Triton's variants do. This gives the code of the module where that
  // is known, and else of all that it may be.
  std::vector<KernelCode> candidates(const std::string& symbol, const void* handle = nullptr);
  // None where the candidates' instructions differ.
  KernelCode code_of(const std::string& symbol, const void* handle = nullptr);

 private:
  struct Module {
    KernelCode code;
    std::vector<std::string> symbols;
    const void* handle = nullptr;
    const void* library = nullptr;
  };

  Module* last_added();
  void add_ptx(const void* owner, const std::vector<std::string>& ptx);
  std::vector<Module*> find(const std::string& symbol, const void* handle);
  KernelCode code_in(const Module& module, const std::string& symbol) const;

  std::mutex mutex_;
  std::map<uint32_t, Module> modules_;
  std::unordered_map<std::string, std::vector<uint32_t>> modules_by_symbol_;
  std::map<const void*, const void*> libraries_;  // by the handles of their modules
  // An owner is the module or the library that was loaded from the PTX.
  std::map<const void*, std::shared_ptr<Code>> ptx_by_owner_;
  std::unordered_map<std::string, std::set<const void*>> ptx_owners_by_symbol_;
  // Where several modules may be meant, until one more is loaded.
  std::map<std::pair<const void*, std::string>, KernelCode> agreed_;
};

}  // namespace wg::cuda_recorder
