// Packed weights on every device, against decodings that are worked out here.
#include "engine/plan/weights.h"

#include <array>
#include <cmath>
#include <numeric>

#include "engine/graph/decoding.h"
#include "engine/reference/reference.h"
#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

struct Expectation {
  DType dtype;
  double error;  // for uniform weights, about one and a half times the error of rounding to the format's steps
};
constexpr std::array<Expectation, 6> kFormats{{{DType::F16, 4e-4},
                                               {DType::BF16, 3.2e-3},
                                               {DType::I8, 7e-3},
                                               {DType::F8E4M3, 4e-2},
                                               {DType::I4, 0.12},
                                               {DType::F4E2M1, 0.16}}};

Tensor uniform(std::mt19937& generator, const Shape& shape) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = static_cast<double>(generator()) * 0x1p-31 - 1;
  return tensor_from_reals(DType::F32, shape, values);
}

ValueId named(Graph& graph, const std::string& name, Tensor tensor) {
  const ValueId id = Builder(graph).constant(std::move(tensor));
  graph.values[id].name = name;
  return id;
}

const Tensor& given(const Program& program, const std::string& name) {
  for (const ProgramTensor& tensor : program.tensors) {
    if (tensor.stored.name == name) return program.given.at(tensor.value);
  }
  throw std::runtime_error("no tensor " + name);
}

// The weight, seen as [outer, length, inner] with blocks along the length.
Tensor decode_here(const Program& program, const std::string& name, const Rows& rows, int64_t block) {
  const Tensor& codes = given(program, name);
  if (bits_of(codes.dtype) == 16) return convert(codes, DType::F32);
  const Tensor& scales = given(program, name + ".scales");
  const int64_t blocks = divide_up(rows.length, block);
  EXPECT_EQ(scales.count(), rows.outer * blocks * rows.inner) << name;
  std::vector<double> values;
  for (int64_t o = 0; o < rows.outer; ++o) {
    for (int64_t l = 0; l < rows.length; ++l) {
      for (int64_t i = 0; i < rows.inner; ++i)
        values.push_back(codes.real(std::ssize(values)) * scales.real((o * blocks + l / block) * rows.inner + i));
    }
  }
  return tensor_from_reals(DType::F32, codes.shape, values);
}

TEST_P(OnDevice, PackedWeightsMatchTheirDecodingAndStayNearTheOriginal) {
  constexpr int64_t kBlock = 16;
  const ValueId right = named(graph, "right", uniform(generator, {37, 21}));
  const ValueId table = named(graph, "table", uniform(generator, {23, 37}));
  const ValueId filters = named(graph, "filters", uniform(generator, {5, 3, 3, 3}));
  const ValueId spreading = named(graph, "spreading", uniform(generator, {19, 3, 3}));
  const std::map<ValueId, Rows> summed{
      {right, {1, 37, 21}}, {table, {23, 37, 1}}, {filters, {5, 27, 1}}, {spreading, {1, 19, 9}}};
  const ValueId x = random({9, 37});
  const std::vector<ValueId> outputs{
      b.matmul(x, right), b.take(table, random_integers({11}, 0, 22), 0), b.matmul(x, b.transpose(table, {1, 0})),
      b.add(Conv{{1, 1}, {1, 1}, {0, 0}}, {random({2, 3, 7, 7}), filters}, DType::F32, {2, 5, 5, 5}),
      b.add(Conv{{1}, {1}, {0}, 1, true}, {random({2, 19, 20}), spreading}, DType::F32, {2, 3, 22})};
  TensorMap known;
  for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
  const std::vector<Tensor> original = evaluate(graph, known, outputs);

  for (const Expectation& format : kFormats) {
    SCOPED_TRACE(name_of(format.dtype));
    options.weights = {format.dtype, kBlock};
    const auto runner = load(outputs);
    const Program& program = runner->program();
    for (const auto& [id, rows] : summed) {
      EXPECT_EQ(given(program, graph[id].name).dtype, format.dtype);
      known[id] = decode_here(program, graph[id].name, rows, kBlock);
    }
    // Nothing else reaches memory, so there is no float copy, and the tied table is there once.
    EXPECT_EQ(program.tensors.size(),
              inputs.size() + outputs.size() + summed.size() * (bits_of(format.dtype) == 16 ? 1 : 2));
    runner->run(false);
    const std::vector<Tensor> actual = runner->outputs();
    const std::vector<Tensor> expected = evaluate(graph, known, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_LE(relative_l2_error(actual[i], expected[i]), 2e-6) << "output " << i;
      EXPECT_LE(relative_l2_error(actual[i], original[i]), format.error) << "output " << i;
    }
  }
}

TEST_P(OnDevice, PackingKeepsZerosAndLosesNoNanOrInf) {
  const auto rows_of_table = [&](const std::string& name, const std::vector<double>& values) {
    const ValueId table = named(graph, name, tensor_from_reals(DType::F32, {2, 2}, values));
    return b.take(table, input(tensor_from_integers(DType::I64, {2}, {1, 0})), 0);
  };
  const std::vector<ValueId> outputs{rows_of_table("zeros", {0, 0, 0, 0}), rows_of_table("nan", {1, NAN, 2, 4}),
                                     rows_of_table("inf", {1, 2, -INFINITY, 4}),
                                     rows_of_table("large", {0x1p20, -0x1p20, 0x1p100, 0})};
  for (const Expectation& format : kFormats) {
    options.weights = {format.dtype};
    expect_agreement(outputs);
  }
}

// Each bit pattern in turn, decoded by a matmul's load hook and scaled by 2.
ValueId every_code(Builder& builder, ValueId one, DType dtype) {
  const int64_t count = int64_t{1} << bits_of(dtype);
  std::vector<int64_t> patterns(count);
  std::iota(patterns.begin(), patterns.end(), 0);
  Tensor codes = tensor_from_integers(count == 16 ? DType::U4 : DType::U8, {1, count}, patterns);
  codes.dtype = dtype;
  return builder.matmul(
      one, decode(builder, {builder.constant(codes), builder.scalar(DType::F32, 2), builder.scalar(dtype, 0), {}}));
}

// The values are those of the OCP's OFP8 and Microscaling specifications.
TEST_P(OnDevice, KernelsDecodeEveryFp8AndFp4Code) {
  const ValueId one = input(tensor_from_reals(DType::F32, {1, 1}, {1}));
  const auto runner = load({every_code(b, one, DType::F8E4M3), every_code(b, one, DType::F4E2M1)});
  runner->run(false);
  const std::vector<Tensor> decoded = runner->outputs();
  for (int code = 0; code < 256; ++code) {
    const int exponent = code >> 3 & 15;
    const double fraction = (code & 7) / 8.0;
    const double magnitude = exponent == 0 ? std::ldexp(fraction, -6) : std::ldexp(1 + fraction, exponent - 7);
    if ((code & 127) == 127) {
      EXPECT_TRUE(std::isnan(decoded[0].real(code))) << code;
    } else {
      EXPECT_EQ(decoded[0].real(code), (code < 128 ? 2 : -2) * magnitude) << code;
    }
  }
  constexpr std::array kE2M1{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  for (int code = 0; code < 16; ++code) EXPECT_EQ(decoded[1].real(code), (code < 8 ? 2 : -2) * kE2M1[code % 8]) << code;
}

TEST_P(OnDevice, KernelsSubtractIntegerAndFloatZeroPoints) {
  const ValueId codes = b.constant(tensor_from_integers(DType::U4, {3, 2}, {0, 15, 7, 1, 9, 4}));
  const ValueId scales = b.constant(uniform(generator, {2, 2}));
  std::vector<ValueId> outputs;
  for (const DType dtype : {DType::U4, DType::F32}) {
    const ValueId zero_points = b.constant(tensor_from_reals(dtype, {2, 2}, {8.5, 3, 12, 0}));
    outputs.push_back(b.matmul(random({4, 3}), decode(b, {codes, scales, zero_points, {0, 2}})));
  }
  const Program program = expect_agreement(outputs);
  std::vector<Role> roles;
  for (const Slot& slot : program.passes.at(0).source.slots) roles.push_back(slot.role);
  EXPECT_EQ(roles, (std::vector{Role::Input, Role::Input, Role::Scales, Role::ZeroPoints, Role::Output}));
}

}  // namespace
}  // namespace wg
