// The checks on a model whose activations lie channels last, for the matrix units.
#include <regex>

#include "capture/sources/model/structure.h"
#include "tests/capture/sources/model/recording.h"

namespace wg::capture {
namespace {

PlanOptions in_fp16() { return {.activations = DType::F16, .weights = WeightFormat{DType::F16}}; }

class ChannelsLast : public OnEachApi {};

// The reference's values take the poison's place, and must get there in memory's order.
TEST_P(ChannelsLast, LaterGroupsStayRightAfterAKernelThatWritesNothing) {
  options.check = true;
  options.plan = in_fp16();
  options.edit = [](Program& program) {
    const auto pass = std::ranges::find_if(program.passes, [&](const ProgramPass& one) {
      return program.tensors[one.tensors.back()].stored.moved.has_value();
    });
    ASSERT_NE(pass, program.passes.end());
    pass->source.text = std::regex_replace(pass->source.text, std::regex("workgroup < WORKGROUPS"), "workgroup == ~0u");
  };
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].kind, "unwritten");
  const std::vector<Comparison> comparisons = Reader(options.capture_path).comparisons();
  ASSERT_GT(comparisons.size(), 2);
  for (const Comparison& comparison : comparisons) EXPECT_FALSE(comparison.accumulated_error > 0.01) << comparison.pass;
}

// The kinds of the groups whose kernels are marked, in the sample with fp16. It takes no device.
std::set<std::string> kinds_on_matrix_units(Language language, MatrixUnits units) {
  const Model model = import_model(WG_SAMPLES "/cnn.onnx", {});
  std::vector<Tensor> inputs;
  inputs.reserve(model.graph.inputs.size());
  for (const ValueId id : model.graph.inputs) inputs.push_back(model.inputs.at(id));
  Program program = make_program(model.graph, inputs, in_fp16(),
                                 Target{.language = language, .matrix_units = units, .shared_bytes = 48 << 10});
  for (ProgramPass& pass : program.passes) pass.source.text += "// A node named mma.sync or coopMatMulAddNV\n";
  const TempDir dir;
  Writer writer(dir / "a.wgcap");
  write_nodes(writer, program.plan.graph);
  const RunWriter runs(writer, program, {});
  writer.finish();
  const Reader reader(dir / "a.wgcap");
  std::set<std::string> kinds;
  for (const Launch& launch : reader.launches()) {
    for (const auto& [name, value] : reader.kernel(launch.kernel).properties) {
      if (name == "matrix_units" && value == 1) kinds.insert(reader.group(launch.group).kind);
    }
  }
  return kinds;
}

TEST(MatrixUnits, ACaptureSaysWhichKernelsUseThem) {
  EXPECT_THAT(kinds_on_matrix_units(Language::Cuda, MatrixUnits::Warp), testing::ElementsAre("conv"));
  EXPECT_THAT(kinds_on_matrix_units(Language::Cuda, MatrixUnits::Warpgroup), testing::ElementsAre("conv"));
  EXPECT_THAT(kinds_on_matrix_units(Language::Glsl, MatrixUnits::Warp), testing::ElementsAre("conv"));
  EXPECT_THAT(kinds_on_matrix_units(Language::Glsl, MatrixUnits::Emulated), testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Gpu, ChannelsLast, testing::Values("vulkan", "cuda"), api_name);

}  // namespace
}  // namespace wg::capture
