// What is a fault and what is not, on small models whose answers are known.
#include <regex>

#include "resources/samples/model_writer.h"
#include "tests/capture/sources/model/recording.h"

namespace wg::capture {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

class Faults : public OnEachApi {
 protected:
  Faults() { options.model_path = dir / "model.onnx"; }

  std::string given(const std::string& name, const Shape& shape, const std::vector<double>& values) {
    write_tensor_proto(options.import.input_files[name] = dir / (name + ".pb"),
                       tensor_from_reals(DType::F32, shape, values));
    return model.input(name, DType::F32, {shape.begin(), shape.end()});
  }
  std::string constant(const std::string& name, const Shape& shape, const std::vector<double>& values) {
    return model.initializer(name, tensor_from_reals(DType::F32, shape, values));
  }
  void finish(const std::vector<std::string>& outputs) {
    for (const std::string& output : outputs) model.output(output);
    model.save(options.model_path);
  }

  ModelWriter model;
};

TEST_P(Faults, EveryOverflowIsListedAndKeepingFp32FixesIt) {
  const std::string x = given("x", {2, 2}, {1, 300, 2, 1});
  const std::string up = model.node("up", "MatMul", {x, constant("w", {2, 2}, {1, 0, 0, 300})});
  const std::string down = model.node("down", "MatMul", {up, constant("v", {2, 1}, {40000, 1e-3})});
  const std::string last = model.node("last", "MatMul", {down, constant("u", {1, 1}, {1e-3})});
  finish({model.node("squash", "Tanh", {last})});
  options.plan.activations = DType::F16;
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 2);
  EXPECT_EQ(node_name(faults[0]), "up");
  EXPECT_EQ(faults[0].index, (Shape{0, 1}));
  EXPECT_THAT(faults[0].detail, testing::AllOf(HasSubstr("90000"), HasSubstr("finite again")));
  EXPECT_THAT(faults[0].advice, HasSubstr("--keep-fp32 up"));
  EXPECT_THAT(faults[0].fixes, testing::ElementsAre(testing::ElementsAre("--keep-fp32", "up")));
  // The first row only hands its Inf on; the second makes 80,000.
  EXPECT_EQ(node_name(faults[1]), "down");
  EXPECT_EQ(faults[1].index, (Shape{1, 0}));
  EXPECT_EQ(faults[1].count, 1);

  options.plan.keep_fp32 = {"up", "d*"};
  EXPECT_THAT(record_faults(), IsEmpty());
}

TEST_P(Faults, ANodeThatIsHandedNansIsNamedForThoseItMakesInsideAGroup) {
  const std::string first = model.node("first", "Sqrt", {given("x", {3}, {-1, 1, 9})});
  const std::string second =
      model.node("second", "Sqrt", {model.node("less", "Sub", {first, constant("two", {}, {2})})});
  finish({first, model.node("test", "Greater", {second, "two"})});
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 2);
  EXPECT_EQ(node_name(faults[1]), "second");
  EXPECT_EQ(faults[1].index, Shape{1});
  EXPECT_EQ(faults[1].count, 1);
}

// Whether a device keeps denormals is its own affair, but a result is right or has a fault that says why it is not.
TEST_P(Faults, AResultThatFlushedDenormalsChangeIsAFault) {
  finish({model.node("up", "Mul", {given("x", {3}, {1, 0x1p-130, 0}), constant("c", {}, {0x1p100})})});
  const bool keeps = record_model(options).outputs[0].real(1) == 0x1p-30;
  EXPECT_EQ(record_faults().size(), keeps ? 0 : 1);

  options.edit = [](Program& program) {
    std::string& text = program.passes[0].source.text;
    text = std::regex_replace(text, std::regex(R"(1\.2676506e\+30f)"), "1.2676506e+30f * (x0 < 1e-38f ? 0.0f : 1.0f)");
  };
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].index, Shape{1});
  EXPECT_THAT(faults[0].detail, HasSubstr("for zero"));
}

TEST_P(Faults, ATensorNearTheLimitGetsAWarning) {
  finish({model.node("big", "Mul", {given("x", {2}, {1, -200}), constant("c", {}, {200})})});
  options.plan.activations = DType::F16;
  const std::vector<Fault> faults = record_faults(Severity::Note);
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].kind, "near_limit");
  EXPECT_EQ(faults[0].severity, Severity::Warning);
}

TEST_P(Faults, MasksAndPaddingAreNoFaultsFusedOrNot) {
  const std::string x = given("x", {1, 2, 2}, {1, 2, 3, 4});
  const std::string masked = model.node("masked", "Add", {x, given("mask", {2, 2}, {0, -INFINITY, 0, 0})});
  const std::string lowest = constant("lowest", {2}, {0, -3.4e38});
  const std::string twice = model.node("twice", "Add", {model.node("once", "Add", {masked, lowest}), lowest});
  const std::string top = model.node("top", "ReduceMax", {twice, model.integers("axes", {-1})});
  finish({model.node("soft", "Softmax", {masked}),
          model.node("spelled", "Exp", {model.node("shifted", "Sub", {twice, top})}),
          model.node("pool", "MaxPool", {x}, {{"kernel_shape", Shape{2}}, {"pads", Shape{1, 1}}})});
  options.check = true;
  for (const bool unfused : {false, true}) {
    options.plan.no_fuse.assign(unfused ? 1 : 0, "*");
    options.plan.activations = unfused ? DType::F16 : DType::F32;
    EXPECT_THAT(record_faults(), IsEmpty());
  }
}

TEST_P(Faults, ARowThatIsAllMaskedMakesNansInTheSoftmax) {
  const std::string mask = given("mask", {2, 2}, {0, -INFINITY, -INFINITY, -INFINITY});
  finish({model.node("soft", "Softmax", {model.node("masked", "Add", {given("x", {2, 2}, {1, 2, 3, 4}), mask})})});
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(node_name(faults[0]), "soft");
  EXPECT_EQ(faults[0].index, (Shape{1, 0}));
  EXPECT_EQ(faults[0].count, 2);
}

TEST_P(Faults, ANanThatIsSelectedAwayIsNotBlamedForAnother) {
  const std::string x = given("x", {3}, {-1, 4, 9});
  const std::string safe =
      model.node("safe", "Where",
                 {model.node("negative", "Less", {x, constant("zero", {}, {0})}), x, model.node("root", "Sqrt", {x})});
  finish({model.node("ratio", "Div", {safe, model.node("less", "Sub", {x, constant("nine", {}, {9})})})});
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(node_name(faults[0]), "ratio");
  EXPECT_EQ(faults[0].kind, "inf");
  ASSERT_EQ(faults[0].operands.size(), 2);
  EXPECT_EQ(faults[0].operands[0].value, 3);
  EXPECT_EQ(faults[0].operands[1].name, "less");
}

TEST_P(Faults, ANanInAnInputIsTheInputsFault) {
  finish({model.node("soft", "Softmax", {model.node("exp", "Exp", {given("x", {3}, {0, NAN, 1})})})});
  const std::vector<Fault> faults = record_faults(Severity::Note);
  ASSERT_EQ(faults.size(), 2);
  EXPECT_EQ(faults[0].tensor, "x");
  EXPECT_EQ(faults[0].moment, Moment::Before);
  EXPECT_EQ(faults[1].kind, "spread");
}

TEST_P(Faults, AnOverflowJustBeforeASoftmaxIsNoMask) {
  finish({model.node("soft", "Softmax",
                     {model.node("ratio", "Div", {given("x", {2}, {-1, 1}), given("y", {2}, {0, 1})})})});
  options.plan.no_fuse = {"*"};
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(node_name(faults[0]), "ratio");
}

TEST_P(Faults, InfinitiesThatHideOrBoundNothingAreNoFaults) {
  const std::string x = given("x", {2}, {1, 2});
  const std::string masked = model.node("masked", "Add", {x, constant("mask", {2}, {0, -INFINITY})});
  finish({model.node("top", "ReduceMax", {masked}), model.node("log", "LogSoftmax", {masked}),
          model.node("capped", "Min", {x, constant("cap", {2}, {0.5, INFINITY})})});
  options.check = true;
  EXPECT_THAT(record_faults(), IsEmpty());
}

TEST_P(Faults, ANanFromConstantsAloneIsStillItsNodes) {
  finish(
      {model.node("sum", "Add", {given("x", {2}, {1, 2}), model.node("log", "Log", {constant("w", {2}, {1, -1})})})});
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(node_name(faults[0]), "log");
  EXPECT_EQ(faults[0].operands.at(0).name, "w");
}

TEST_P(Faults, QuantisationDriftsButBlamesNoKernel) {
  options.model_path = WG_SAMPLES "/transformer.onnx";
  options.plan.weights = WeightFormat{DType::I4};
  options.check = true;
  EXPECT_THAT(record_faults(), IsEmpty());
  const Comparison last = Reader(options.capture_path).comparisons().back();
  EXPECT_LT(last.local_error, 1e-5);
  EXPECT_GT(last.accumulated_error, 1e-3);
}

TEST_P(Faults, AKernelThatChangesWithEachRunIsUnstableWithoutCheck) {
  finish({model.node("twice", "Add", {given("x", {2}, {1, 2}), "x"})});
  options.edit = [](Program& program) {
    std::string& text = program.passes[0].source.text;
    text.replace(text.find("= results[0];"), 13,
                 "= (output0[i] >= 0.0f && output0[i] < 1000.0f ? output0[i] : 0.0f) + 1.0f;");
    if (const size_t at = text.find("writeonly"); at != std::string::npos) text.erase(at, 9);
  };
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].kind, "unstable");
}

INSTANTIATE_TEST_SUITE_P(Gpu, Faults, testing::Values("vulkan", "cuda"), api_name);

}  // namespace
}  // namespace wg::capture
