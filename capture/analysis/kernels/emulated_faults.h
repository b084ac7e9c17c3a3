// What emulating a capture's kernels finds, in words alone, for those who need none of the emulator's types.
#pragma once

#include "capture/analysis/values/fault_list.h"

namespace wg::capture {

struct EmulatedFault {
  Fault fault;
  std::string headline;
  std::vector<std::pair<const char*, std::string>> facts;  // Its lines of code, under their headings.
};

struct EmulatedFaults {
  std::vector<EmulatedFault> faults;  // In order of pass.
  std::string extent;                 // How much was emulated, in sentences.
};

// As `check --kernels` does by default. What could not be emulated enters the coverage of `found`.
EmulatedFaults find_emulated_faults(const Reader& reader, FaultList& found, const Progress& progress);

}  // namespace wg::capture
