// Models that arrive quantised, through the real program, against values worked by hand.
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class QuantisedModel : public ProgramTest {
 protected:
  std::string reals(const std::string& name, const Shape& shape, const std::vector<double>& values,
                    DType dtype = DType::F32) {
    return model.initializer(name, tensor_from_reals(dtype, shape, values));
  }

  std::vector<double> saved(const std::string& file) const {
    const Tensor tensor = read_npy(dir / file);
    std::vector<double> values(tensor.count());
    for (int64_t i = 0; i < tensor.count(); ++i) values[i] = tensor.real(i);
    return values;
  }

  // The model's one output, for the input x.
  std::vector<double> output_for(const Shape& shape, const std::vector<double>& x, const std::string& output) {
    model.input("x", DType::F32, {shape.begin(), shape.end()});
    model.output(output);
    model.save(dir / "model.onnx");
    write_npy(dir / "x.npy", tensor_from_reals(DType::F32, shape, x));
    run("run model.onnx -o a.wgcap --runs 1 --input x=x.npy --outputs .");
    return saved("output_0.npy");
  }

  // One row of K = 17 codes, in blocks of 16, by a vector that picks codes 0, 1 and 16.
  double nbits(int64_t bits, const std::vector<double>& first_bytes, double last_byte, const std::string& zero_points) {
    std::vector<double> bytes = first_bytes;
    bytes.resize(4 * bits);
    bytes[2 * bits] = last_byte;
    model.add({.op = "MatMulNBits",
               .inputs = {"x", reals("b", {1, 2, 2 * bits}, bytes, DType::U8), reals("scales", {2}, {0.5, 2}),
                          zero_points, "", reals("bias", {1}, {0.25})},
               .outputs = {"y"},
               .attributes = {{"K", int64_t{17}}, {"N", int64_t{1}}, {"bits", bits}, {"block_size", int64_t{16}}},
               .domain = "com.microsoft"});
    std::vector<double> x{1, 10};
    x.resize(17);
    x[16] = 100;
    return output_for({1, 17}, x, "y").at(0) - 0.25;
  }

  ModelWriter model{21};
};

TEST_F(QuantisedModel, RaggedBlocksShowAsCodesAndDecoded) {
  model.node("w", "DequantizeLinear",
             {reals("codes", {3, 2}, {1, -2, 3, 4, -8, 7}, DType::I4), reals("scales", {2, 2}, {0.5, 2, 10, 100}),
              reals("zeros", {2, 2}, {1, 0, -1, 2}, DType::I4)},
             {{"axis", int64_t{0}}, {"block_size", int64_t{2}}});
  EXPECT_THAT(output_for({1, 3}, {1, 1, 1}, model.node("y", "MatMul", {"x", "w"})), ElementsAre(-69, 504));
  EXPECT_THAT(run("tensor a.wgcap codes"), HasSubstr("blocks of 2 along axis 0; the scales are scales"));
  EXPECT_EQ(json("tensor a.wgcap codes")["preview"][2][0], -8);
  EXPECT_EQ(json("tensor a.wgcap codes --decoded -o w.npy")["max"], 500);
  EXPECT_THAT(saved("w.npy"), ElementsAre(0, -4, 1, 8, -70, 500));
  EXPECT_THAT(run("tensor a.wgcap x --decoded", 2), HasSubstr("tensor of codes"));
}

TEST_F(QuantisedModel, QuantizeRoundsHalvesToEvenAndSaturates) {
  const std::vector<std::string> parameters{reals("scale", {}, {2}), reals("zero", {}, {10}, DType::U8)};
  model.node("q", "QuantizeLinear", {"x", parameters[0], parameters[1]});
  model.node("y", "DequantizeLinear", {"q", parameters[0], parameters[1]});
  EXPECT_THAT(output_for({4}, {3, 5, -100, 1000}, "y"), ElementsAre(4, 4, -20, 490));
}

TEST_F(QuantisedModel, ScalesRunAlongAnAxis) {
  model.node("w", "DequantizeLinear",
             {reals("codes", {1, 2, 2}, {1, 2, 3, 4}, DType::I8), reals("scales", {2}, {1, 10})});
  EXPECT_THAT(output_for({1}, {1}, model.node("y", "Add", {"x", "w"})), ElementsAre(2, 3, 31, 41));
  run("tensor a.wgcap codes --decoded -o w.npy");
  EXPECT_THAT(saved("w.npy"), ElementsAre(1, 2, 30, 40));
}

TEST_F(QuantisedModel, FourBitsWithPackedZeroPoints) {
  EXPECT_EQ(nbits(4, {0xf1}, 0x09, reals("zeros", {1}, {0x53}, DType::U8)), (-2 + 12 * 10) * 0.5 + 4 * 100 * 2);
}

TEST_F(QuantisedModel, EightBitsAboutTheMiddleCode) {
  EXPECT_EQ(nbits(8, {0, 255}, 130, ""), (-128 + 127 * 10) * 0.5 + 2 * 100 * 2);
  EXPECT_EQ(json("tensor a.wgcap b --decoded")["preview"][0][1], 63.5);
}

TEST_F(QuantisedModel, TwoBitsWithFloatZeroPoints) {
  EXPECT_EQ(nbits(2, {0b1101}, 0b10, reals("zeros", {2}, {1.5, 0.5})), (-0.5 + 1.5 * 10) * 0.5 + 1.5 * 100 * 2);
}

TEST_F(QuantisedModel, ScalesThatDoNotFitAreRefused) {
  model.output(model.node("w", "DequantizeLinear",
                          {reals("codes", {1, 3}, {1, 2, 3}, DType::I8), reals("scales", {2}, {1, 10})}));
  model.save(dir / "model.onnx");
  EXPECT_THAT(run("run model.onnx -o a.wgcap", 2), HasSubstr("scales of 2 do not fit axis 1 of 1x3"));
}

}  // namespace
}  // namespace wg
