#include "capture/code/conditions.h"

#include <gmock/gmock.h>

#include "capture/code/tool.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Passes : public testing::Test {
 protected:
  void SetUp() override {
    if (!find_tool("cpp")) GTEST_SKIP() << "cpp is not installed";
  }

  // A dot for a line that is compiled, and an x for one that is not.
  std::string verdict(std::string_view source, std::string_view pass) {
    ConditionsRequest request = parse_source_pass(pass);
    request.folder = headers.folder();
    const Conditions conditions = evaluate_conditions(source, request);
    notes = conditions.notes;
    std::string marks;
    for (const bool excluded : conditions.excluded) marks += excluded ? 'x' : '.';
    return marks;
  }

  Scratch headers;
  std::vector<std::string> notes;
};

TEST_F(Passes, EachTakesItsOwnBranch) {
  const std::string source = R"(#ifndef __CUDACC__
plain
#elif !defined(__CUDA_ARCH__)
host
#elif __CUDA_ARCH__ >= 800
#  ifdef __CUDA_ARCH_FEAT_SM90_ALL
hopper
#  endif
#else
old
#endif
all)";
  EXPECT_EQ(verdict(source, "cpp"), "...x.xxx.x..");
  EXPECT_EQ(verdict(source, "host"), ".x...xxx.x..");
  EXPECT_EQ(verdict(source, "sm_90"), ".x.x..x..x..");
  EXPECT_EQ(verdict(source, "sm_90a"), ".x.x.....x..");
  EXPECT_EQ(verdict(source, "sm_61"), ".x.x.xxx....");
}

TEST_F(Passes, CommentsStringsAndJoinedLinesHideNoDirectiveAndMakeNone) {
  const std::string source = join({"\xEF\xBB\xBF#if 1 && \\", "  0 /* a", "*/ || 0", "out", "/* */ # else // \\",
                                   "#endif", "/*", "#if 0 */ int a = 1'0; auto b = \"/*\"; auto c = R\"x(", "#if 0",
                                   ")x\";", "#endif", "#if __LINE__ != 12", "", "#endif"},
                                  "\r\n");
  EXPECT_EQ(verdict(source, "cpp"), "...x........x.");
  EXPECT_THAT(notes, testing::IsEmpty());
}

TEST_F(Passes, MacrosComeFromIncludesButTheirTextNeverDoes) {
  headers.write("config.h", "#define TILE(x) (x * 8)\n#define BAD \"secret\"\n#error secret\n#include <secret.h>\n");
  EXPECT_EQ(verdict("#include \"config.h\"\n#if TILE(2) == 16\na\n#else\nb\n#endif\n#if BAD\n#endif\n", "cpp"),
            "....x...");
  EXPECT_THAT(notes, testing::ElementsAre("line 7: the preprocessor rejects this #if",
                                          "1 indirectly included header was not found",
                                          "an included file has errors in this pass"));
}

TEST_F(Passes, MissingHeadersAndErrorsAreNotesAndTheRestIsJudged) {
  const std::string source =
      "#include <no such.h>\n#ifndef __CUDACC__\n#error can't build /* why */ here\n#endif\n#if 0\n#error no\n";
  EXPECT_EQ(verdict(source, "cpp"), ".....x");
  EXPECT_THAT(notes, testing::ElementsAre("line 1: <no such.h> was not found, so its macros are missing",
                                          HasSubstr("line 3 stops this pass: #error can't build"),
                                          "line 5: the preprocessor rejects this #if"));
  EXPECT_EQ(verdict(source, "host"), "..x..x");
  EXPECT_THAT(notes, testing::Not(Contains(HasSubstr("#error"))));
  EXPECT_EQ(verdict("#endif\n#else\na /*", "cpp"), "...");
  EXPECT_EQ(verdict("", "cpp"), "");
  EXPECT_THROW(parse_source_pass("sm_9"), Error);
}

TEST_F(Passes, TheDevicePassIsNvccs) {
  const std::optional<std::string> nvcc = find_tool("nvcc");
  if (!nvcc) GTEST_SKIP() << "nvcc is not installed";
  std::string source;
  for (const char* condition :
       {"__CUDA_ARCH__ == 900", "__CUDA_ARCH_LIST__ == 900", "CUDART_VERSION / 1000 == __CUDACC_VER_MAJOR__",
        "CUDART_VERSION % 1000 / 10 == __CUDACC_VER_MINOR__", "defined(__global__)", "defined(__NVCC__)",
        "defined(__CUDACC_RTC__)", "defined(__CUDA_ARCH_FEAT_SM90_ALL)", "__cplusplus == 201703L"})
    source += fmt::format("#if {}\nkept_{}_\n#endif\n", condition, source.size());
  const ToolOutput theirs =
      run_tool({{*nvcc, "-E", "-gencode=arch=compute_90a,code=sm_90a", headers.write("k.cu", source)}});
  if (theirs.status != 0) GTEST_SKIP() << "nvcc does not work here: " << theirs.err;
  std::string expected;
  for (size_t at = 0; (at = source.find("kept_", at)) != std::string::npos; ++at)
    expected += theirs.out.find(source.substr(at, source.find('\n', at) - at)) != std::string::npos ? "..." : ".x.";
  EXPECT_EQ(verdict(source, "sm_90a"), expected);
}

}  // namespace
}  // namespace wg::capture
