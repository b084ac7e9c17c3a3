// The commands that run a model, through the real program.
#include <filesystem>

#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::HasSubstr;

class Running : public ProgramTest {
 protected:
  Running() {
    ModelWriter model;
    model.output(model.node("y", "Relu", {model.node("negate", "Neg", {model.input("x", DType::F32, {"batch", 2})})}));
    model.save(dir / "model.onnx");
    write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {2, 2}, {-1.5, 2, -3, 4}));
  }
};

TEST_F(Running, WritesOutputsAndACaptureThatNeedsForceToReplace) {
  EXPECT_THAT(run("run model.onnx -o a.wgcap --input x=x.npy --outputs results"), HasSubstr("elementwise"));
  EXPECT_EQ(
      relative_l2_error(read_npy(dir / "results/output_0.npy"), tensor_from_reals(DType::F32, {2, 2}, {1.5, 0, 3, 0})),
      0);
  const std::string saved = contents("a.wgcap");
  EXPECT_THAT(run("run model.onnx -o a.wgcap", 2), HasSubstr("--force"));
  EXPECT_EQ(contents("a.wgcap"), saved);
  EXPECT_EQ(json("run model.onnx -o a.wgcap --force --no-fuse")["groups"].size(), 2);
  EXPECT_THAT(contents("err"), HasSubstr("--dim"));
}

TEST_F(Running, BadFlagsNameTheirCauseAndLeaveNoFile) {
  for (const auto& [flags, cause] : {std::pair{"--dim batch", "NAME=N"},
                                     {"--dim batch=two", "whole number"},
                                     {"--budget lots", "size such as"},
                                     {"--runs 0", "--runs"},
                                     {"--device metal", "no device 'metal'"},
                                     {"--input z=x.npy", "'z'"}}) {
    EXPECT_THAT(run(std::string("run model.onnx -o a.wgcap ") + flags, 2), HasSubstr(cause));
    EXPECT_FALSE(std::filesystem::exists(dir / "a.wgcap"));
  }
}

TEST_F(Running, ListsDevicesAndInputs) {
  EXPECT_EQ(json("devices")["devices"].back()["id"], "cpu");
  EXPECT_EQ(json("inputs model.onnx")["inputs"][0]["dims"], nlohmann::json::array({"batch", "2"}));
}

TEST_F(Running, ConformanceTellsRightFromWrong) {
  std::filesystem::create_directory(dir / "test_data_set_0");
  write_tensor_proto(dir / "test_data_set_0/input_0.pb", tensor_from_reals(DType::F32, {1, 2}, {-1, 1}));
  write_tensor_proto(dir / "test_data_set_0/output_0.pb", tensor_from_reals(DType::F32, {1, 2}, {1, 0}));
  EXPECT_THAT(run("conformance . --device cpu"), HasSubstr("1 passed, 0 failed"));
  write_tensor_proto(dir / "test_data_set_0/output_0.pb", tensor_from_reals(DType::F32, {1, 2}, {1.001, 0}));
  run("conformance . --device cpu --min-pass 0", 1);
}

}  // namespace
}  // namespace wg
