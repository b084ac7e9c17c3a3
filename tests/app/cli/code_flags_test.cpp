// `warpglass code` on kernel files as projects keep them: with macros, shared headers and any ending.
#include <filesystem>

#include "capture/code/tool.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::HasSubstr;

class CodeFlags : public ProgramTest {
 protected:
  void SetUp() override {
    // Names that a shell, or a compiler that splits at commas, would break.
    for (const char* folder : {"first, $x", "second"}) std::filesystem::create_directory(dir / folder);
    write("first, $x/size.h", "#include \"factor.h\"\n#define SIZE (FACTOR * 8)\n");
    write("first, $x/factor.h", "#define FACTOR 3\n");
    write("second/size.h", "#error the first folder comes first\n");
    write("second/more.h", "#define MORE 5\n");
  }
  void write(const std::string& name, std::string_view text) const { write_file(dir / name, as_bytes(text)); }

  const std::string flags = " -DELEM=float -D 'ADD(a,b)=(a+b)' -DONE -I 'first, $x' -Isecond";
  const std::vector<std::string> with_and_without_tools{"", "PATH= VULKAN_SDK="};
};

TEST_F(CodeFlags, ShadersTakeMacrosAndIncludeFolders) {
  const std::string glsl =
      "layout(local_size_x = ADD(SIZE, MORE) + ONE) in;\n"
      "layout(binding = 0) buffer B { ELEM v[]; };\nvoid main() { v[0] *= ELEM(2); }\n";
  const std::string includes = "#include \"size.h\"\n#include \"more.h\"\n";
  const std::string header = "#version 450\n#extension GL_GOOGLE_include_directive : require\n";
  write("quotes.comp", header + includes + glsl);
  write("brackets.comp", header + "#include <size.h>\n#include <more.h>\n" + glsl);
  write("a.hlsl", includes +
                      "RWStructuredBuffer<ELEM> v;\n"
                      "[numthreads(ADD(SIZE, MORE) + ONE, 1, 1)] void main() { v[0] *= 2; }\n");
  for (const std::string& tools : with_and_without_tools) {
    launcher = tools;
    for (const std::string name : {"quotes.comp", "brackets.comp", "a.hlsl"})
      EXPECT_THAT(run("code " + name + " --stage reflection" + flags), HasSubstr("30 × 1 × 1")) << name;
  }
}

TEST_F(CodeFlags, CudaTakesMacrosAndIncludeFolders) {
  if (!capture::find_tool("nvcc")) GTEST_SKIP() << "nvcc is not installed";
  write("a.cu",
        "#include \"size.h\"\n#include <more.h>\n#if ONE != 1\n#error\n#endif\n"
        "__global__ void __launch_bounds__(ADD(SIZE, MORE) + ONE) k(ELEM* v) { *v *= 3; }\n");
  EXPECT_THAT(run("code a.cu --stage ptx" + flags), HasSubstr(".maxntid 30"));
  EXPECT_EQ(json("code a.cu --side cpp" + flags)["side"]["excluded_lines"], nlohmann::json({4}));

  // A toolkit with NVRTC and no nvcc.
  const std::filesystem::path home = std::filesystem::canonical(*capture::find_tool("nvcc")).parent_path() / "..";
  std::filesystem::create_symlink(home / "lib64", dir / "lib64");
  launcher = "PATH= CUDA_HOME=" + dir.path();
  const nlohmann::json ptx = json("code a.cu --stage ptx" + flags);
  EXPECT_EQ(ptx["tool"], "NVRTC");
  EXPECT_THAT(ptx["text"].get<std::string>(), HasSubstr(".maxntid 30"));
}

TEST_F(CodeFlags, AWrongFlagIsNamed) {
  write("a.comp", "#version 450\nvoid main() {}\n");
  write("a.ptx", ".entry k() { ret; }\n");
  EXPECT_THAT(run("code a.comp -D 1x=2", 2), HasSubstr("-D takes NAME or NAME=VALUE"));
  EXPECT_THAT(run("code a.comp -I absent", 2), HasSubstr("'absent' is none"));
  EXPECT_THAT(run("code a.ptx -DA", 2), HasSubstr("compiled already"));
}

TEST_F(CodeFlags, TheTextDecidesTheLanguageAndEndingsMayBeUpperCase) {
  write("A.COMP", "#version 450\n// Not [numthreads].\nlayout(local_size_x = 4) in;\nvoid main() {}\n");
  write("b.comp", "// No #version.\nRWStructuredBuffer<float> v;\n[numthreads(6, 1, 1)] void go() { v[0] = 1; }\n");
  EXPECT_THAT(run("code b.comp --stage reflection"), HasSubstr("6 × 1 × 1"));
  run("code A.COMP -o A.Spv");
  EXPECT_THAT(run("code A.Spv --stage reflection"), HasSubstr("4 × 1 × 1"));
}

TEST_F(CodeFlags, VectorMovesAreKnown) {
  write("a.PTX", ".entry k() {\n.reg .v2 .u32 a, b;\n.reg .v4 .u16 c, d;\nmov.v2.u32 a, b;\nmov.v4.u16 c, d;\n}\n");
  EXPECT_TRUE(json("code a.PTX --needs")["needs"]["kernels"][0]["unknown"].empty());
}

}  // namespace
}  // namespace wg
