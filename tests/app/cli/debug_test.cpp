// `warpglass debug` and `warpglass extract`.
#include <fmt/core.h>

#include <filesystem>

#include "capture/store/extract.h"
#include "tests/app/cli/program.h"
#include "tests/support/debugged_example.h"
#include "tests/support/sql.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Debugging : public ProgramTest {
 protected:
  Debugging() { capture::write_debugged_example(dir / "a.wgcap"); }

  nlohmann::json debug(const std::string& flags) const { return json("debug a.wgcap --pass 2 " + flags); }

  // The last value that each step at the line gave to that name.
  std::vector<std::string> values_at(int line, const std::string& name, const std::string& thread) const {
    std::vector<std::string> values;
    const nlohmann::json listed = debug(fmt::format("--thread {} --line {}", thread, line));
    for (const auto& step : listed["steps"]) {
      for (const auto& value : step["values"]) {
        if (value["name"] == name) values.push_back(value["value"]);
      }
    }
    return values;
  }
};

TEST_F(Debugging, ListsAThreadsLinesWithTheirValues) {
  EXPECT_THAT(values_at(11, "src[1]", "1"), ElementsAre("2"));
  EXPECT_THAT(values_at(12, "tile[1]", "1"), ElementsAre("4"));
  EXPECT_THAT(values_at(16, "sum", "1,0,0"), ElementsAre("9", "18", "27"));
  EXPECT_THAT(values_at(17, "dst[1]", "1"), ElementsAre("13.5"));
  EXPECT_EQ(debug("--thread 1 --line 7")["steps"][0]["depth"], 1);
  EXPECT_THAT(run("debug a.wgcap --pass 2 --thread 1"), HasSubstr("sum += tile[3 - i % 4];"));
  EXPECT_THAT(run("debug a.wgcap --pass 2 --thread 1 --assembly"), testing::ContainsRegex("OpFDiv .* 13.5\n"));
}

TEST_F(Debugging, AnElementLeadsToItsThreadAndItsNan) {
  const auto at = debug("--element 1:7 --at nan --show own --show tile");
  EXPECT_THAT(at["thread"], ElementsAre(7, 0, 0));
  EXPECT_THAT(at["workgroup"], ElementsAre(1, 0, 0));
  EXPECT_EQ(at["at"]["line"], 17);
  EXPECT_EQ(at["store_step"], at["at"]["step"]);
  EXPECT_THAT(at["shown"]["own"], ElementsAre("0", "2", "4", "0"));
  EXPECT_THAT(at["shown"]["tile"], ElementsAre("0", "4", "16", "0"));

  std::vector<int> makers;
  for (const auto& instruction : at["at"]["instructions"]) {
    for (const auto& value : instruction["values"]) {
      if (instruction["opcode"] != "OpFDiv" || value["role"] != "operand") continue;
      makers.push_back(debug(fmt::format("--thread 7 --at {}", value["made_by"].get<int>()))["at"]["line"]);
    }
  }
  EXPECT_THAT(makers, ElementsAre(16, 11));
}

TEST_F(Debugging, SaysWhetherTheDeviceAgrees) {
  EXPECT_EQ(debug("--thread 0")["agreement"], "identical");
  capture::write_debugged_example(dir / "b.wgcap", 47);
  EXPECT_THAT(run("debug b.wgcap --pass 2 --thread 0"), HasSubstr("differs from the device"));
}

TEST_F(Debugging, BadInputIsNamed) {
  for (const auto& [flags, message] : std::map<std::string, std::string>{
           {"--pass 2", "either --thread"},
           {"--pass 2 --thread 8", "there is no thread 8,0,0"},
           {"--pass 2 --thread 1,x", "one to three numbers"},
           {"--pass 2 --element 0:1", "no thread of pass 2 writes"},
           {"--pass 2 --element 1:8", "8"},
           {"--pass 2 --thread 1 --at nan", "neither meets a NaN"},
           {"--pass 2 --thread 1 --at end --show nothing", "no variable or shared array 'nothing'"},
           {"--pass 1 --thread 1", "--buffers all"}})
    EXPECT_THAT(run("debug a.wgcap " + flags, 2), HasSubstr(message)) << flags;
}

TEST_F(Debugging, AnExtractedPassDebugsAsItDid) {
  run("extract a.wgcap --pass 2 -o small.wgcap");
  EXPECT_EQ(sql(dir / "small.wgcap", "SELECT id, name FROM passes"), "1|mirror\n");
  EXPECT_EQ(json("debug small.wgcap --pass 1 --thread 5")["steps"], debug("--thread 5")["steps"]);
  EXPECT_THAT(run("extract a.wgcap --pass 2 -o small.wgcap", 2), HasSubstr("--force"));
  EXPECT_THAT(run("extract a.wgcap --pass 1 -o none.wgcap", 2), HasSubstr("--buffers all"));
  run("extract a.wgcap --pass 2 -o a.wgcap --force", 2);
}

TEST_F(Debugging, ExtractKnowsEveryTable) {
  std::vector<std::string> known = capture::tables_known_to_extract();
  std::ranges::sort(known);
  std::string lines;
  for (const std::string& table : known) lines += table + "\n";
  EXPECT_EQ(sql(dir / "a.wgcap", "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"), lines);
}

class Extracting : public ProgramOnApi {};

TEST_P(Extracting, AModelsPassKeepsItsTensorsAndReplays) {
  run("run " WG_SAMPLES "/cnn.onnx -o a.wgcap --runs 1 --tune off --device " + GetParam());
  run("extract a.wgcap --pass 2 -o small.wgcap");
  EXPECT_LT(std::filesystem::file_size(dir / "small.wgcap"), std::filesystem::file_size(dir / "a.wgcap"));
  const std::string tensors = "SELECT slot, role, tensor, size FROM bindings WHERE pass_id = ";
  EXPECT_EQ(sql(dir / "small.wgcap", tensors + "1"), sql(dir / "a.wgcap", tensors + "2"));
  EXPECT_EQ(json("replay small.wgcap --pass 1")["original"]["outputs"][0]["identical"], true);
  run("report small.wgcap");
}

INSTANTIATE_TEST_SUITE_P(Apis, Extracting, testing::Values("vulkan"));

}  // namespace
}  // namespace wg
