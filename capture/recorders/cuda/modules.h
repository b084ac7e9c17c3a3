// The code that a program has loaded, and which of it belongs to a kernel.
#pragma once

#include <map>
#include <memory>
#include <mutex>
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

// For any number of threads. `handle` is a CUmodule, and `id` is CUPTI's number for one.
class Modules {
 public:
  void add_cubin(uint32_t id, std::string_view cubin);
  void remove(uint32_t id);
  // Around a call that loads code. A cubin that this thread adds between the two is the module's.
  static void begin_load();
  void end_load(const void* handle, const std::vector<std::string>& ptx);

  // Kernels of several modules may share a name, as Triton's variants do. This gives the code of the module where that
  // is known, and else of all that have the name, the newest last.
  std::vector<KernelCode> candidates(const std::string& symbol, const void* handle = nullptr);
  KernelCode code_of(const std::string& symbol, const void* handle = nullptr);

 private:
  struct Module {
    KernelCode code;
    std::vector<std::string> symbols;
    const void* handle = nullptr;
  };

  std::mutex mutex_;
  std::map<uint32_t, Module> modules_;
  std::unordered_map<std::string, std::vector<uint32_t>> modules_by_symbol_;
  // Of libraries, whose modules are loaded when they are first needed.
  std::unordered_map<std::string, std::shared_ptr<Code>> ptx_by_symbol_;
};

}  // namespace wg::cuda_recorder
