// What the runner shows of a tensor that memory holds in another order.
#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

// The runner's part needs no kernel to agree, so any input can be declared as moved.
TEST_P(OnDevice, ShowsMovedTensorsInTheModelsOrder) {
  target.limits.page_bytes = target.language == Language::Glsl ? 8192 : target.limits.page_bytes;
  const std::vector<Shape> shapes{{3, 5, 7}, {9, 2, 3}, {2, 37, 49}};
  for (const DType dtype : {DType::U4, DType::I8, DType::F16, DType::F32, DType::I64}) {
    for (const Shape& shape : shapes) {
      std::vector<double> values(element_count(shape));
      for (double& value : values) value = static_cast<double>(generator() % 16);
      if (is_float(dtype)) values[11] = NAN;
      graph.outputs.push_back(b.cast(input(tensor_from_reals(dtype, shape, values)), DType::I32));
    }
  }
  Program program = make_program(graph, inputs, options, target);
  for (ProgramTensor& tensor : program.tensors) {
    const Shape& shape = tensor.stored.shape;
    if (tensor.kind == TensorKind::Input) tensor.stored.moved = Rows{shape[0], shape[1], shape[2]};
  }
  const std::unique_ptr<Runner> runner = make_gpu_runner(program, device);
  std::vector<Probe> probes = probe_everything(program);
  std::erase_if(probes, [](const Probe& probe) { return probe.after; });
  ASSERT_EQ(probes.size(), inputs.size());
  for (Probe& probe : probes) probe.wants_bytes = true;
  std::vector<TensorStats> stats(probes.size());
  std::vector<std::string> bytes(probes.size());
  runner->observe(probes, {[&](size_t probe, const TensorStats& found) { stats[probe] = found; },
                           [&](size_t probe, ByteSpan piece) { bytes[probe] += as_text(piece); }});

  for (size_t probe = 0; probe < probes.size(); ++probe) {
    const ProgramTensor& tensor = program.tensors[probes[probe].tensor];
    const Tensor& given = program.given.at(tensor.value);
    SCOPED_TRACE(std::string(name_of(given.dtype)) + " " + format_shape(given.shape));
    const TensorStats expected = compute_stats(given);
    EXPECT_EQ(stats[probe].hash, expected.hash);
    EXPECT_EQ(stats[probe].nan_count, expected.nan_count);
    EXPECT_EQ(stats[probe].zero_count, expected.zero_count);
    EXPECT_EQ(stats[probe].max, expected.max);
    EXPECT_NEAR(stats[probe].mean, expected.mean, 1e-6);
    EXPECT_TRUE(bytes[probe] == as_text(given.bytes.span));
    // The second element in memory is [0, 1, 0].
    EXPECT_EQ(load_real(given.dtype, runner->read_range(tensor.range).data(), 1), given.real(given.shape[2]));
  }
}

}  // namespace
}  // namespace wg
