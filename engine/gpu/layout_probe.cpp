#include "engine/gpu/layout_probe.h"

#include <algorithm>

#include "engine/kernels/matmul.h"

namespace wg {

bool probe_mma_layout(Device& device) {
  constexpr int kLanes = 32;
  constexpr int64_t kBytes = int64_t{4} * kLanes;
  Draft draft{.name = "layout_probe",
              .template_file = "layout_probe.kernel",
              .workgroup_size = kLanes,
              .workgroups = 1,
              .buffers = {{"verdicts", "uint", {Role::Output, kNoValue, false, true}}}};
  flag_matrix_units(draft, device.target());
  draft.flag("MMA_LAYOUT", true);
  const BufferRange verdicts{device.allocate(kBytes), 0, kBytes};
  const Dispatch dispatch{.kernel = device.compile(assemble(std::move(draft), device.target())).handle,
                          .bindings = {verdicts}};
  device.record(std::span(&dispatch, 1), false)->run();
  int64_t agreeing = 0;
  device.read(verdicts, [&](ByteSpan bytes) { agreeing += std::ranges::count(bytes, std::byte{1}); });
  return agreeing == kLanes;
}

}  // namespace wg
