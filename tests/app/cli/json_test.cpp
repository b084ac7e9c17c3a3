// What every command's JSON has in common. tests/scripts/json_test.py holds each to its schema.
#include "tests/app/cli/program.h"
#include "tests/support/trace_text.h"

namespace wg {
namespace {

class JsonDocuments : public ProgramTest {
 protected:
  void import_kernels(int count) const {
    TraceText trace;
    for (int i = 0; i < count; ++i) trace.kernel("k" + std::to_string(i), 10 + 10 * i, 1);
    write_file(dir / "t.json", as_bytes(trace.text()));
    run("import t.json -o t.wgcap");
  }
  nlohmann::json failure(const std::string& arguments, int status) const {
    run(arguments, status);
    return nlohmann::json::parse(contents("out"));
  }
};

TEST_F(JsonDocuments, ListsAreCutAndStateTheirFullLengths) {
  import_kernels(1003);
  const nlohmann::json report = json("report t.wgcap");
  EXPECT_EQ(report["schema"], "warpglass.report");
  EXPECT_EQ(report["schema_version"], 1);
  EXPECT_EQ(report["groups"].size(), 1000);
  EXPECT_EQ(report["counts"]["groups"], 1003);
  EXPECT_EQ(report["counts"]["recording.kernels"], 1003);
  EXPECT_EQ(report["truncated"], true);
  for (const char* flag : {"--json-limit 0", "--top 0", "--top 2000"}) {
    const nlohmann::json whole = json(std::string("report t.wgcap ") + flag);
    EXPECT_EQ(whole["groups"].size(), 1003) << flag;
    EXPECT_EQ(whole["truncated"], false) << flag;
  }
  const nlohmann::json passes = json("passes t.wgcap --json-limit 2");
  EXPECT_EQ(passes["passes"].size(), 2);
  EXPECT_EQ(passes["left_out"], 1001);
  EXPECT_EQ(passes["counts"]["passes"], 1003);
  EXPECT_EQ(passes["passes"][0]["grid"].size(), 3);
  EXPECT_EQ(json("passes t.wgcap --limit 0")["passes"].size(), 1003);
}

TEST_F(JsonDocuments, AnErrorIsADocumentToo) {
  for (const char* arguments : {"report none.wgcap --json", "report --json --no-such-flag", "--json"}) {
    const nlohmann::json document = failure(arguments, 2);
    EXPECT_EQ(document["schema"], "warpglass.error") << arguments;
    EXPECT_EQ(document["exit_status"], 2);
    EXPECT_EQ(document["error"]["kind"], "bad_input");
    EXPECT_THAT(contents("err"), testing::HasSubstr(document["error"]["message"].get<std::string>()));
  }
}

TEST_F(JsonDocuments, AFileKeepsTheDocumentApartFromTheProgramsOutput) {
  run("record -o t.wgcap --json-file t.json -- sh -c 'echo {; exit 7'", 7);
  EXPECT_EQ(contents("out"), "{\n");
  const nlohmann::json document = nlohmann::json::parse(contents("t.json"));
  EXPECT_EQ(document["schema"], "warpglass.record");
  EXPECT_EQ(document["exit_status"], 7);
  EXPECT_FALSE(document.contains("error"));
  EXPECT_THAT(run("report t.wgcap --json-file ./t.wgcap", 2), testing::HasSubstr("is a capture"));
  run("record --no-such-flag --json-file t.json -- true", 2);
  EXPECT_EQ(nlohmann::json::parse(contents("t.json"))["schema"], "warpglass.error");
}

}  // namespace
}  // namespace wg
