// The PTX front end: lowers a kernel for one launch.
#pragma once

#include "engine/emulator/program.h"

namespace wg {
struct PtxModule;
}

namespace wg::emulator {

// What only a CUDA launch has.
struct CudaState {
  Dim3 cluster{1, 1, 1};
  std::map<std::string, std::string> variables;  // By symbol: the bytes of those that have left their initial values.
};

// What it cannot lower is named in Program::unsupported. It throws for a module that is malformed. The module's global
// and constant variables that the kernel uses are added to the launch's memory.
Program lower_ptx(const PtxModule& module, Launch& launch, const CudaState& state = {});
Program lower_ptx(std::string_view ptx, Launch& launch);

}  // namespace wg::emulator
