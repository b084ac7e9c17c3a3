// A program with line information and a variable, to take stall samples of and to edit.
#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

asm(".pushsection .rodata\n"
    ".balign 16\n chase_fat_binary: .incbin \"" WG_FAT_BINARIES
    "/chase.fatbin\"\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char chase_fat_binary[];

namespace wg::scenario {
namespace {

// One function runs at two block sizes, and so as two kernels. Then another runs.
void chases() {
  const CUdeviceptr next = ramp();
  const CUdeviceptr out = ramp();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  must(NV(cuModuleLoadData)(&module, chase_fat_binary));
  must(NV(cuModuleGetFunction)(&function, module, "chase"));
  CUdeviceptr variable = 0;
  const unsigned last_step = 7;
  must(NV(cuModuleGetGlobal)(&variable, nullptr, module, "last_step"));
  must(NV(cuMemcpyHtoD)(variable, &last_step, sizeof last_step));
  for (const unsigned block : {kCount, kCount / 2}) must(launch(function, {.block = block}, next, out, 100'000));
  bump(next, 1);
  print(out);
}

}  // namespace

Scenarios sampling_scenarios() { return {{"chases", chases}}; }

}  // namespace wg::scenario
