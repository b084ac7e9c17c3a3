// Faults that leave no NaN or Inf in memory: overflows inside a group or behind another, and bad indices.
#include "resources/samples/model_writer.h"
#include "tests/capture/sources/model/recording.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class HiddenFaults : public OnEachApi {
 protected:
  HiddenFaults() { options.model_path = dir / "model.onnx"; }

  std::string given(const std::string& name, const Shape& shape, const std::vector<double>& values) {
    write_tensor_proto(options.import.input_files[name] = dir / (name + ".pb"),
                       tensor_from_reals(dtype, shape, values));
    return model.input(name, dtype, {shape.begin(), shape.end()});
  }
  std::string constant(const std::string& name, const Shape& shape, const std::vector<double>& values) {
    return model.initializer(name, tensor_from_reals(dtype, shape, values));
  }
  // Indices that pass through floats, so that only a run can tell them.
  std::string computed_indices(const Shape& shape, const std::vector<double>& values) {
    return model.node("indices", "Cast", {given("places", shape, values)}, {{"to", 7}});
  }
  void finish(const std::string& output) {
    model.output(output);
    model.save(options.model_path);
  }
  void add_rms_norm(double outlier) {
    const std::string x = given("x", {2, 4}, {1, 2, 3, 4, 1, outlier, 1, 1});
    model.node("square", "Pow", {x, constant("two", {}, {2})});
    model.node("mean", "ReduceMean", {"square", model.integers("axes", {-1})});
    model.node("root", "Sqrt", {model.node("padded", "Add", {"mean", constant("epsilon", {}, {1e-6})})});
    finish(model.node("normal", "Div", {x, "root"}));
  }

  // As "kind node", which must be the same fused or not, and with --check or without.
  std::vector<std::string> verdict(Severity least = Severity::Fault) {
    std::vector<std::vector<std::string>> verdicts;
    for (const auto& [unfused, check] : {std::pair{false, false}, {false, true}, {true, false}}) {
      options.plan.no_fuse.assign(unfused ? 1 : 0, "*");
      options.check = check;
      std::vector<std::string>& found = verdicts.emplace_back();
      for (const Fault& fault : record_faults(least)) found.push_back(fault.kind + " " + node_name(fault));
    }
    options.plan.no_fuse.clear();
    EXPECT_THAT(verdicts, testing::Each(verdicts[0]));
    return verdicts[0];
  }

  ModelWriter model;
  DType dtype = DType::F32;
};

TEST_P(HiddenFaults, AnFp16ModelThatOverflowsInsideAGroupIsFaulty) {
  dtype = DType::F16;
  add_rms_norm(9000);
  EXPECT_THAT(verdict(), ElementsAre("inf square"));
  options.values.keep = Keep::Stats;
  const Fault fault = record_faults().at(0);
  EXPECT_EQ(fault.index, (Shape{1, 1}));
  EXPECT_EQ(fault.count, 1);
  EXPECT_THAT(fault.detail, HasSubstr("8.1e+07"));
  EXPECT_THAT(fault.fixes, ElementsAre(ElementsAre("--keep-fp32", "square")));

  options.plan.keep_fp32 = {"square"};
  EXPECT_THAT(record_faults(), IsEmpty());
  EXPECT_NEAR(record_model(options).outputs[0].real(5), 2, 1e-2);
}

// 300 squared is too large, but the mean of the squares is not, so the fused kernel's result is right.
TEST_P(HiddenFaults, AValueThatOnlyWiderArithmeticSavesIsAFault) {
  dtype = DType::F16;
  add_rms_norm(300);
  EXPECT_THAT(verdict(), ElementsAre("inf square"));
  options.device = "cpu";
  EXPECT_THAT(verdict(), ElementsAre("inf square"));
}

TEST_P(HiddenFaults, PrecisionFp16HoldsEveryNodeToFp16) {
  add_rms_norm(9000);
  EXPECT_THAT(verdict(), IsEmpty());
  options.plan.activations = DType::F16;
  EXPECT_THAT(verdict(), ElementsAre("inf square"));
}

TEST_P(HiddenFaults, AnFp32OverflowInsideAGroupIsAFaultToo) {
  add_rms_norm(1e20);
  options.check = false;
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(node_name(faults[0]), "square");
}

TEST_P(HiddenFaults, AValueThatFitsIsNoFault) {
  dtype = DType::F16;
  add_rms_norm(255);
  EXPECT_THAT(verdict(), IsEmpty());
}

TEST_P(HiddenFaults, ADivisorThatFp16RoundsToZeroIsAFault) {
  dtype = DType::F16;
  const std::string x = given("x", {2}, {1, 1e-4});
  finish(model.node("ratio", "Div", {x, model.node("square", "Mul", {x, x})}));
  EXPECT_THAT(verdict(), ElementsAre("inf ratio"));
}

TEST_P(HiddenFaults, OverflowsInSeriesAreAllListed) {
  std::string x = given("x", {1, 2}, {100, 100});
  constant("up", {2, 2}, {400, 400, 400, 400});
  constant("down", {2, 2}, {1 / 1600.0, 1 / 1600.0, 1 / 1600.0, 1 / 1600.0});
  for (const std::string name : {"a", "b", "c"})
    x = model.node(name + "_down", "MatMul", {model.node(name, "MatMul", {x, "up"}), "down"});
  finish(x);
  options.plan.activations = DType::F16;
  EXPECT_THAT(verdict(), ElementsAre("inf a", "inf b", "inf c"));
}

TEST_P(HiddenFaults, AnOverflowThatAWhereLeavesOutIsOnlyAWarning) {
  dtype = DType::F16;
  const std::string x = given("x", {2}, {1, 30});
  model.node("soft", "Log", {model.node("sum", "Add", {model.node("exp", "Exp", {x}), constant("one", {}, {1})})});
  finish(model.node("softplus", "Where", {model.node("big", "Greater", {x, constant("ten", {}, {10})}), x, "soft"}));
  EXPECT_THAT(verdict(), IsEmpty());
  EXPECT_THAT(verdict(Severity::Warning), ElementsAre("inf exp"));
}

TEST_P(HiddenFaults, AGatherOutOfRangeNamesItsNodeIndexAndBound) {
  finish(model.node("lookup", "Gather", {constant("table", {3}, {1, 2, 3}), computed_indices({2, 2}, {-3, 2, 7, -4})}));
  EXPECT_THAT(verdict(), ElementsAre("out_of_range lookup"));
  const Fault fault = record_faults().at(0);
  EXPECT_EQ(fault.tensor, "indices");
  EXPECT_EQ(fault.index, (Shape{1, 0}));
  EXPECT_EQ(fault.count, 2);
  EXPECT_THAT(fault.detail, HasSubstr("index 7 is outside an axis of 3 entries"));
}

TEST_P(HiddenFaults, IndicesAtBothEndsAreNoFault) {
  finish(model.node("lookup", "Gather", {constant("table", {3}, {1, 2, 3}), computed_indices({2}, {-3, 2.9})}));
  EXPECT_THAT(verdict(), IsEmpty());
}

TEST_P(HiddenFaults, AScatterOutOfRangeOverwritesNothing) {
  finish(model.node("put", "ScatterElements",
                    {given("data", {3}, {1, 2, 3}), computed_indices({2}, {0, 3}), constant("new", {2}, {8, 9})}));
  EXPECT_THAT(verdict(), ElementsAre("out_of_range put"));
  EXPECT_EQ(relative_l2_error(record_model(options).outputs[0], tensor_from_reals(dtype, {3}, {8, 2, 3})), 0);
}

// As a flat position, (0, 2) would be that of (1, 0).
TEST_P(HiddenFaults, EachAxisOfATupleHasItsOwnBound) {
  finish(model.node(
      "put", "ScatterND",
      {given("data", {2, 2}, {1, 2, 3, 4}), computed_indices({2, 2}, {1, 1, 0, 2}), constant("new", {2}, {8, 9})}));
  EXPECT_THAT(verdict(), ElementsAre("out_of_range put"));
  EXPECT_EQ(record_faults().at(0).index, (Shape{1, 1}));
  EXPECT_EQ(relative_l2_error(record_model(options).outputs[0], tensor_from_reals(dtype, {4}, {1, 2, 3, 8})), 0);
}

INSTANTIATE_TEST_SUITE_P(Gpu, HiddenFaults, testing::Values("vulkan", "cuda"), api_name);

}  // namespace
}  // namespace wg::capture
