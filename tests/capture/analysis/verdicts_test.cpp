// Faults, origins and diffs of recordings whose statistics were taken on the device. Each program is spelled out, and
// the expected passes are counted from it.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cfloat>
#include <numeric>
#include <random>

#include "capture/analysis/diff/diff.h"
#include "capture/analysis/diff/reference_diff.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/analysis/values/origin.h"
#include "engine/base/error.h"
#include "tests/capture/analysis/measured_example.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Array = MeasuredRecording::Array;

constexpr double kNan = NAN;
constexpr double kInf = INFINITY;

class Verdicts : public testing::Test {
 protected:
  const Reader& reader() {
    if (!reader_) {
      gpu.finish(exit_status);
      reader_.emplace(dir_ / "run.wgcap");
    }
    return *reader_;
  }

  // "severity kind pass" for each but the spreads.
  std::vector<std::string> verdicts() {
    found = list_faults(reader());
    std::vector<std::string> lines;
    for (const Fault& fault : found.faults) {
      if (fault.kind != "spread")
        lines.push_back(fmt::format("{} {} {}", name_of(fault.severity), fault.kind, fault.pass));
    }
    return lines;
  }

  std::vector<std::string> trace(const ElementPlace& place) {
    origin = find_origin(reader(), place);
    std::vector<std::string> names;
    names.reserve(origin.steps.size());
    for (const OriginStep& step : origin.steps) names.push_back(step.name);
    return names;
  }

  // A NaN in a padded row, which is then replaced. The two passes come at the same lines each time.
  Array* pad_and_mask(Array* x) {
    Array* mean = gpu.compute({"aten::div", {x}, 10}, {1, 2, kNan, kNan});
    return gpu.compute({"aten::where", {mean}, 11}, {1, 2, 0, 0});
  }

  // Passes 1 to 4 of a step in mixed precision, and 8 more that update the weights.
  void scaled_step(Array* x, const Reals& loss, const Reals& gradient) {
    Array* forward = gpu.compute({"aten::mm", {x}, 20, "net"}, loss, DType::F16);
    Array* narrow = gpu.compute({"aten::mm", {forward}, 20, "net", true}, gradient, DType::F16);
    Array* wide = gpu.compute({"aten::copy_", {narrow}, 20, "net", true}, gradient);
    gpu.compute({"aten::_amp_foreach_non_finite_check_and_unscale_", {wide}, 30}, {1});
    for (int i = 0; i < 8; ++i) gpu.compute({"aten::add", {x}, 31}, {1});
  }

  enum class Check { Test, Sum, None };
  // A step under a scaler of the program's own: passes 1 to 3, then any update.
  void own_step(Array* weights, const Reals& gradient, Check check, bool updates) {
    const bool is_spoilt = !std::isfinite(weights->elements[0]);
    Array* loss = gpu.compute({"aten::mm", {weights}, 20, "net"}, {is_spoilt ? kNan : 2}, DType::F16);
    Array* narrow = gpu.compute({"aten::mm", {loss}, 20, "net", true}, gradient, DType::F16);
    if (check == Check::Test) {
      gpu.compute({"aten::isfinite", {narrow}, 30}, {1}, DType::Bool);
    } else {
      Array* sum = gpu.compute({"aten::sum", {narrow}, 30}, {gradient[0]});
      if (check == Check::Sum) gpu.download(sum);
    }
    if (updates) gpu.compute_into(weights, {"aten::add_", {weights, narrow}, 31}, {gradient[0]});
  }

  // The last two of four elements are padding, whose NaNs a mask leaves out. The pass at line 11 may make more.
  void read_padding(const MeasuredRecording::Call& reader, const Reals& result) {
    MeasuredRecording::Call call = reader;
    call.inputs = {gpu.compute({"aten::div", {gpu.upload({1, 2, 0, 0})}, 10}, {1, 2, kNan, kNan})};
    gpu.download(gpu.compute({"aten::where", {gpu.compute(call, result)}, 12}, {result[0], result[1], 0, 0}));
  }

  TempDir dir_;
  MeasuredRecording gpu{dir_ / "run.wgcap"};
  std::string exit_status = "0";
  FaultList found;
  ValueOrigin origin;

 private:
  std::optional<Reader> reader_;
};

TEST_F(Verdicts, TheMakerIsBlamedThroughACopyAndHasItsPlace) {
  Array* roots = gpu.compute({"aten::sqrt", {gpu.upload({4, -1, 9})}, 41, "layers.3"}, {2, kNan, 3});
  gpu.download(gpu.compute({"aten::sum", {gpu.clone(roots)}, 42}, {kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
  EXPECT_THAT(found.faults[0].index, testing::Optional(ElementsAre(1)));
  EXPECT_THAT(found.faults[0].detail, HasSubstr("reach the host, from pass 2"));
  EXPECT_EQ(describe(PassSites(reader()).of(1)), "layers.3 › aten::sqrt, model.py:41");
  EXPECT_THAT(trace({2, 0}), ElementsAre("aten::sum", "copy from pool", "aten::sqrt"));
  EXPECT_EQ(origin.cause, ValueOrigin::Cause::Computed);
  EXPECT_THAT(origin.steps.back().index, testing::Optional(ElementsAre(1)));
}

// As in a Vulkan program, which reads its results through a mapped staging buffer.
TEST_F(Verdicts, ACopyThatNoPassReadsIsAResultThoughItsSourceIsDropped) {
  Array* roots = gpu.compute({"aten::sqrt", {gpu.upload({4, -1})}, 10}, {2, kNan});
  gpu.clone(roots);
  gpu.compute({"aten::where", {roots}, 11}, {2, 0});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
}

TEST_F(Verdicts, PaddingThatIsCopiedTwiceAndThenMaskedIsANote) {
  Array* mean = gpu.compute({"aten::div", {gpu.upload({1, 2, 0, 0})}, 10}, {1, 2, kNan, kNan});
  gpu.compute({"aten::where", {gpu.clone(gpu.clone(mean))}, 11}, {1, 2, 0, 0});
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1"));
}

TEST_F(Verdicts, AWorkspaceHandsANanOnWithinItsOperator) {
  Array* roots = gpu.compute({"aten::sqrt", {gpu.upload({-1})}}, {kNan});
  gpu.download(gpu.compute_in_two({"aten::mm", {roots}}, {kNan}));
  gpu.download(gpu.compute_in_two({"aten::mm", {gpu.upload({1e30})}}, {kInf}));
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1", "fault inf 5"));
  EXPECT_THAT(trace({3, 0}), ElementsAre("aten::mm", "aten::mm", "aten::sqrt"));
}

TEST_F(Verdicts, XlasTrialsAreLeftOut) {
  Array* made_up = gpu.compute({"RepeatBufferKernelImpl"}, {1, kNan});
  gpu.compute({"fusion", {made_up}}, {kNan});
  gpu.compute({"fusion", {gpu.upload({-1})}, 11}, {kNan});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 3"));
}

TEST_F(Verdicts, InductorsTrialsAreLeftOut) {
  const MeasuredRecording::Call root{"triton_poi_fused_sqrt_0", {gpu.upload({-1})}, 11};
  Array* output = gpu.allocate({0});
  const Reals zeros(1 << 18);
  Array* cache = gpu.allocate(zeros);
  for (int trial = 0; trial < 2; ++trial) {
    gpu.compute_into(cache, {"vectorized_elementwise_kernel<FillFunctor>"}, zeros);
    gpu.compute_into(output, root, {kNan});
  }
  gpu.compute_into(output, root, {kNan});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 5"));
}

TEST_F(Verdicts, PaddingInEveryIterationHidesNoLaterFault) {
  Array* x = gpu.upload({1, 2, 0, 0});
  Array* mean = gpu.allocate({0, 0, 0, 0});
  for (int i = 0; i < 1500; ++i) {
    gpu.compute_into(mean, {"aten::div", {x}, 10}, {1, 2, kNan, kNan});
    gpu.compute({"aten::where", {mean}, 11}, {1, 2, 0, 0});
  }
  Array* bad = gpu.compute({"aten::log", {x}, 12}, {kNan, 2, 1, 1});
  gpu.download(gpu.compute({"aten::where", {mean, bad}, 13}, {kNan, 2, 0, 0}));
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 3001"));
}

TEST_F(Verdicts, PaddingThatEscapesOnceIsAFaultOfThatIteration) {
  Array* x = gpu.upload({1, 2, 0, 0});
  pad_and_mask(x);
  gpu.download(gpu.compute({"aten::sum", {gpu.compute({"aten::div", {x}, 10}, {1, 2, kNan, kNan})}}, {kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 3"));
}

TEST_F(Verdicts, MasksMadeByArithmeticAreNotes) {
  Array* logs = gpu.compute({"aten::log", {gpu.upload({1, 0, 1, 0})}, 1}, {0, -kInf, 0, -kInf});
  Array* lowest = gpu.upload({0, -FLT_MAX, 0, -FLT_MAX});
  gpu.compute({"aten::copy_", {lowest}, 2}, {0, -kInf, 0, -kInf}, DType::F16);
  Array* scores = gpu.compute({"aten::add", {gpu.upload({3, 4, 5, 6}), logs}, 3}, {3, -kInf, 5, -kInf});
  gpu.compute({"aten::_softmax", {scores}, 4}, {0.1, 0, 0.9, 0});
  EXPECT_THAT(verdicts(), ElementsAre("note inf 1", "note inf 2", "note inf 3"));
  EXPECT_THAT(found.coverage.shortfall, IsEmpty());
}

TEST_F(Verdicts, ARowThatIsMaskedWholeIsTheSoftmaxsFault) {
  Array* scores = gpu.compute({"aten::masked_fill_", {gpu.upload({3, 4})}, 1}, {-kInf, -kInf});
  gpu.download(gpu.compute({"aten::_softmax", {scores}, 2}, {kNan, kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("note inf 1", "fault nan 2"));
  EXPECT_THAT(trace({2, 0}), ElementsAre("aten::_softmax"));
}

TEST_F(Verdicts, ALogarithmOfZeroThatBecomesNanIsTheFault) {
  Array* p = gpu.upload({0.5, 0, 0.5});
  gpu.download(
      gpu.compute({"aten::mul", {p, gpu.compute({"aten::log", {p}, 1}, {-0.7, -kInf, -0.7})}, 2}, {-0.3, kNan, -0.3}));
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 1"));
  EXPECT_THAT(trace({2, 0}), ElementsAre("aten::mul", "aten::log"));
}

TEST_F(Verdicts, AnFp16OverflowThatIsHiddenLaterIsAFault) {
  Array* squares = gpu.compute({"aten::pow", {gpu.upload({1, 300}, DType::F16)}, 1}, {1, kInf}, DType::F16);
  gpu.download(gpu.compute({"aten::rsqrt", {squares}, 2}, {1, 0}, DType::F16));
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 1"));
  EXPECT_THAT(found.faults[0].detail, HasSubstr("hides them"));
}

TEST_F(Verdicts, ANanThatChoosesATokenIsAFault) {
  gpu.compute({"aten::argmax", {gpu.compute({"aten::mm", {gpu.upload({1})}}, {1, kNan})}}, {1}, DType::I64);
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
}

TEST_F(Verdicts, AScalersSkippedStepIsANoteUnlessTheForwardPassOverflowed) {
  Array* x = gpu.upload({1}, DType::F16);
  scaled_step(x, {2}, {kInf});
  scaled_step(x, {2}, {kNan});
  scaled_step(x, {2}, {3});
  scaled_step(x, {kInf}, {kNan});
  EXPECT_THAT(verdicts(), ElementsAre("note skipped_step 2", "note skipped_step 14", "fault inf 37"));
}

TEST_F(Verdicts, ANanGradientThatNoScaleMendsIsAFault) {
  Array* x = gpu.upload({1}, DType::F16);
  for (int i = 0; i < 2; ++i) scaled_step(x, {2}, {kNan});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 2", "fault nan 14"));
}

TEST_F(Verdicts, AScalerThatTestsTheGradientsSkipsSteps) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {kInf, kInf, 3.0, kInf}) own_step(weights, {gradient}, Check::Test, gradient == 3);
  EXPECT_THAT(verdicts(), ElementsAre("note skipped_step 2", "note skipped_step 5", "note skipped_step 12"));
}

TEST_F(Verdicts, AScalerThatReadsTheirSumSkipsSteps) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {kInf, 3.0}) own_step(weights, {gradient}, Check::Sum, gradient == 3);
  EXPECT_THAT(verdicts(), ElementsAre("note skipped_step 2"));
}

TEST_F(Verdicts, AnOverflowThatIsTestedForAndUsedAllTheSameIsAFault) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {kInf, kNan}) own_step(weights, {gradient}, Check::Test, true);
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 2"));
}

TEST_F(Verdicts, AnOverflowThatIsOnlyPrintedIsAFault) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {kInf, 3.0, 3.0}) own_step(weights, {gradient}, Check::Sum, false);
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 2"));
}

TEST_F(Verdicts, AnOverflowThatEndsTheProgramIsAFault) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {3.0, kInf}) own_step(weights, {gradient}, Check::Test, gradient == 3);
  exit_status = "1";
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 6"));
}

TEST_F(Verdicts, AFirstOverflowThatTheLastStepLeavesUnusedIsAGap) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {3.0, kInf}) own_step(weights, {gradient}, Check::Test, gradient == 3);
  EXPECT_THAT(verdicts(), ElementsAre("warning inf 6"));
  EXPECT_THAT(found.coverage.shortfall, HasSubstr("last step"));
}

TEST_F(Verdicts, AnOverflowThatTheLastStepTestsAndUsesIsAFault) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {3.0, kInf}) own_step(weights, {gradient}, Check::Test, true);
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 6"));
}

// As in JAX, no module shows where a step begins. The unscaled gradient is tested, and then left or blended away.
TEST_F(Verdicts, AScalerWithoutModulesSkipsSteps) {
  Array* weights = gpu.upload({1});
  for (const double gradient : {kInf, kInf, 3.0}) {
    Array* wide = gpu.compute(
        {"divide", {gpu.compute({"multiply", {weights}, 20, "", true}, {gradient}, DType::F16)}, 21}, {gradient});
    gpu.compute({"isfinite", {wide}, 22}, {0}, DType::Bool);
    gpu.compute_into(weights, {"subtract", {weights, wide}, 23}, {1});
  }
  EXPECT_THAT(verdicts(), ElementsAre("note skipped_step 1", "note skipped_step 5"));
}

TEST_F(Verdicts, AForwardOverflowThatIsTestedForIsAFault) {
  for (const double value : {kInf, 3.0}) {
    Array* scaled =
        gpu.compute({"divide", {gpu.compute({"multiply", {gpu.upload({1})}, 20}, {value}, DType::F16)}, 21}, {value});
    gpu.compute({"isfinite", {scaled}, 22}, {0}, DType::Bool);
  }
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 1"));
}

TEST_F(Verdicts, NansThatAreReadAsIntegersAreHandedOn) {
  Array* mean = gpu.compute({"aten::div", {gpu.upload({1, 0})}, 10}, {1, kNan});
  Array* product = gpu.compute({"fusion", {gpu.view_as(mean, DType::U32)}, 11}, {2, kNan});
  gpu.download(gpu.compute({"aten::where", {product}, 12}, {2, 0}));
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1"));
}

TEST_F(Verdicts, NansThatTravelInAnIntegerTensorKeepTheirMaker) {
  Array* bits = gpu.view_as(gpu.compute({"aten::sqrt", {gpu.upload({1, -1})}, 10}, {1, kNan}), DType::I32);
  Array* packed = gpu.compute({"aten::bitwise_or", {bits}, 11}, bits->elements, DType::I32);
  gpu.download(gpu.compute({"aten::add", {gpu.view_as(packed, DType::F32)}, 12}, {2, kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
}

TEST_F(Verdicts, APassThatStoresANanAsAnIntegerIsItsMaker) {
  Array* bits = gpu.compute({"encode", {gpu.upload({1, -1})}, 10}, {0x3f800000, 0x7fc00000}, DType::I32);
  gpu.download(gpu.compute({"aten::add", {gpu.view_as(bits, DType::F32)}, 11}, {2, kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
  EXPECT_EQ(found.faults[0].moment, Moment::After);
  EXPECT_THAT(found.faults[0].detail, HasSubstr("as i32"));
}

TEST_F(Verdicts, ANanThatIsQuantisedToBytesIsAFault) {
  Array* roots = gpu.compute({"aten::sqrt", {gpu.upload({4, -1})}, 10}, {2, kNan});
  gpu.download(gpu.compute({"quantise", {roots}, 11}, {20, 0}, DType::I8));
  gpu.compute_into(roots, {"aten::zero_"}, {0, 0});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
}

// As a compiler fuses a scaler's step: the overflow turns to NaN, and a choice keeps the old weights.
TEST_F(Verdicts, InfinitiesThatAreLostAmongTheirNansAreNotHidden) {
  Array* weights = gpu.upload({1, 2});
  Array* gradient = gpu.compute({"multiply_fusion", {weights}, 1}, {kInf, 1}, DType::F16);
  Array* product = gpu.compute({"gemm_fusion", {gradient}, 2}, {kInf, kNan});
  Array* sum = gpu.compute({"add_fusion", {product}, 3}, {kNan, kNan});
  gpu.download(gpu.compute({"select_fusion", {weights, sum}, 4}, {1, 2}));
  EXPECT_THAT(verdicts(), ElementsAre("note inf 1"));
}

TEST_F(Verdicts, AnElementwisePassThatMakesNansBesidePaddingIsTheFault) {
  read_padding({.name = "aten::sqrt", .line = 11, .kernel = "at::native::vectorized_elementwise_kernel<4>"},
               {kNan, 1, kNan, kNan});
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 2"));
  EXPECT_EQ(std::ranges::find(found.faults, Severity::Fault, &Fault::severity)->count, 1);
}

TEST_F(Verdicts, AFusedElementwisePassThatMakesNansBesidePaddingIsTheFault) {
  read_padding({.name = "aten::add + aten::sqrt", .line = 11, .kernel = "triton_poi_fused_add_sqrt_0"},
               {kNan, 1, kNan, kNan});
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 2"));
}

TEST_F(Verdicts, APassThatMasksPaddingAndMakesANanElsewhereIsTheFault) {
  Array* mean = gpu.compute({"aten::div", {gpu.upload({1, 2, 0, 0})}, 10}, {1, 2, kNan, kNan});
  gpu.download(gpu.compute({.name = "aten::sqrt + aten::where", .inputs = {mean}, .kernel = "triton_poi_fused_0"},
                           {kNan, 1, 0, 0}));
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 2"));
}

TEST_F(Verdicts, PaddingThatASliceLeavesOutIsNotBlamedForALaterNan) {
  Array* mean = gpu.compute({"aten::div", {gpu.upload({1, 2, 0, 0})}, 10}, {1, 2, kNan, kNan});
  Array* roots =
      gpu.compute({.name = "aten::sqrt", .inputs = {mean}, .kernel = "at::native::vectorized_elementwise_kernel<4>"},
                  {kNan, 1, kNan, kNan});
  gpu.download(gpu.compute({"aten::sum", {gpu.first_of(roots, 2)}}, {kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 2"));
}

TEST_F(Verdicts, AnyPassThatMakesMoreNansThanUsualBesidePaddingIsTheFault) {
  read_padding({.name = "fused", .line = 11}, {1, 1, kNan, kNan});
  read_padding({.name = "fused", .line = 11}, {kNan, 1, kNan, kNan});
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 5"));
}

TEST_F(Verdicts, AFaultSaysWhereItMayBePaddingBeforeALaterOne) {
  read_padding({.name = "fused", .line = 11}, {kNan, 1, kNan, kNan});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
  EXPECT_THAT(found.faults[0].detail, testing::AllOf(HasSubstr("may be padding"), HasSubstr("from pass 2")));
  EXPECT_THAT(found.coverage.gaps, ElementsAre(testing::Field(&CoverageGap::first_pass, 2)));
}

TEST_F(Verdicts, LeftoversMatterOnlyOnceTheyAreUsed) {
  Array* cache = gpu.allocate({kNan, kNan, kNan, kNan});
  gpu.compute_into(cache, {"aten::index_copy_", {cache, gpu.upload({5})}, 1}, {5, kNan, kNan, kNan});
  gpu.compute({"aten::index_select", {cache}, 2}, {5});
  Array* unset = gpu.allocate({1, kNan});
  gpu.download(gpu.compute({"aten::add", {unset}, 3}, {2, kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1", "fault nan 3"));
  EXPECT_EQ(found.faults[1].moment, Moment::Before);
  EXPECT_THAT(trace({2, 1, Moment::Before, 3}), IsEmpty());
  EXPECT_EQ(origin.cause, ValueOrigin::Cause::Unwritten);
  EXPECT_THAT(trace({2, 1, Moment::Before, 0}), testing::Contains("aten::index_copy_"));
}

TEST_F(Verdicts, AStaleCacheBlockIsTracedToTheWarmUp) {
  Array* cache = gpu.upload({0, 0, 0, 0});
  Array* warm_up = gpu.compute({"aten::div", {gpu.upload({0})}, 1}, {kNan});
  gpu.compute_into(cache, {"aten::index_copy_", {warm_up}, 2}, {0, 0, 0, kNan});
  for (const double token : {1, 2, 3}) {
    gpu.compute_into(cache, {"aten::index_copy_", {gpu.upload({token})}, 2}, {token, 0, 0, kNan});
    gpu.download(gpu.compute({"aten::mm", {cache}, 3}, {token < 3 ? token : kNan}));
  }
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
  EXPECT_THAT(trace({8, 0}), ElementsAre("aten::mm", "aten::index_copy_", "aten::div"));
  EXPECT_EQ(origin.steps[1].pass, 2);
}

TEST_F(Verdicts, ACollectiveLeadsToTheRankThatMadeTheNan) {
  Array* sound = gpu.compute({"aten::mm", {gpu.upload({1})}}, {1, 2});
  gpu.compute_into(sound, {.name = "ncclDevKernel_AllReduce", .inputs = {sound}}, {2, kNan});
  Array* bad = gpu.compute({.name = "aten::sqrt", .inputs = {gpu.upload({1, -1})}, .queue = 1}, {1, kNan});
  gpu.compute_into(bad, {.name = "ncclDevKernel_AllReduce", .inputs = {bad}, .queue = 1}, {2, kNan});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 3"));
  EXPECT_THAT(trace({2, 0}), ElementsAre("ncclDevKernel_AllReduce", "aten::sqrt"));
}

TEST_F(Verdicts, ANanFromTheHostIsTracedToItsCopy) {
  gpu.download(gpu.compute({"aten::add", {gpu.upload({1, kNan})}}, {2, kNan}));
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1"));
  EXPECT_THAT(trace({1, 0}), ElementsAre("aten::add", "copy from the host"));
  EXPECT_EQ(origin.cause, ValueOrigin::Cause::Host);
  EXPECT_THROW(element_at_index(reader(), 1, 0, {2}), Error);
  EXPECT_THROW(find_origin(reader(), {1, 7}), Error);
}

TEST_F(Verdicts, WarningsComeBeforeTheNan) {
  Array* x = gpu.upload({1, 2});
  gpu.compute({"aten::mm", {x}, 1}, {1, 40000}, DType::F16);
  gpu.compute({"aten::mm", {x}, 2}, {300, 400}, DType::F8E4M3);
  gpu.compute({"aten::add", {x}, 3}, {-65504, 1}, DType::F16);
  gpu.compute({"aten::copy_", {gpu.upload({1e-9, 2e-9, 0.5, 1})}, 4}, {0, 0, 0.5, 1}, DType::F16);
  gpu.compute({"aten::relu", {gpu.upload({-1, -2, 0.5, 1})}, 5}, {0, 0, 0.5, 1}, DType::F16);
  EXPECT_THAT(verdicts(), ElementsAre("warning near_limit 1", "warning near_limit 2", "warning underflow 4"));
}

TEST_F(Verdicts, OnlyWhatGrowsByAFactorIsWarnedOf) {
  Array* x = gpu.upload({1});
  for (int step = 1; step <= 40; ++step) {
    gpu.compute({"aten::add", {x}, 1}, {1.0 * step * step});
    gpu.compute({"aten::mm", {x}, 2}, {step == 30 ? 1e6 : 1 + 1e-3 * step});
    gpu.compute({"aten::mul", {x}, 3}, {std::pow(1.5, step)});
  }
  ASSERT_THAT(verdicts(), ElementsAre(HasSubstr("warning growth")));
  EXPECT_EQ(found.faults[0].pass % 3, 0);
}

TEST_F(Verdicts, AReferenceStandsForTheLastOfSeveralCalls) {
  for (const double root : {4.0, 5.0, kNan}) gpu.compute({"root", {gpu.upload({1, 1})}, 1, "net"}, {root, root});
  for (const double doubled : {2.0, 3.0}) gpu.compute({"twice", {gpu.upload({1, 1})}, 2}, {doubled, doubled});
  const auto differs = [&](const std::string& name, double element) {
    const auto read = [&] { return tensor_from_reals(DType::F32, {2}, {element, element}); };
    return diff_reference(reader(), {{name, read}}, 1e-3).values.first.has_value();
  };
  EXPECT_TRUE(differs("root", 5));
  EXPECT_TRUE(differs("net", 5));
  EXPECT_TRUE(differs("twice", 2));
  EXPECT_FALSE(differs("twice", 3));
}

// Three layers of a norm, a product and a residual sum. Eager mode stores each step, and a compiler fuses some.
struct Network {
  bool is_compiled = false;
  double epsilon = 1e-6;  // Of the second layer.
  bool keeps_bytes = true;
  double jitter = 0;  // Of the last layer's product.
};

Reals write_network(const std::string& path, const Network& network) {
  constexpr size_t kWidth = 64;
  MeasuredRecording gpu(path, network.keeps_bytes);
  std::mt19937 random(1);
  const auto draw = [&] { return static_cast<double>(random() % 2001) / 1000 - 1; };
  Reals x(kWidth);
  std::ranges::generate(x, draw);
  Array* state = gpu.upload(x);
  for (int layer = 0; layer < 3; ++layer) {
    const std::string module = network.is_compiled ? "" : "layers." + std::to_string(layer);
    const auto run = [&](const std::string& name, const std::string& part, const std::vector<Array*>& inputs,
                         const Reals& result) {
      const std::string kernel = network.is_compiled ? "triton_" + name : name;
      return gpu.compute(
          {.name = name, .inputs = inputs, .module = module.empty() ? "" : module + part, .kernel = kernel}, result);
    };
    Reals squares = x;
    for (double& element : squares) element *= element;
    const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / kWidth;
    const double scale = 1 / std::sqrt(mean + (layer == 1 ? network.epsilon : 1e-6));
    std::vector<Array*> norm_inputs{state};
    if (!network.is_compiled)
      norm_inputs.push_back(run("rsqrt", ".norm", {run("pow", ".norm", {state}, squares)}, {scale}));
    Reals normed = x;
    for (double& element : normed) element *= scale;
    Reals product(kWidth);
    for (double& sum : product) {
      for (const double element : normed) sum += element * draw();
    }
    if (layer == 2) product[7] += network.jitter;
    Array* mixed = run("mm", ".mlp", {run("mul", ".norm", norm_inputs, normed)}, product);
    for (size_t i = 0; i < kWidth; ++i) x[i] += product[i] * std::abs(product[i]) / 32;
    state = run("add", "", {state, mixed}, x);
  }
  gpu.finish();
  return x;
}

ValueDiff diff_networks(const Network& a, const Network& b) {
  const TempDir dir;
  write_network(dir / "a.wgcap", a);
  write_network(dir / "b.wgcap", b);
  const Reader first(dir / "a.wgcap");
  const Reader second(dir / "b.wgcap");
  return diff_captures({&first, &second}).values;
}

TEST(ValueDiffs, AWrongEpsilonIsRankedFirstThoughNoKernelIsShared) {
  for (const bool keeps_bytes : {true, false}) {
    for (const double epsilon : {1e-2, 1.0}) {
      const ValueDiff values = diff_networks({.keeps_bytes = keeps_bytes}, {true, epsilon, keeps_bytes});
      ASSERT_FALSE(values.ranked.empty());
      EXPECT_EQ(values.ranked[0].sites[kA].scope, "layers.1.norm › mul") << keeps_bytes << epsilon;
      EXPECT_FALSE(values.nondeterministic);
    }
  }
  const ValueDiff same = diff_networks({}, {.is_compiled = true});
  EXPECT_EQ(same.compared, 9);
  EXPECT_EQ(same.differing + same.missing, 0);
}

TEST(ValueDiffs, ALargeLaterErrorOutranksASmallFirstOne) {
  const ValueDiff values = diff_networks({}, {.epsilon = 1e-3, .jitter = 10});
  EXPECT_EQ(values.first->sites[kA].scope, "layers.1.norm › rsqrt");
  EXPECT_EQ(values.ranked[0].sites[kA].scope, "layers.2.mlp › mm");
}

TEST(ValueDiffs, TheFirstKernelWhoseInputsAgreeAndWhoseOutputDoesNotIsNamed) {
  const ValueDiff values = diff_networks({.keeps_bytes = false}, {.keeps_bytes = false, .jitter = 1e-5});
  ASSERT_TRUE(values.nondeterministic);
  EXPECT_EQ(values.nondeterministic->sites[kA].scope, "layers.2.mlp › mm");
  EXPECT_TRUE(values.are_its_inputs_compared);
  EXPECT_FALSE(diff_networks({}, {}).nondeterministic);
}

TEST(ValueDiffs, AReferenceNamesModules) {
  const TempDir dir;
  Reals output = write_network(dir / "run.wgcap", {});
  for (double& element : output) element /= 1.25;
  const auto read = [&] { return tensor_from_reals(DType::F64, {8, 8}, output); };
  const ReferenceDiff diff =
      diff_reference(Reader(dir / "run.wgcap"), {{"layers.2", read}, {"layers.9", read}}, std::nullopt);
  EXPECT_THAT(diff.unknown, ElementsAre("layers.9"));
  ASSERT_TRUE(diff.values.first);
  EXPECT_NEAR(diff.values.first->error, 0.25, 1e-6);
}

}  // namespace
}  // namespace wg::capture
