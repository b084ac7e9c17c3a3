// `origin`, and `diff` against reference outputs, through the real program.
#include <filesystem>

#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Origins : public ProgramTest {
 protected:
  // x - 2 is negative only at [1, 0], whose root the transpose moves to [0, 1].
  void run_model(const std::string& flags, double lowest = 1) {
    ModelWriter model;
    model.initializer("two", tensor_from_reals(DType::F32, {}, {2}));
    const std::string less = model.node("less", "Sub", {model.input("x", DType::F32, {2, 2}), "two"});
    model.output(model.node("out", "Neg", {model.node("turned", "Transpose", {model.node("root", "Sqrt", {less})})}));
    model.save(dir / "model.onnx");
    write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {2, 2}, {3, 6, lowest, 11}));
    run("run model.onnx --device cpu --runs 1 --input x=x.npy -o m.wgcap --force " + flags);
  }

  std::string last_pass() const { return json("tensor m.wgcap out").at("pass").dump(); }
};

TEST_F(Origins, AModelsNanLeadsToItsNodeAndANumberToTheInput) {
  for (const char* flags : {"", "--no-fuse"}) {
    run_model(flags);
    const nlohmann::json nan = json("origin m.wgcap --index 0,1 --pass " + last_pass());
    EXPECT_EQ(nan["value"], "nan");
    EXPECT_EQ(nan["cause"], "computed");
    EXPECT_THAT(nan["summary"].get<std::string>(), HasSubstr(", root")) << nan;
    EXPECT_EQ(json("origin m.wgcap --index 3 --pass " + last_pass())["cause"], "input") << flags;
  }
  EXPECT_THAT(json("origin m.wgcap --pass " + last_pass())["origin"]["index"], ElementsAre(1, 0));
  EXPECT_THAT(run("origin m.wgcap --index 4 --pass " + last_pass(), 2), HasSubstr("has the shape 2x2"));
  EXPECT_THAT(run("origin m.wgcap --index one --pass 1", 2), HasSubstr("--index takes a number"));
  EXPECT_THAT(run("origin m.wgcap --slot 9 --pass 1", 2), HasSubstr("no slot 9"));
}

// tests/fixtures/h100_pytorch.py adds 1 twice to the root of element [3, 5] of an 8x64 tensor.
TEST_F(Origins, ARecordedNanLeadsToTheRoot) {
  const nlohmann::json origin = json("origin '" WG_FIXTURES "/h100_pytorch.wgcap' --pass 219 --slot 0 --index 197");
  EXPECT_EQ(origin["writer"]["pass"], 219);
  EXPECT_EQ(origin["origin"]["pass"], 217) << origin;
  EXPECT_EQ(origin["cause"], "computed");
}

TEST_F(Origins, AFolderOrAnArchiveOfOutputsIsAReference) {
  run_model("--no-fuse", 2);
  std::filesystem::create_directory(dir / "ref");
  write_npy(dir / "ref/root.npy", tensor_from_reals(DType::F64, {2, 2}, {1, 2, 0, 3}));
  write_npy(dir / "ref/out.npy", tensor_from_reals(DType::F32, {2, 2}, {-2, 0, -4, -6}));
  ASSERT_EQ(std::system(("cd '" + dir.path() + "/ref' && python3 -m zipfile -c ../ref.npz root.npy out.npy").c_str()),
            0);
  for (const std::string pair : {"m.wgcap ref", "m.wgcap ref.npz", "ref.npz m.wgcap"}) {
    const nlohmann::json values = json("diff " + pair)["values"];
    EXPECT_EQ(values["compared"], 2);
    EXPECT_EQ(values["first"]["tensor"], "out");
    EXPECT_EQ(values["first"]["error"], 0.5);
  }
  run("diff m.wgcap ref.npz --tolerance 0.4", 1);
  run("diff m.wgcap ref.npz --tolerance 0.6");
  write_npy(dir / "ref/other.npy", tensor_from_reals(DType::F32, {}, {1}));
  run("diff m.wgcap ref --tolerance 0.6", 2);
  std::filesystem::resize_file(dir / "ref.npz", 100);
  EXPECT_THAT(run("diff m.wgcap ref.npz", 2), HasSubstr("cannot read ref.npz"));
}

}  // namespace
}  // namespace wg
