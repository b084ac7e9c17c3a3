#include <gmock/gmock.h>
#include <unistd.h>
#include <zlib.h>

#include <nlohmann/json.hpp>

#include "capture/analysis/findings.h"
#include "capture/export/export.h"
#include "capture/sources/import/import.h"
#include "engine/base/error.h"
#include "tests/capture/analysis/recording_example.h"
#include "tests/capture/sources/import/importing.h"
#include "tests/support/made_up_run.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"
#include "tests/support/traces.h"

namespace wg::capture {
namespace {

using testing::HasSubstr;

constexpr const char* kPasses =
    "SELECT p.name, g.name, q.name, start_ns, duration_ns, grid_x, grid_y FROM passes p "
    "JOIN kernel_groups g ON g.id = group_id JOIN queues q ON q.id = p.queue ORDER BY start_ns";
constexpr const char* kTorchPasses =
    "gemm|aten::addmm|stream 7|20250|2500|392|2\n"
    "clamp|aten::relu|stream 9|60007|1001|8|1\n"
    "=π, \"größe\"|=π, \"größe\"|stream 7|70000|750|0|0\n";

class Exchange : public Importing {
 protected:
  std::string refusal(std::string_view text) {
    return error_of([&] { import_text(text); });
  }
  std::string gzipped(std::string_view text) const {
    gzFile file = gzopen((dir / "z").c_str(), "w");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return contents("z");
  }
};

TEST_F(Exchange, ATorchTraceGivesKernelsLaunchDataOperatorsAndLinks) {
  import_text(kTorchTrace);
  EXPECT_EQ(sql(path, kPasses), kTorchPasses);
  EXPECT_EQ(sql(path,
                "SELECT workgroup_x, workgroup_y, p.name, value FROM kernels k JOIN kernel_properties p ON "
                "p.kernel_id = k.id WHERE k.name = 'gemm' ORDER BY 3"),
            "8|8|registers|92\n8|8|shared_bytes|2304\n");
  EXPECT_EQ(sql(path, "SELECT p.name, e.name, e.start_ns FROM passes p JOIN events e USING (correlation) ORDER BY 3"),
            "gemm|cudaLaunchKernel|10000\nclamp|cuLaunchKernel|45000\n");
  EXPECT_EQ(sql(path, "SELECT name, depth FROM labels ORDER BY start_ns"),
            "step|0\naten::linear|1\naten::addmm|2\naten::relu|1\n");
  EXPECT_EQ(sql(path, "SELECT * FROM arguments"), "1|Input Dims|[[4], [2, 3], []]\n");
  EXPECT_EQ(sql(path, "SELECT bytes FROM events WHERE kind = 'copy'"), "4096\n");
  EXPECT_EQ(Reader(path).info("device"), "Test GPU");
  EXPECT_TRUE(Reader(path).complete());
}

TEST_F(Exchange, ATraceAsUsersSaveItGivesTheSamePasses) {
  std::string windows = "\xEF\xBB\xBF";
  for (const char letter : kTorchTrace) windows += letter == '\n' ? "\r\n" : std::string(1, letter);
  // Escaped and sorted, and then as UTF-16.
  std::string wide = "\xFF\xFE";
  for (const char letter : nlohmann::json::parse(kTorchTrace).dump(1, '\t', true)) wide += {letter, 0};
  const std::string in_two_members = gzipped(kTorchTrace.substr(0, 700)) + gzipped(kTorchTrace.substr(700));
  std::string with_points(kTorchTrace);
  with_points.replace(with_points.find("392, 2, 1"), 9, "392.0, 2.0, 1.0");
  for (const std::string& text : {with_points, windows, wide, gzipped(kTorchTrace), in_two_members}) {
    import_text(text);
    EXPECT_EQ(sql(path, kPasses), kTorchPasses);
  }
}

TEST_F(Exchange, WithoutKernelsTheInnermostSpansArePasses) {
  import_text(kPlainTrace);
  EXPECT_EQ(sql(path, kPasses), "blur|frame|main|1000|3000|0|0\nsum|frame|main|5000|2000|0|0\n");
  EXPECT_THAT(sql(path, "SELECT count, detail FROM losses"), HasSubstr("1|the trace's counter samples"));
}

TEST_F(Exchange, AStopNamesThePartialCaptureAndKeepsTheOldOne) {
  import_text(kPlainTrace);
  const auto stop = [](std::string_view stage, int64_t /*done*/, int64_t /*total*/) {
    if (stage == "Linking operators") throw Error(Cause::Interrupted, "stopped");
  };
  const TraceOptions options{.trace_path = dir / "t.json", .capture_path = path, .force = true};
  EXPECT_THAT(error_of([&] { import_trace(options, stop); }), HasSubstr(dir / "t.partial.wgcap"));
  EXPECT_FALSE(Reader(dir / "t.partial.wgcap").complete());
  EXPECT_TRUE(Reader(path).complete());
}

TEST_F(Exchange, BeginningsAndEndsPairByTimeInAnyOrder) {
  import_text(R"([{"ph":"E","ts":100}, {"ph":"B","name":"inner","ts":20}, {"ph":"B","name":"outer","ts":10},
    {"ph":"E","ts":30}, {"ph":"X","name":"far","ts":99999999999999999999999,"dur":1}])");
  EXPECT_EQ(sql(path, "SELECT name, duration_ns FROM passes UNION ALL SELECT name, duration_ns FROM labels"),
            "inner|10000\nouter|90000\n");
  EXPECT_EQ(sql(path, "SELECT kind, count FROM losses"), "malformed|1\n");
}

TEST_F(Exchange, ASpanThatOnlyOverlapsOrIsEmptyHidesNoPass) {
  import_text(R"([{"ph":"X","name":"a","ts":0,"dur":100}, {"ph":"X","name":"b","ts":90,"dur":100},
    {"ph":"X","name":"c","ts":180,"dur":100}, {"ph":"X","name":"mark","ts":200,"dur":0}])");
  EXPECT_EQ(sql(path, "SELECT name FROM passes"), "a\nb\nc\n");
}

TEST_F(Exchange, AnIdThatTwoProcessesUseLinksNothing) {
  import_text(R"([{"ph":"X","name":"mm","pid":10,"ts":0,"dur":5,"args":{"External id":1}},
    {"ph":"X","name":"relu","pid":11,"ts":0,"dur":5,"args":{"External id":1}},
    {"ph":"X","cat":"kernel","name":"k","pid":1,"ts":6,"dur":1,"args":{"External id":1}}])");
  EXPECT_EQ(sql(path, "SELECT name FROM kernel_groups; SELECT kind FROM losses"), "k\ntrace_links\n");
}

TEST_F(Exchange, PythonsFramesGetALaneOfTheirOwnAndLongNamesAreCut) {
  import_text(R"([{"ph":"X","cat":"python_function","name":"forward","tid":1,"ts":0,"dur":9},
    {"ph":"X","cat":"cpu_op","name":")" +
              std::string(492, 'a') + "π" + std::string(19, 'b') + R"(","tid":1,"ts":1,"dur":5}])");
  EXPECT_EQ(sql(path, "SELECT l.name, q.name FROM labels l JOIN queues q ON q.id = queue"),
            "forward|thread 1, Python\n");
  EXPECT_EQ(sql(path, "SELECT name FROM passes"), std::string(492, 'a') + "…2fd01083ac38cd60\n");
}

TEST_F(Exchange, LongNamesThatDifferOnlyAtTheirEndsStayApart) {
  std::string trace = "[";
  for (int id = 1; const char* ending : {"x", "y", "x"}) {
    trace += fmt::format(
        R"({{"ph":"X","cat":"cpu_op","name":"{0}{1}","pid":1,"tid":1,"ts":{2}0,"dur":5,"args":{{"External id":{2}}}}},
      {{"ph":"X","cat":"kernel","name":"k","pid":2,"tid":1,"ts":{2}6,"dur":1,"args":{{"External id":{2}}}}},)",
        std::string(600, 'a'), ending, id++);
  }
  import_text(trace + "{}]");
  EXPECT_EQ(sql(path, "SELECT count(*) FROM passes p JOIN scopes s ON s.id = scope_id GROUP BY s.name ORDER BY 1"),
            "1\n2\n");
}

TEST_F(Exchange, ALossIsTitledInPlainWords) {
  import_text(R"([{"ph":"B","name":"step","pid":1,"tid":1,"ts":1},
    {"ph":"X","cat":"kernel","name":"k","pid":2,"tid":1,"ts":5,"dur":2}])");
  const Reader reader(path);
  EXPECT_THAT(list_findings(reader, analyse_timing(reader)),
              testing::Contains(testing::Field(&Finding::title, "Work had not finished (1)")));
}

TEST_F(Exchange, AFlowLinksAKernelThatHasNoCorrelation) {
  import_text(R"([{"ph":"X","name":"layer","pid":1,"tid":1,"ts":0,"dur":9},
    {"ph":"X","name":"enqueue","pid":1,"tid":1,"ts":1,"dur":2}, {"ph":"s","id":"a","pid":1,"tid":1,"ts":1},
    {"ph":"X","cat":"Kernel","name":"k","pid":2,"tid":1,"ts":5,"dur":2}, {"ph":"f","id":"a","pid":2,"tid":1,"ts":5}])");
  EXPECT_EQ(sql(path, kPasses), "k|layer|stream 1|5000|2000|0|0\n");
  EXPECT_EQ(sql(path, "SELECT e.name FROM passes JOIN events e USING (correlation)"), "enqueue\n");
}

TEST_F(Exchange, ATraceThatIsCutShortKeepsWhatCameBefore) {
  EXPECT_THAT(refusal(kTorchTrace.substr(0, kTorchTrace.find("=π"))), HasSubstr("cut short"));
  EXPECT_FALSE(Reader(path).complete());
  EXPECT_EQ(sql(path, "SELECT count(*) FROM passes"), "2\n");
  const std::string whole = gzipped(kTorchTrace);
  EXPECT_THAT(refusal(whole.substr(0, whole.size() - 9)), HasSubstr("gzip"));
}

TEST_F(Exchange, OtherFilesAreRefusedByCauseAndLeaveNoCapture) {
  for (const auto& [text, cause] :
       std::initializer_list<std::pair<std::string, std::string>>{{"", "is empty"},
                                                                  {"{\"a\": 1}", "no list \"traceEvents\""},
                                                                  {"[]", "holds no events"},
                                                                  {"name,ts\n", "not JSON at byte"},
                                                                  {std::string(100'000, '['), "nests over 64 deep"},
                                                                  {R"([{"ph": "i", "ts": 1}])", "holds no span"}}) {
    EXPECT_THAT(refusal(text), HasSubstr(cause));
    EXPECT_NE(access(path.c_str(), F_OK), 0);
  }
}

TEST_F(Exchange, AnExportedTraceIsJsonAndImportsAlike) {
  write_recording_example(dir / "r.wgcap");
  EXPECT_EQ(export_trace(Reader(dir / "r.wgcap"), 1, dir / "r.json"), 5);
  std::vector<double> durations_us;
  const nlohmann::json trace = nlohmann::json::parse(contents("r.json"));
  for (const auto& event : trace["traceEvents"]) {
    if (event.value("cat", "") == "kernel") durations_us.push_back(event["dur"]);
  }
  EXPECT_THAT(durations_us, testing::UnorderedElementsAre(0.1, 0.3, 5, 0.4, 0.05));

  export_trace(Reader(dir / "r.wgcap"), 1, dir / "r.json.gz");
  EXPECT_TRUE(contents("r.json.gz").starts_with("\x1f\x8b"));
  import_text(contents("r.json.gz"));
  for (const char* query :
       {"SELECT name, duration_ns, disturbed, grid_x, correlation FROM passes ORDER BY start_ns",
        "SELECT kind, name, duration_ns, bytes FROM events ORDER BY start_ns", "SELECT name, duration_ns FROM labels"})
    EXPECT_EQ(sql(path, query), sql(dir / "r.wgcap", query));
}

TEST_F(Exchange, PassesThatOverlapGetThreadsOfTheirOwn) {
  MadeUpRun run(path);
  const Id launch = run.launch("k", {});
  run.pass(launch, 100);
  run.now_ns = 50;
  run.pass(launch, 100);
  run.writer.finish();
  export_trace(Reader(path), 1, dir / "r.json");
  std::set<int> threads;
  const nlohmann::json trace = nlohmann::json::parse(contents("r.json"));
  for (const auto& event : trace["traceEvents"]) {
    if (event["ph"] == "X") threads.insert(event["tid"].get<int>());
  }
  EXPECT_EQ(threads.size(), 2U);
}

TEST_F(Exchange, NoNameInCsvCanStartAFormula) {
  const std::vector<std::pair<std::string, std::string>> cells{{"=1+1", "\"'=1+1\""},
                                                               {"+a", "\"'+a\""},
                                                               {"-a", "\"'-a\""},
                                                               {"@a", "\"'@a\""},
                                                               {"\t=a", "\"'\t'=a\""},
                                                               {"a;=b", "\"a;'=b\""},
                                                               {"a-b, \"c\"", "\"a-b, \"\"c\"\"\""}};
  MadeUpRun run(path);
  for (const auto& [name, cell] : cells) run.pass(run.launch(name, {}), 7);
  run.writer.finish();
  EXPECT_EQ(export_csv(Reader(path), 0, dir / "r.csv"), 7);
  EXPECT_THAT(contents("r.csv"), HasSubstr("\r\n2,1,recorded,1,\"queue 0\",7,7,0,\"'+a\",\"\",\"'+a\",100000,1,1\r\n"));
  for (const auto& [name, cell] : cells) EXPECT_THAT(contents("r.csv"), HasSubstr("," + cell + ",\"\"," + cell + ","));
}

}  // namespace
}  // namespace wg::capture
