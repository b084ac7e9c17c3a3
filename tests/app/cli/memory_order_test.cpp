// Tensors that kernels find channels last or transposed, through the real program, against the CPU reference.
#include <fmt/core.h>

#include <random>

#include "capture/store/reader.h"
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr const char* kHalves = "--precision fp16 --weights fp16";

class MovedTensors : public ProgramOnApi {
 protected:
  // Sums of -1, 0 and 1 are exact in any order, even as halves.
  std::vector<double> signs(const Shape& shape) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(generator() % 3) - 1;
    return values;
  }

  std::string input(const Shape& shape, DType dtype = DType::F32) {
    write_npy(dir / "x.npy", tensor_from_reals(dtype, shape, signs(shape)));
    return model.input("x", dtype, {shape.begin(), shape.end()});
  }

  std::string weight(const std::string& name, const Shape& shape) {
    return model.initializer(name, tensor_from_reals(DType::F32, shape, signs(shape)));
  }

  // It keeps the 5x7 size, which is odd so that a channel starts in the middle of a word.
  std::string convolve(const std::string& name, const std::string& x, int64_t from, int64_t to) {
    return model.node(name, "Conv", {x, weight(name + ".w", {to, from, 3, 3})}, {{"pads", Shape{1, 1, 1, 1}}});
  }

  std::string first_layer() {
    return convolve("first", model.node("wide", "Cast", {input({2, 8, 5, 7}, DType::F16)}, {{"to", 1}}), 8, 16);
  }

  void profile(const std::string& output, const std::string& flags, int status = 0) {
    model.output(output);
    model.save(dir / "model.onnx");
    const std::string common = "run model.onnx --runs 1 --input x=x.npy " + flags;
    run(common + " -o gpu.wgcap --check --device " + GetParam(), status);
    if (status == 0) run(common + " -o cpu.wgcap --device cpu");
  }

  // By name, with the hash that the device gave each checked against its bytes.
  std::map<std::string, Tensor> snapshots(const std::string& file) const {
    const capture::Reader reader(dir / file);
    std::map<std::string, Tensor> tensors;
    reader.for_each_pass(reader.runs().back().id, [&](const capture::Pass& pass) {
      for (const capture::Snapshot& snapshot : reader.snapshots(pass.id)) {
        const capture::PlannedTensor& planned = reader.tensor(reader.bindings(pass)[snapshot.slot].tensor);
        std::vector<std::byte> bytes(snapshot.value.size());
        reader.read_bytes(snapshot.value, 0, bytes);
        const Tensor tensor = tensor_from_bytes(snapshot.value.dtype, snapshot.value.shape, std::move(bytes));
        EXPECT_EQ(snapshot.value.stats.hash, compute_stats(tensor).hash) << planned.name;
        if (planned.kind != "stats") tensors[planned.name] = tensor;
      }
    });
    return tensors;
  }

  void expect_the_references_values(double tolerance) const {
    const std::map<std::string, Tensor> found = snapshots("gpu.wgcap");
    for (const auto& [name, expected] : snapshots("cpu.wgcap")) {
      EXPECT_EQ(found.at(name).shape, expected.shape) << name;
      EXPECT_LE(relative_l2_error(found.at(name), expected), tolerance) << name;
    }
  }

  void expect_every_pass_reproduced() const {
    for (size_t pass = 1; pass <= capture::Reader(dir / "gpu.wgcap").launches().size(); ++pass)
      EXPECT_EQ(json(fmt::format("replay gpu.wgcap --pass {}", pass))["original"]["outputs"][0]["identical"], true);
  }

  ModelWriter model;
  std::mt19937 generator{1};
};

INSTANTIATE_TEST_SUITE_P(Apis, MovedTensors, testing::Values("vulkan", "cuda"),
                         [](const auto& test) { return test.param; });

TEST_P(MovedTensors, AConvolutionChainIsShownInTheModelsOrder) {
  profile(convolve("third", convolve("second", first_layer(), 16, 8), 8, 8), kHalves);
  EXPECT_THAT(run("passes gpu.wgcap --pass 2"), HasSubstr("first (channels last)"));
  EXPECT_THAT(run("passes cpu.wgcap --pass 2"), Not(HasSubstr("channels last")));
  expect_the_references_values(0);
  expect_every_pass_reproduced();

  run("replay gpu.wgcap --pass 2 -o again.wgcap");
  EXPECT_THAT(run("passes again.wgcap --pass 1"), HasSubstr("first (channels last)"));
  const std::map<std::string, Tensor> captured = snapshots("gpu.wgcap");
  for (const auto& [name, tensor] : snapshots("again.wgcap"))
    EXPECT_EQ(relative_l2_error(tensor, captured.at(name)), 0) << name;
}

TEST_P(MovedTensors, FourBitCodesAreShownInTheModelsOrder) {
  profile(model.node("y", "MatMul", {input({1, 256}), model.weights("w", {256, 131}, 1)}), "--weights int4");
  const nlohmann::json pass = json("passes gpu.wgcap --pass 1");
  std::vector<nlohmann::json> orders;
  for (const auto& binding : pass["bindings"]) orders.push_back(binding["memory_order"]);
  EXPECT_THAT(orders, Contains("transposed"));
  expect_the_references_values(1e-5);
  expect_every_pass_reproduced();
}

TEST_P(MovedTensors, ANanIsFoundAtItsIndexInTheModel) {
  const Shape shape{2, 16, 5, 7};
  std::vector<double> lifts(element_count(shape), 100);
  lifts[((1 * 16 + 3) * 5 + 2) * 7 + 4] = -100;
  const std::string lifted = model.node(
      "lifted", "Add", {first_layer(), model.initializer("lifts", tensor_from_reals(DType::F32, shape, lifts))});
  profile(convolve("second", model.node("root", "Sqrt", {lifted}), 16, 8), kHalves, 1);
  EXPECT_THAT(run("passes gpu.wgcap --pass 1"), HasSubstr("root (channels last)"));
  const capture::Fault fault = capture::Reader(dir / "gpu.wgcap").faults().at(0);
  EXPECT_EQ(fault.kind, "nan");
  EXPECT_EQ(fault.index, Shape({1, 3, 2, 4}));
  EXPECT_EQ(fault.count, 1);
}

// The edit writes every word of the output but the second, which holds channels 2 and 3 of the first pixel.
TEST_P(MovedTensors, AnEditsUnwrittenElementsHaveTheModelsIndices) {
  profile(convolve("second", first_layer(), 16, 8), kHalves);
  const bool is_cuda = GetParam() == "cuda";
  const std::string name = is_cuda ? "edit.cu" : "edit.comp";
  const std::string head =
      is_cuda ? "extern \"C\" __global__ __launch_bounds__(1) void edit(void* x, void* w, unsigned* y) {\n"
                "unsigned i = blockIdx.x;\n"
              : "#version 450\nlayout(local_size_x = 1) in;\nlayout(binding = 2) buffer Y { uint y[]; };\n"
                "void main() { uint i = gl_WorkGroupID.x;\n";
  write_file(dir / name, as_bytes(head + "if (i != 1u) y[i] = 0u;\n}\n"));
  run("replay gpu.wgcap --pass 1 --grid 560 --json --source " + name, 1);
  const nlohmann::json fault = nlohmann::json::parse(contents("out"))["faults"].back();
  EXPECT_EQ(fault["kind"], "unwritten");
  EXPECT_EQ(fault["count"], 2);
  EXPECT_EQ(fault["index"], nlohmann::json({0, 2, 0, 0}));
}

}  // namespace
}  // namespace wg
