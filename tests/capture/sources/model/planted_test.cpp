// Plants faults at seeded places in the sample models and their kernels, and expects each to be traced to its place.
#include <onnx/onnx_pb.h>

#include <random>
#include <regex>

#include "engine/base/error.h"
#include "engine/plan/masks.h"
#include "tests/capture/sources/model/recording.h"

namespace wg::capture {
namespace {

constexpr int kPlantsOfEachKind = 12;

// Each store of four floats at once becomes a loop that stores them one by one.
std::string with_narrow_stores(const std::string& text) {
  const std::string as_float = text.find("__global__") == std::string::npos ? "uintBitsToFloat" : "__uint_as_float";
  return std::regex_replace(text, std::regex(R"(  output0_x4\[(.*)\] = (.*);)"),
                            "  for (uint e = 0u; e < 4u; ++e) { uvec4 w = $2;\n  output0[($1) * 4u + e] = " + as_float +
                                "(e < 2u ? (e == 0u ? w.x : w.y) : (e == 2u ? w.z : w.w));\n}");
}

class Planted : public OnEachApi {
 protected:
  int64_t below(int64_t end) { return static_cast<int64_t>(generator() % end); }
  static std::string sample(int plant) {
    return plant % 2 == 0 ? WG_SAMPLES "/transformer.onnx" : WG_SAMPLES "/cnn.onnx";
  }

  // `store` replaces the statement that writes a group's output. It sees `at` and `value`; {0} is a seeded element,
  // and {1} a place past the end.
  void expect_kernel_faults(const std::string& kind, const std::string& store, bool hits_one_element = true) {
    options.check = true;
    options.runs = 1;
    for (int plant = 0; plant < kPlantsOfEachKind; ++plant) {
      options.model_path = sample(plant);
      options.plan.no_fuse.assign(plant % 3 == 0 ? 1 : 0, "*");
      int64_t step = 0;
      int64_t element = 0;
      options.edit = [&](Program& program) {
        const auto output = [&]() -> const Stored& {
          return program.tensors[program.passes[step].tensors.back()].stored;
        };
        do step = below(std::ssize(program.passes));
        while (output().dtype != DType::F32 || output().is_mask);
        element = below(element_count(output().shape));
        const std::string edited =
            fmt::format(fmt::runtime(store), element, element_count(output().shape) + below(500));
        std::string& text = program.passes[step].source.text;
        const std::regex one_store(R"(  output0\[(.*)\] = (.*);)");
        text = with_narrow_stores(text);
        ASSERT_TRUE(std::regex_search(text, one_store)) << text;
        text = std::regex_replace(text, one_store, "  { uint at = $1; float value = $2; " + edited + " }");
        text = std::regex_replace(text, std::regex("writeonly "), "");
      };
      const std::vector<Fault> faults = record_faults();
      SCOPED_TRACE(fmt::format("plant {}, at step {}", plant, step));
      ASSERT_EQ(faults.size(), 1);
      EXPECT_EQ(faults[0].kind, kind);
      EXPECT_EQ(Reader(options.capture_path).pass(faults[0].pass).step, step);
      if (!hits_one_element) continue;
      EXPECT_EQ(faults[0].element, element);
      EXPECT_EQ(faults[0].count, 1);
    }
  }

  // Puts `op(tanh(x) + spike)`, named "planted", on top of a seeded tensor x. The spike is 2 but for one element.
  Shape plant_node(const std::string& path, const std::string& op, float spike, bool reaches_memory) {
    const Graph graph = import_model(path, {}).graph;
    const std::vector<bool> masks = mask_values(graph);
    std::vector<bool> varies(graph.size());
    std::vector<ValueId> candidates;
    for (ValueId id = 0; id < graph.size(); ++id) {
      const wg::Value& value = graph[id];
      varies[id] = value.is<Input>() || std::ranges::any_of(value.inputs, [&](ValueId input) { return varies[input]; });
      if (varies[id] && !value.inputs.empty() && !value.name.empty() && value.dtype == DType::F32 && !masks[id])
        candidates.push_back(id);
    }
    const wg::Value& victim = graph[candidates[below(std::ssize(candidates))]];
    const int64_t element = below(victim.count());

    onnx::ModelProto model;
    EXPECT_TRUE(model.ParseFromString(std::string(as_text(map_file(path).span))));
    onnx::GraphProto& body = *model.mutable_graph();
    for (onnx::NodeProto& node : *body.mutable_node())
      std::replace(node.mutable_output()->begin(), node.mutable_output()->end(), victim.name, std::string("x!"));
    onnx::TensorProto& spikes = *body.add_initializer();
    spikes.set_name("spikes");
    spikes.set_data_type(onnx::TensorProto::FLOAT);
    for (const int64_t size : victim.shape) spikes.add_dims(size);
    for (int64_t i = 0; i < victim.count(); ++i) spikes.add_float_data(i == element ? spike : 2);
    const auto add = [&](const std::string& name, const std::string& type, const std::vector<std::string>& inputs) {
      onnx::NodeProto& node = *body.add_node();
      node.set_name(name);
      node.set_op_type(type);
      node.mutable_input()->Add(inputs.begin(), inputs.end());
      node.add_output(name);
    };
    add("bounded", "Tanh", {"x!"});
    add("spiked", "Add", {"bounded", "spikes"});
    add("planted", op, {"spiked"});
    add(victim.name + "!", "Add", {"x!", "planted"});
    body.mutable_node()->rbegin()->set_output(0, victim.name);
    if (reaches_memory) body.add_output()->set_name(victim.name);
    options.model_path = dir / "planted.onnx";
    write_file(options.model_path, as_bytes(model.SerializeAsString()));
    return unravel(element, victim.shape);
  }

  void expect_node_faults(const std::string& kind, const std::string& op, float spike) {
    options.runs = 1;
    for (int plant = 0; plant < kPlantsOfEachKind; ++plant) {
      SCOPED_TRACE(fmt::format("plant {}", plant));
      const Shape index = plant_node(sample(plant), op, spike, kind == "inf");
      options.values.keep = plant % 4 < 2 ? Keep::Stats : Keep::All;
      const std::vector<Fault> faults = record_faults();
      ASSERT_FALSE(faults.empty());
      EXPECT_EQ(faults[0].kind, kind);
      EXPECT_EQ(node_name(faults[0]), "planted");
      EXPECT_EQ(faults[0].index, index);
      EXPECT_EQ(faults[0].count, 1);
      if (kind == "nan") {
        EXPECT_EQ(faults.size(), 1);
      }
    }
  }

  std::mt19937 generator{
      static_cast<unsigned>(std::string_view(testing::UnitTest::GetInstance()->current_test_info()->name()).find('/'))};
};

TEST_P(Planted, OneWrongElement) {
  expect_kernel_faults("mismatch", "output0[at] = at == {0}u ? value + 0.02f * (1.0f + abs(value)) : value;");
}
TEST_P(Planted, ASlightlyWrongScale) { expect_kernel_faults("mismatch", "output0[at] = value * 1.002f;", false); }
TEST_P(Planted, AMissingWrite) { expect_kernel_faults("unwritten", "if (at != {0}u) output0[at] = value;"); }
TEST_P(Planted, AWritePastTheEnd) {
  expect_kernel_faults("overrun", "output0[at] = value; if (at == {0}u) output0[{1}u] = value;", false);
}
TEST_P(Planted, AReadOfStaleMemory) {
  expect_kernel_faults("unstable", "output0[at] = at == {0}u && output0[at] < 0.0f ? value + 1.0f : value;");
}
TEST_P(Planted, ANanThatAKernelMakes) {
  expect_kernel_faults("nan", "output0[at] = at == {0}u ? sqrt(-1.0f - abs(value)) : value;");
}
TEST_P(Planted, ARootOfANegativeNumber) { expect_node_faults("nan", "Sqrt", -5); }
TEST_P(Planted, AnOverflowOfFp32) { expect_node_faults("inf", "Exp", 100); }

TEST_P(Planted, AnOverflowOfFp16) {
  options.plan.activations = DType::F16;
  expect_node_faults("inf", "Exp", 13);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Planted, testing::Values("vulkan", "cuda"), api_name);

}  // namespace
}  // namespace wg::capture
