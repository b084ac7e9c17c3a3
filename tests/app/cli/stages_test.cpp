// `warpglass code` through every compiler stage, with real tools where they are installed and with mock ones.
#include <csignal>
#include <filesystem>
#include <map>
#include <sstream>

#include "capture/code/stages.h"
#include "capture/code/tool.h"
#include "engine/base/error.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::HasSubstr;
using testing::Not;
using Json = nlohmann::json;

constexpr const char* kHlsl = WG_FIXTURES "/scale.hlsl";

constexpr const char* kGlsl = R"(#version 450
layout(local_size_x = 32, local_size_y = 2) in;
layout(constant_id = 3) const uint kMask = 0x1234u;
layout(set = 1, binding = 5) buffer Out { float y[]; };
layout(set = 0, binding = 2, r32f) uniform readonly image2D picture;
layout(push_constant) uniform Push { uint first; float gain; };
shared float tile[256];
void main() {
  uint i = gl_LocalInvocationIndex;
  tile[i] = imageLoad(picture, ivec2(i, first)).x;
  barrier();
  y[i ^ kMask] = sqrt(tile[(i + first) % 256]) * gain;
}
)";

constexpr const char* kCuda = R"(__global__ void other(int* counts) { atomicAdd(counts, 1); }
__global__ void twice(float* y) {
  __shared__ float tile[64];
  tile[threadIdx.x] = y[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = __sinf(tile[63 - threadIdx.x]);
}
)";

class Stages : public ProgramTest {
 protected:
  void TearDown() override {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    saved_.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }
  // Leaves the program only its own compilers.
  void hide_tools() {
    std::filesystem::create_symlink(capture::require_tool("env", ""), dir / "env");
    set("PATH", dir.path());
    set("VULKAN_SDK", "");
    set("CUDA_HOME", dir.path());
  }
  void write(const std::string& name, std::string_view text) const { write_file(dir / name, as_bytes(text)); }
  std::string mock(const std::string& name, const std::string& script) const {
    write(name, "#!/bin/sh\n" + script + "\n");
    std::filesystem::permissions(dir / name, std::filesystem::perms::owner_all);
    return dir / name;
  }
  Json failed(const std::string& arguments) const {
    run(arguments + " --json", 1);
    return Json::parse(contents("out"));
  }
  bool lacks_radv() const {
    const std::string command =
        fmt::format("'{}' code '{}' --stage amd >/dev/null 2>'{}'", WG_PROGRAM, kHlsl, dir / "err");
    return std::system(command.c_str()) != 0 && contents("err").find("RADV is not installed") != std::string::npos;
  }
  static bool lacks_cuda() { return !capture::find_tool("nvcc") || !capture::find_tool("nvdisasm"); }

  // The link of the first line that holds `word`.
  static int link_of(const Json& listing, const std::string& word, const char* links = "source_lines") {
    std::istringstream text(listing["text"].get<std::string>());
    size_t index = 0;
    for (std::string line; std::getline(text, line); ++index) {
      if (line.find(word) != std::string::npos) return listing[links].at(index);
    }
    return -1;
  }

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(Stages, GlslAndHlslCompileAlikeWithInstalledAndBuiltInCompilers) {
  write("a.comp", kGlsl);
  write("bad.comp", "#version 450\nvoid main() {\n  error = 1;\n}\n");
  write("bad.hlsl", "[numthreads(1, 1, 1)]\nvoid main() {\n  int a = ;\n}\n");
  for (const bool built_in : {false, true}) {
    if (built_in) hide_tools();
    const Json spirv = json("code a.comp --stage spirv");
    EXPECT_EQ(spirv["tool"] == "shaderc", !capture::find_tool("glslangValidator") && !capture::find_tool("glslang"));
    EXPECT_EQ(link_of(spirv, "OpControlBarrier"), 11);
    EXPECT_EQ(spirv["instruction_mix"]["OpImageRead"], 1);
    EXPECT_EQ(link_of(json(fmt::format("code {} --stage spirv", kHlsl)), " Sqrt "), 11);
    EXPECT_THAT(run(fmt::format("code {} --stage reflection", kHlsl)),
                AllOf(HasSubstr("passed"), HasSubstr("Scale"), HasSubstr("0  uniform buffer"),
                      HasSubstr("100  storage buffer"), HasSubstr("200  storage buffer")));
    EXPECT_THAT(run(fmt::format("code {} --stage spirv --kernel Absent", kHlsl), 1), HasSubstr("'Absent'"));

    EXPECT_THAT(run("code bad.hlsl --stage spirv", 1), HasSubstr("bad.hlsl:3: error"));

    const Json errors = failed("code bad.comp --stage amd")["diagnostics"];
    ASSERT_EQ(errors.size(), 1) << errors;
    EXPECT_EQ(errors[0]["stage"], "glsl");
    EXPECT_EQ(errors[0]["line"], 3);
    EXPECT_THAT(run("code bad.comp --stage spirv", 1), HasSubstr("bad.comp:3: error: 'error' : undeclared"));
  }
}

TEST_F(Stages, HlslKeepsTheVulkanBindingsThatItStates) {
  write("a.hlsl", R"([[vk::binding(2)]] StructuredBuffer<float> x;
[[vk::binding(3, 1)]] RWStructuredBuffer<float> y;
[numthreads(1, 1, 1)] void go() { y[0] = x[0]; }
)");
  for (const bool is_built_in : {false, true}) {
    if (is_built_in) hide_tools();
    EXPECT_THAT(run("code a.hlsl --stage reflection"),
                testing::ContainsRegex(" 0 +2 +storage buffer +x .* 1 +3 +storage buffer +y "));
  }
}

TEST_F(Stages, IncludedLinesAreNotTakenForTheSources) {
  write("part.glsl", "float twice(float x) {\n  return x * 2;\n}\n");
  write("a.comp",
        "#version 450\n#include \"part.glsl\"\nlayout(binding = 0) buffer B { float y; };\n"
        "void main() { y = twice(y) + 1; }\n");
  const Json spirv = json("code a.comp --stage spirv");
  EXPECT_EQ(link_of(spirv, "OpFAdd"), 4);
  EXPECT_EQ(link_of(spirv, "OpFMul"), 0);
}

TEST_F(Stages, ReflectionNamesTheInterface) {
  write("a.comp", kGlsl);
  EXPECT_THAT(run("code a.comp --stage reflection"),
              AllOf(HasSubstr("32 × 2 × 1"), testing::ContainsRegex("0 +2 +storage image +picture"),
                    testing::ContainsRegex("1 +5 +storage buffer +y +f32 +written"),
                    testing::ContainsRegex("4 +4 +f32 +gain"), HasSubstr("3 kMask = 4660")));
}

TEST_F(Stages, ShadersReachAmdMachineCode) {
  if (lacks_radv()) GTEST_SKIP() << "Mesa's RADV is not installed";
  write("a.comp", kGlsl);
  const Json amd = json("code a.comp --target polaris10");
  EXPECT_EQ(amd["stage"], "amd");
  EXPECT_EQ(amd["statistics"]["LDS size"], 256 * 4);
  EXPECT_GT(amd["statistics"]["VGPRs"], 0);
  EXPECT_EQ(amd["instruction_mix"]["s_endpgm"], 1);
  EXPECT_EQ(amd["instruction_mix"]["buffer_store_dword"], 1);
  EXPECT_EQ(json("code a.comp --stage nir")["instruction_mix"]["fsqrt"], 1);
  EXPECT_EQ(json("code a.comp --stage aco")["instruction_mix"]["v_sqrt_f32"], 1);
  // RDNA 3 renamed the instruction, and Mesa renamed the family.
  for (const std::string name : {"navi31", "gfx1100"})
    EXPECT_THAT(run(fmt::format("code {} --target {}", kHlsl, name)), HasSubstr("buffer_store_b32"));
  EXPECT_THAT(run("code a.comp --target navi99", 2), HasSubstr("does not know the target 'navi99'"));
  EXPECT_THAT(run("code a.comp --stage amd --target sm_90", 2), HasSubstr("it has navi21"));
}

TEST_F(Stages, RecordedConstantsAreApplied) {
  if (lacks_radv()) GTEST_SKIP() << "Mesa's RADV is not installed";
  capture::CodeUnit unit{.held = {{"glsl", kGlsl}}};
  EXPECT_THAT(capture::make_stage(unit, "amd").listing.text, HasSubstr("0x1234"));
  unit.constants[3] = std::string("\xbc\x0a\0\0", 4);
  EXPECT_THAT(capture::make_stage(unit, "amd").listing.text, AllOf(HasSubstr("0xabc"), Not(HasSubstr("0x1234"))));
}

TEST_F(Stages, SpirvWithoutSourceIsDecompiledAndBadSpirvIsAMessage) {
  if (lacks_radv() || !capture::find_tool("spirv-cross") || !capture::find_tool("glslangValidator"))
    GTEST_SKIP() << "RADV, spirv-cross or glslangValidator is not installed";
  // Unshifted, its three registers share binding 0.
  const std::vector<std::string> compile{
      "glslangValidator", "-D", "-V", "-S", "comp", "-e", "Scale", "-o", "a.spv", kHlsl};
  ASSERT_EQ(capture::run_tool({compile, dir.path()}).status, 0);
  EXPECT_THAT(run("code a.spv --stage decompiled"), AllOf(HasSubstr("local_size_x = 64"), HasSubstr("sqrt(")));
  EXPECT_THAT(run("code a.spv --stage amd"), HasSubstr("v_sqrt_f32"));

  const std::string whole = contents("a.spv");
  write("cut.spv", whole.substr(0, whole.size() / 8 * 4));
  write("text.spv", "this is no SPIR-V at all");
  for (const std::string name : {"cut.spv", "text.spv"})
    EXPECT_THAT(run("code " + name + " --stage amd", 1), HasSubstr("the SPIR-V is invalid"));
}

TEST_F(Stages, HlslGoesThroughDxilWhereBothToolsAreInstalled) {
  run(fmt::format("code {} --stage spirv --raw -o made.spv", kHlsl));
  set("WARPGLASS_DXC", mock("my-dxc", R"(case "$*" in
  "-T cs_6_6 -E Scale "*"-Fo kernel.dxil "*kernel.hlsl) printf DXBC > kernel.dxil ;;
  "-dumpbin -Fc kernel.ll kernel.dxil") printf '%s\n' '  %2 = call float @dx.op.unary.f32(i32 24), !dbg !7' \
    '!7 = !DILocation(line: 11, column: 15, scope: !4)' > kernel.ll ;;
  *) echo 'kernel.hlsl:9:6: error: missing entry point definition' >&2; exit 5 ;;
esac)"));
  set("WARPGLASS_DXIL_SPIRV",
      mock("my-dxil-spirv", fmt::format(R"([ "`cat $1` $2" = "DXBC --output" ] && cp '{}' "$3")", dir / "made.spv")));
  const Json spirv = json(fmt::format("code {} --stage spirv", kHlsl));
  EXPECT_EQ(spirv["tool"], dir / "my-dxil-spirv");
  EXPECT_EQ(spirv["derived_stages"][0], "dxil");
  EXPECT_EQ(failed(fmt::format("code {} --stage spirv --kernel Absent", kHlsl))["diagnostics"][0]["line"], 9);

  run(fmt::format("code {} --stage dxil -o a.dxil", kHlsl));
  EXPECT_EQ(contents("a.dxil"), "DXBC");
  const Json text = json("code a.dxil --stage dxil-ir");
  EXPECT_EQ(text["instruction_mix"], Json({{"unary", 1}}));
  EXPECT_EQ(text["source_lines"], Json({11, 0}));
  EXPECT_THAT(run("code a.dxil --stage reflection"), HasSubstr("64 × 1 × 1"));
}

TEST_F(Stages, AnEmbeddedSourceIsSavedOnlyIfItCompilesAgain) {
  std::filesystem::create_directory(dir / "common");
  write("common/half.glsl", "T half_of(T x) { return x / 2; }\n");
  write("a.comp", R"(#version 450
#extension GL_GOOGLE_include_directive : require
#include "common/half.glsl"
layout(binding = 0) buffer B { T y[]; };
void main() { y[0] = half_of(y[1]); }
)");
  ASSERT_EQ(capture::run_tool({{"glslangValidator", "-V", "-g", "-DT=float", "-o", "noted.spv", "a.comp"}, dir.path()})
                .status,
            0);
  // glslc does not note its macros.
  std::string unnoted = contents("noted.spv");
  write("unnoted.spv", unnoted.replace(unnoted.find("define-macro"), 6, "forget"));
  std::filesystem::remove_all(dir / "common");
  run("code noted.spv -o b.comp");
  EXPECT_EQ(contents("b.comp"), contents("a.comp"));
  run("code unnoted.spv -o b.comp");
  EXPECT_THAT(contents("err"), HasSubstr("b.comp is decompiled"));
  run("code b.comp --stage spirv");
  EXPECT_THAT(run("code noted.spv -o b.wgsl", 2), HasSubstr("its source is in glsl"));
}

TEST_F(Stages, WgslGoesThroughNagaWherePythonLacksWgpu) {
  write("a.comp", kGlsl);
  run("code a.comp -o made.spv");
  set("WARPGLASS_PYTHON3", mock("my-python", "exit 1"));
  set("WARPGLASS_NAGA", mock("my-naga", fmt::format(R"(grep -q nonsense $2 || exec cp '{}' $3
printf 'Could not parse WGSL:\nerror: unknown identifier\n  ┌─ kernel.wgsl:2:5\n' >&2; exit 1)",
                                                    dir / "made.spv")));
  write("a.wgsl", "@compute fn main() {}\n");
  EXPECT_THAT(run("code a.wgsl --stage reflection"), HasSubstr("32 × 2 × 1"));
  write("b.comp", "@compute\nfn main() { nonsense; }\n");
  const Json error = failed("code b.comp --stage spirv")["diagnostics"][0];
  EXPECT_EQ(error["line"], 2);
  EXPECT_EQ(error["message"], "unknown identifier");
}

TEST_F(Stages, CudaReachesSassWithItsLines) {
  if (lacks_cuda()) GTEST_SKIP() << "nvcc or nvdisasm is not installed";
  write("a.cu", std::string(kCuda) + "#include <cstdio>\nint main() { twice<<<1, 64>>>(nullptr); }\n");
  const Json ptx = json("code a.cu --kernel twice --stage ptx --target sm_80");
  EXPECT_EQ(link_of(ptx, "sin.approx"), 6);
  EXPECT_EQ(ptx["needs"]["declared_target"], "sm_80");

  const Json sass = json("code a.cu --kernel twice --target sm_80");
  EXPECT_EQ(link_of(sass, "MUFU.SIN"), 6);
  EXPECT_EQ(link_of(sass, "BAR.SYNC"), 5);
  EXPECT_EQ(sass["statistics"]["shared_bytes"], 64 * 4);
  EXPECT_GT(sass["statistics"]["registers"], 0);
  EXPECT_EQ(sass["instruction_mix"]["STS"], 1);
  const std::string text = ptx["text"];
  const auto barrier = static_cast<ptrdiff_t>(text.find("bar.sync"));
  EXPECT_EQ(link_of(sass, "BAR.SYNC", "ptx_lines"), 1 + std::count(text.begin(), text.begin() + barrier, '\n'));
}

TEST_F(Stages, InlinedSassLinksToItsInnermostLineInTheFile) {
  if (lacks_cuda()) GTEST_SKIP() << "nvcc or nvdisasm is not installed";
  write("my_kernel.cu", "__device__ float wave(float x) { return __cosf(x); }\n");
  write("a.cu", R"(#include "my_kernel.cu"
__device__ float inner(float x) {
  const float sine = __sinf(x);
  return wave(sine);
}
__global__ void outer(float* y) { *y = inner(*y); }
)");
  const Json sass = json("code a.cu --target sm_80");
  EXPECT_EQ(link_of(sass, "MUFU.SIN"), 3);
  EXPECT_EQ(link_of(sass, "MUFU.COS"), 4);
  EXPECT_EQ(link_of(sass, "STG"), 6);
}

TEST_F(Stages, HeldCodeOfAnUnknownArchitectureIsNotCompiledAgainUnasked) {
  const capture::CodeUnit unit{.name = "k", .held = {{"cuda", kCuda}, {"ptx", "// old\n"}, {"cubin", "odd", true}}};
  EXPECT_EQ(capture::make_stage(unit, "ptx").code.content, "// old\n");
  EXPECT_EQ(capture::make_stage(unit, "cubin").code.content, "odd");
  EXPECT_EQ(capture::make_stage(unit, "cubin", capture::targets_of(unit, "cubin").at(0).name).code.content, "odd");
  EXPECT_THAT(capture::make_stage(unit, "sass").listing.text, HasSubstr("this is no cubin"));

  set("WARPGLASS_PTXAS", mock("ptxas", "printf %s $1 > kernel.cubin"));
  EXPECT_EQ(capture::make_stage({.held = {unit.held[1], unit.held[2]}}, "cubin", "sm_90").code.content,
            "--gpu-name=sm_90");
}

TEST_F(Stages, PtxThatOnlyDeclaresANewerVersionStillAssembles) {
  if (!capture::find_tool("ptxas")) GTEST_SKIP() << "ptxas is not installed";
  write("a.ptx", ".version 99.9\n.target sm_86\n.address_size 64\n.entry f() { ret; }\n");
  run("code a.ptx -o a.cubin");
  EXPECT_THAT(contents("err"), HasSubstr("warning: PTX 99.9 is newer than this ptxas"));
  EXPECT_THAT(contents("a.cubin"), testing::StartsWith("\177ELF"));
  EXPECT_THAT(run("code a.ptx --target sm_80", 2), HasSubstr("the PTX is for sm_86"));
}

TEST_F(Stages, TheOutputsNameOrTheMixImpliesTheStage) {
  write("a.comp", kGlsl);
  run("code a.comp -o a.spv");
  EXPECT_THAT(contents("a.spv"), testing::StartsWith("\x03\x02\x23\x07"));
  EXPECT_THAT(run("code a.spv --mix"), HasSubstr("OpImageRead"));
  EXPECT_THAT(run("code a.comp -o ./a.comp", 2), HasSubstr("the kernel file itself"));
  write("a.cuh", kCuda);
  EXPECT_EQ(json("code a.cuh")["stage"], "cuda");
}

TEST_F(Stages, OneKernelIsShownOfAModuleOfTwo) {
  if (lacks_cuda()) GTEST_SKIP() << "nvcc or nvdisasm is not installed";
  write("a.cu", kCuda);
  run("code a.cu --stage cubin --target sm_86 -o a.cubin");
  const Json other = json("code a.cubin --stage sass --kernel other");
  EXPECT_EQ(other["target"], "sm_86");
  EXPECT_THAT(other["text"].get<std::string>(), AllOf(HasSubstr("RED.E.ADD"), Not(HasSubstr("MUFU"))));
  EXPECT_THAT(run("code a.cubin --stage sass --kernel third", 2), HasSubstr("_Z5twicePf"));
  EXPECT_THAT(run("code a.cubin --target sm_90", 2), HasSubstr("is for sm_86"));
  write("cut.cubin", contents("a.cubin").substr(0, 200));
  EXPECT_THAT(run("code cut.cubin --stage sass", 1), HasSubstr("nvdisasm"));
}

TEST_F(Stages, NvrtcAloneMakesPtxAndCubin) {
  const std::filesystem::path libraries =
      std::filesystem::path(capture::find_tool("nvcc").value_or("")).parent_path().parent_path() / "lib64";
  if (!std::filesystem::exists(libraries / "libnvrtc.so")) GTEST_SKIP() << "the CUDA toolkit is not installed";
  std::filesystem::create_symlink(libraries, dir / "lib64");
  write("a.cu", kCuda);
  write("bad.cu", "\n__global__ void f() { absent(); }\n");
  hide_tools();
  set("WARPGLASS_NVDISASM", "");
  const Json ptx = json("code a.cu --stage ptx");
  EXPECT_EQ(ptx["tool"], "NVRTC");
  EXPECT_EQ(link_of(ptx, "sin.approx"), 6);
  run("code a.cu --stage cubin -o a.cubin");
  EXPECT_THAT(contents("a.cubin"), testing::StartsWith("\177ELF"));
  EXPECT_THAT(run("code a.cu --stage ptx --kernel third", 2), HasSubstr("no kernel 'third'"));
  EXPECT_THAT(run("code a.cubin --stage sass", 3), HasSubstr("nvdisasm is not installed: it is in"));
  EXPECT_THAT(run("code bad.cu --stage ptx", 1), HasSubstr("bad.cu:2: error"));
}

TEST_F(Stages, CudaAndPtxErrorsHaveTheirLines) {
  if (!capture::find_tool("nvcc")) GTEST_SKIP() << "nvcc is not installed";
  write("bad.cu", "__global__ void f(int* y) {\n  *y = absent;  // error: quoted\n}\n");
  const Json errors = failed("code bad.cu --stage sass")["diagnostics"];
  ASSERT_EQ(errors.size(), 1) << errors;
  EXPECT_EQ(errors[0]["line"], 2);
  write("bad.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.entry f() {\n  add.s32 %a, %b, 1;\n}\n");
  EXPECT_THAT(run("code bad.ptx --stage cubin", 1), HasSubstr("bad.ptx:5: error"));
}

TEST_F(Stages, PtxNeedsAndExcludedLinesAreMarked) {
  write("a.ptx", ".version 8.0\n.target sm_90\n.entry f() {\n  cp.async.commit_group;\n}\n");
  EXPECT_THAT(run("code a.ptx --needs"), testing::ContainsRegex("commit_group; +// PTX 7.0 .*sm_80"));
  if (!capture::find_tool("cpp")) GTEST_SKIP() << "there is no preprocessor";
  write("a.cu", "#if __CUDA_ARCH__ >= 800\nint ampere;\n#else\nint older;\n#endif\n");
  EXPECT_THAT(run("code a.cu --side device --target sm_75"),
              AllOf(HasSubstr("- int ampere"), HasSubstr("  int older")));
  EXPECT_EQ(json("code a.cu --side device --target sm_80")["side"]["excluded_lines"], Json({4}));
}

TEST_F(Stages, AToolThatIsMissingCrashesOrHangsIsAMessage) {
  write("a.comp", kGlsl);
  set("WARPGLASS_GLSLANG", mock("crashes", "echo 'last words' >&2; kill -KILL $$"));
  EXPECT_THAT(run("code a.comp --stage spirv", 3), HasSubstr("crashes crashed (Killed): last words"));
  set("WARPGLASS_GLSLANG", mock("silent", "exit 0"));
  EXPECT_THAT(run("code a.comp --stage spirv", 1), HasSubstr("made nothing"));
  set("WARPGLASS_GLSLANG", dir / "absent");
  EXPECT_THAT(run("code a.comp --stage spirv", 3), HasSubstr("WARPGLASS_GLSLANG names"));
  set("WARPGLASS_GLSLANG", mock("hangs", "sleep 600"));
  set("WARPGLASS_TOOL_SECONDS", "0.1");
  EXPECT_THAT(run("code a.comp --stage spirv", 3), HasSubstr("hangs was stopped after 0.1 s"));
  hide_tools();
  EXPECT_THAT(run(fmt::format("code {} --stage dxil", kHlsl), 3), HasSubstr("dxc is not installed: it comes with"));
}

TEST_F(Stages, ShowingAndListingRunNothing) {
  write("a.comp", kGlsl);
  set("WARPGLASS_GLSLANG", mock("marks", fmt::format("touch '{}'", dir / "ran")));
  EXPECT_EQ(run("code a.comp"), kGlsl);
  EXPECT_THAT(run("code a.comp --list"), testing::ContainsRegex("amd +AMD ISA +made on request +navi21"));
  EXPECT_FALSE(std::filesystem::exists(dir / "ran"));
}

TEST_F(Stages, CancellingKillsTheTool) {
  const std::string tool = mock("waits", "echo $$ > partial && mv partial id; exec sleep 600");
  const Progress cancel = [&](std::string_view, int64_t, int64_t) {
    if (std::filesystem::exists(dir / "id")) throw Error(Cause::Interrupted, "cancelled");
  };
  EXPECT_THROW(capture::run_tool({{tool}, dir.path()}, cancel), Error);
  EXPECT_EQ(kill(std::stoi(contents("id")), 0), -1);
}

}  // namespace
}  // namespace wg
