#include "tests/engine/gpu/emulated_hopper.h"

#include "engine/emulator/ptx/engine_parameters.h"
#include "engine/emulator/ptx/lower.h"
#include "engine/gpu/cuda/cuda.h"
#include "engine/ptx/syntax.h"
#include "tests/engine/gpu/emulated_device.h"

namespace wg {
namespace {

class EmulatedHopper : public EmulatedDevice {
 public:
  EmulatedHopper() : EmulatedDevice("cuda", cuda::target("sm_90a")) {}

 private:
  std::string code_of(const std::string& text) const override { return cuda::compile(text, "sm_90a").ptx; }

  emulator::Program lower(const std::string& code, std::string_view arguments,
                          emulator::Launch& launch) const override {
    using namespace emulator;
    const PtxModule module = read_ptx(code);
    pass_bindings(module, *module.function(launch.entry), launch);
    launch.parameters += arguments;
    return lower_ptx(module, launch);
  }
};

}  // namespace

std::unique_ptr<Device> open_emulated_hopper() {
  cuda::require_compiler();
  return std::make_unique<EmulatedHopper>();
}

}  // namespace wg
