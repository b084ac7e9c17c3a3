#include "engine/check/poison.h"

#include <array>
#include <cstring>
#include <set>

namespace wg {
namespace {

// No kernel writes both to one element. They are finite in every float type, so an unwritten one is not taken for a
// NaN.
constexpr std::array kPoisons{std::byte{0x5a}, std::byte{0xa5}};

bool is_poison(ByteSpan bytes, std::byte poison) {
  return std::ranges::all_of(bytes, [&](std::byte byte) { return byte == poison; });
}

}  // namespace

Trial run_poisoned(Runner& runner, int first_step, int end_step) {
  const Program& program = runner.program();
  std::set<int> written;
  for (int step = first_step; step < end_step; ++step) {
    const ProgramPass& pass = program.passes[step];
    for (size_t slot = 0; slot < pass.tensors.size(); ++slot) {
      if (pass.source.slots[slot].writes) written.insert(pass.tensors[slot]);
    }
  }
  const ValueId output = program.plan.groups[program.passes[first_step].group].output;
  Trial trial;
  std::map<int, std::set<int64_t>> overrun_bytes;
  for (const std::byte poison : kPoisons) {
    for (const int index : written) {
      const ProgramTensor& tensor = program.tensors[index];
      runner.write_range(tensor.range, std::vector(tensor.range.size + tensor.guard_bytes, poison));
    }
    runner.run_steps(first_step, end_step);
    (poison == kPoisons[0] ? trial.first : trial.second) = runner.read(program.tensors[program.tensor_of.at(output)]);
    for (const int index : written) {
      const ProgramTensor& tensor = program.tensors[index];
      const auto guard =
          runner.read_range({tensor.range.buffer, tensor.range.offset + tensor.range.size, tensor.guard_bytes});
      for (int64_t i = 0; i < std::ssize(guard); ++i) {
        if (guard[i] != poison) overrun_bytes[index].insert(i);
      }
    }
  }
  for (const auto& [tensor, bytes] : overrun_bytes)
    trial.overruns.push_back({tensor, std::ssize(bytes), *bytes.begin()});

  if (std::memcmp(trial.first.bytes.span.data(), trial.second.bytes.span.data(), trial.first.bytes.span.size()) == 0)
    return trial;
  const int64_t width = size_in_bytes(trial.first.dtype, 1);
  const auto bytes_at = [&](const Tensor& tensor, int64_t i) { return tensor.bytes.span.subspan(i * width, width); };
  trial.unwritten = flag_where(trial.first.count(), [&](int64_t i) {
    return is_poison(bytes_at(trial.first, i), kPoisons[0]) && is_poison(bytes_at(trial.second, i), kPoisons[1]);
  });
  trial.unstable = flag_where(trial.first.count(), [&](int64_t i) {
    return !is_set(trial.unwritten, i) && !std::ranges::equal(bytes_at(trial.first, i), bytes_at(trial.second, i));
  });
  return trial;
}

}  // namespace wg
