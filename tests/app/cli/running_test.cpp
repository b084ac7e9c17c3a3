// The commands that run a model, through the real program.
#include <filesystem>

#include "capture/store/database.h"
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
                                     {"--runs -1", "--runs"},
                                     {"--tune-seconds 0", "1 to 86400"},
                                     {"--tune off --tune-seconds 5", "no use"},
                                     {"--device metal", "no device 'metal'"},
                                     {"--input z=x.npy", "'z'"}}) {
    EXPECT_THAT(run(std::string("run model.onnx -o a.wgcap ") + flags, 2), HasSubstr(cause));
    EXPECT_FALSE(std::filesystem::exists(dir / "a.wgcap"));
  }
}

TEST_F(Running, ACaptureKeepsEveryVariantAndItsTime) {
  ModelWriter model;
  const std::string first =
      model.node("first", "MatMul", {model.input("x", DType::F32, {8, 6}), model.weights("v", {6, 6}, 1)});
  model.output(model.node("second", "MatMul", {first, model.weights("w", {6, 6}, 1)}));
  model.save(dir / "twins.onnx");
  const auto tunings = [&](const std::string& mode) {
    run("run twins.onnx -o a.wgcap --force --runs 1 --buffers none --tune " + mode);
    return json("tuning a.wgcap")["tunings"];
  };
  EXPECT_EQ(tunings("off").size(), 0);
  const nlohmann::json fresh = tunings("again").at(0);
  const nlohmann::json cached = tunings("on").at(0);
  EXPECT_EQ(fresh["groups"], nlohmann::json::array({"first", "second"}));
  EXPECT_TRUE(fresh["cached"] == false && cached["cached"] == true);
  EXPECT_EQ(cached["variants"], fresh["variants"]);
  EXPECT_THAT(run("tuning a.wgcap"), HasSubstr("first, and 1 group like it"));

  // A reading connection refuses views.
  const capture::Database database(dir / "a.wgcap", capture::Database::Mode::Write);
  capture::Statement row = database.query(
      "SELECT count(*), sum(outcome = 'timed' AND duration_ns > 0), group_concat(iif(chosen, name, NULL)) "
      "FROM variants WHERE group_id = 2 AND tuned_group_id = 1");
  ASSERT_TRUE(row.step());
  EXPECT_GE(row.integer(0), 2);
  EXPECT_EQ(row.integer(1), fresh["variants"].size());
  EXPECT_EQ(row.text(2), fresh["chosen"]);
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
