// Every elementwise primitive, and the statistics kernel, on the values that break naive kernels.
#include <cfloat>

#include "engine/reference/reference.h"
#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

using enum ScalarOp;

const std::vector<double> kSpecial{NAN, INFINITY, -INFINITY, 0.0,  -0.0,  1,    -1,  0.5,  -0.5, 2,      -2,   3,
                                   2.5, -3.5,     1e-3,      1.01, 1e-20, 7.25, -12, 88.5, -100, 1000.5, 1e20, -1e20};

bool agrees(double actual, double exact) {
  const double expected = round_to(DType::F32, exact);
  if (!std::isfinite(expected) || !std::isfinite(actual))
    return actual == expected || (std::isnan(actual) && std::isnan(expected));
  return std::abs(actual - expected) <=
         2e-5 * std::abs(expected) + 4e-7 * (std::abs(expected) > 1e-6 ? 1 : 1e-3) + FLT_MIN;
}

TEST_P(OnDevice, EveryFloatOperationKeepsSpecialValues) {
  const auto count = static_cast<int64_t>(kSpecial.size());
  const ValueId x = b.broadcast(input(tensor_from_reals(DType::F32, {count, 1}, kSpecial)), {count, count});
  const ValueId y = input(tensor_from_reals(DType::F32, {count}, kSpecial));
  std::vector<ValueId> outputs;
  for (int op = static_cast<int>(Neg); op <= static_cast<int>(LessEqual); ++op) {
    const auto scalar = static_cast<ScalarOp>(op);
    if (scalar != Not) outputs.push_back(arity_of(scalar) == 1 ? b.apply(scalar, {x}) : b.apply(scalar, {x, y}));
  }
  // With a literal, a compiler is tempted to simplify.
  for (const ScalarOp op : {Mul, Max, Pow})
    outputs.push_back(b.apply(op, {x, b.scalar(DType::F32, op == Pow ? 3 : 0)}));
  outputs.push_back(b.apply(Sub, {x, x}));
  outputs.push_back(b.apply(Where, {b.apply(Less, {x, y}), x, y}));
  outputs.push_back(b.apply(Dequantize, {b.cast(b.apply(IsInf, {x}), DType::U8), y, b.scalar(DType::U8, 1)}));
  for (const DType dtype : {DType::F16, DType::BF16, DType::F8E4M3, DType::F8E5M2, DType::Bool})
    outputs.push_back(b.cast(x, dtype));

  const auto runner = load(outputs);
  runner->run(false);
  const std::vector<Tensor> actual = runner->outputs();
  const std::vector<Tensor> expected =
      evaluate(graph, {{graph.inputs[0], inputs[0]}, {graph.inputs[1], inputs[1]}}, outputs);
  for (size_t output = 0; output < outputs.size(); ++output) {
    const ScalarOp op = graph[outputs[output]].as<Elementwise>()->op;
    int wrong = 0;
    for (int64_t i = 0; i < count * count && wrong < 3; ++i) {
      if (agrees(actual[output].real(i), expected[output].real(i))) continue;
      ++wrong;
      ADD_FAILURE() << name_of(op) << "(" << kSpecial[i / count] << ", " << kSpecial[i % count] << ") gave "
                    << actual[output].real(i) << ", not " << expected[output].real(i);
    }
  }
}

TEST_P(OnDevice, EveryF64OperationKeepsItsDigitsAndSpecialValues) {
  std::vector<double> values = kSpecial;
  values.insert(values.end(), {0.1, -0.3, 1.9, 2.1, 5.5, 700, -700, 1e300, -1e-300, 0x1p52 + 1, 1 + 0x1p-40});
  const int64_t count = std::ssize(values);
  const ValueId x = b.broadcast(input(tensor_from_reals(DType::F64, {count, 1}, values)), {count, count});
  const ValueId y = input(tensor_from_reals(DType::F64, {count}, values));
  std::vector<ValueId> outputs;
  for (int op = static_cast<int>(Neg); op <= static_cast<int>(LessEqual); ++op) {
    const auto scalar = static_cast<ScalarOp>(op);
    if (scalar != Not) outputs.push_back(arity_of(scalar) == 1 ? b.apply(scalar, {x}) : b.apply(scalar, {x, y}));
  }
  outputs.push_back(b.apply(Mul, {x, b.scalar(DType::F64, 0)}));

  const auto runner = load(outputs);
  runner->run(false);
  const std::vector<Tensor> actual = runner->outputs();
  const std::vector<Tensor> expected =
      evaluate(graph, {{graph.inputs[0], inputs[0]}, {graph.inputs[1], inputs[1]}}, outputs);
  for (size_t output = 0; output < outputs.size(); ++output) {
    const ScalarOp op = graph[outputs[output]].as<Elementwise>()->op;
    // The reference's GELU cancels in its tail.
    const double floor = op == Gelu || op == GeluTanh ? 1e-15 : DBL_MIN;
    for (int64_t i = 0, wrong = 0; i < count * count && wrong < 3; ++i) {
      const double found = actual[output].real(i);
      const double wanted = expected[output].real(i);
      const bool is_near = std::isfinite(wanted) && std::abs(found - wanted) <= 2e-13 * std::abs(wanted) + floor;
      if (is_near || found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
      ++wrong;
      ADD_FAILURE() << name_of(op) << "(" << values[i / count] << ", " << values[i % count] << ") gave " << found
                    << ", not " << wanted;
    }
  }
}

TEST_P(OnDevice, IntegersKeepTheirFullRangeAndWrap) {
  for (const DType dtype : {DType::I64, DType::I32, DType::I8, DType::U8, DType::U32}) {
    const std::vector<int64_t> values{
        0, 1, -1, 2, -7, 127, -128, INT32_MAX, INT32_MIN, (int64_t{1} << 53) + 1, INT64_MAX, INT64_MIN};
    const ValueId x = b.broadcast(input(tensor_from_integers(dtype, {12, 1}, values)), {12, 12});
    const ValueId y = input(tensor_from_integers(dtype, {12}, values));
    std::vector<ValueId> parts;
    for (const ScalarOp op : {Neg, Abs, Sign, Relu}) parts.push_back(b.apply(op, {x}));
    for (const ScalarOp op : {Add, Sub, Mul, Div, Pow, Min, Max, Mod, Fmod}) parts.push_back(b.apply(op, {x, y}));
    const ValueId less = b.apply(Less, {x, y});
    const ValueId other = b.apply(Not, {b.apply(Equal, {x, b.scalar(dtype, 1)})});
    for (const ScalarOp op : {And, Or, Xor}) parts.push_back(b.cast(b.apply(op, {less, other}), dtype));
    const ValueId all = b.concat(parts, 0);

    const auto runner = load({all});
    runner->run(false);
    const size_t last = inputs.size() - 1;
    const Tensor expected =
        evaluate(graph, {{graph.inputs[last - 1], inputs[last - 1]}, {graph.inputs[last], inputs[last]}}, {all})[0];
    const Tensor actual = runner->outputs()[0];
    for (int64_t i = 0; i < expected.count(); ++i) {
      ASSERT_EQ(actual.integer(i), expected.integer(i))
          << name_of(dtype) << " operation " << i / 144 << " of " << values[i / 12 % 12] << ", " << values[i % 12];
    }
  }
}

TEST_P(OnDevice, StatisticsMatchTheHostsForEveryType) {
  if (target.language == Language::Glsl) target.limits.page_bytes = 4096;
  std::vector<double> values = kSpecial;
  values.insert(values.end(), 40, -FLT_MAX);
  while (values.size() < 2001) values.push_back(static_cast<double>(generator() % 200) - 100);
  std::vector<ValueId> outputs;
  for (const DType dtype :
       {DType::F64, DType::F32, DType::F16, DType::F8E4M3, DType::I64, DType::I32, DType::I8, DType::U4, DType::Bool}) {
    std::vector<double> own = values;
    if (!is_float(dtype)) std::erase_if(own, [](double value) { return !(std::abs(value) < 1e6); });
    outputs.push_back(b.cast(b.cast(input(tensor_from_reals(dtype, {std::ssize(own)}, own)), DType::BF16), DType::F32));
  }
  const auto runner = load(outputs);
  std::vector<Probe> probes = probe_everything(runner->program());
  std::erase_if(probes, [](const Probe& probe) { return probe.after; });
  ASSERT_EQ(probes.size(), inputs.size());
  const auto compare = [&](size_t probe, const TensorStats& actual) {
    const TensorStats expected = compute_stats(inputs[probe]);
    SCOPED_TRACE(name_of(inputs[probe].dtype));
    EXPECT_EQ(std::tie(actual.min, actual.max, actual.nan_count, actual.inf_count, actual.zero_count, actual.hash),
              std::tie(expected.min, expected.max, expected.nan_count, expected.inf_count, expected.zero_count,
                       expected.hash));
    EXPECT_NEAR(actual.mean, expected.mean, 1e-5 * std::abs(expected.mean));
  };
  runner->observe(probes, {compare, {}});
}

}  // namespace
}  // namespace wg
