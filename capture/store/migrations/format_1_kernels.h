// Reads from a format 1 capture's SPIR-V what its recorder did not state: what a kernel's code does with each binding.
#pragma once

#include <map>

#include "capture/store/code_use.h"
#include "capture/store/database.h"
#include "capture/store/records.h"

namespace wg::capture::format_1 {

struct SlotCode {
  CodeUse use;
  std::string dtype;  // Of the values. Empty where it is unknown, or mixed.
  std::vector<FloatMember> members;
  bool is_guess = false;
};

struct PassCode {
  std::map<int64_t, SlotCode> slots;  // Those that could be traced.
  bool loads_addresses = false;       // Format 1 followed none of those.
};

class KernelCode {
 public:
  // The capture has been given the tables of format 2.
  explicit KernelCode(const Database& database);
  KernelCode(const KernelCode&) = delete;
  KernelCode& operator=(const KernelCode&) = delete;
  ~KernelCode();

  // Empty for a kernel with no SPIR-V.
  PassCode of(Id kernel, const Extent& grid, std::string_view push_constants, const std::vector<Binding>& bindings);

 private:
  struct Traced;
  std::unique_ptr<Traced> trace(Id kernel) const;

  const Database& database_;
  std::map<Id, std::unique_ptr<Traced>> kernels_;
};

}  // namespace wg::capture::format_1
