// Traces as profilers have really written them: invalid JSON, wrong times, and other makers' layouts.
#include <nlohmann/json.hpp>
#include <random>

#include "tests/capture/sources/import/importing.h"
#include "tests/support/trace_text.h"

namespace wg::capture {
namespace {

using Dialects = Importing;

constexpr const char* kTimes = "SELECT name, start_ns, duration_ns, disturbed FROM passes";

TEST_F(Dialects, NamesThatWereNotEscapedAreKeptWhole) {
  for (const std::string name :
       {R"(site\model\layers.py(12): step)", R"(torch\nn\functional.py(3): relu)", R"(C:\users\)", R"(logs\)",
        "a\x01\tb\nc", R"(Library("_inductor_test", "IMPL") (1): <module>)", R"({"id": "b", "name": "d"})",
        R"(["a", "b"])", R"("quoted")", R"(5" disk)", R"(split(","))", R"(f("}"))", R"(open(")"}) {
    TraceText trace;
    trace.kernel("before", 1, 1);
    trace.host("user_annotation", name, 2, 1);
    trace.kernel("after", 3, 1);
    import_text(trace.text());
    EXPECT_EQ(sql(path, "SELECT name FROM labels"), name + "\n");
    EXPECT_EQ(groups(), "before|before\nafter|after\n") << name;
    EXPECT_EQ(losses(), "mended|1\n") << name;
  }
}

TEST_F(Dialects, ArgumentsThatAreNoJsonCostNothingElse) {
  for (const std::string argument : {R"("rate": inf)", R"("rate": -nan)", R"("x": N/A)", R"("group": ,"b": 1)",
                                     R"("pg": ""default_pg"")", R"("in": ["", ""a"", "b"])", R"(tid": 0)"}) {
    TraceText trace;
    trace.kernel("k", 1, 1, argument + R"(, "grid": [3, 1, 1])");
    import_text(trace.text());
    EXPECT_EQ(sql(path, "SELECT name, grid_x FROM passes"), "k|3\n") << argument;
    EXPECT_EQ(losses(), "mended|1\n") << argument;
  }
  import_text(R"({"traceEvents": [{"ph": "X", "name": "a", "ts": 1, "dur": 1}], "traceName": ".\logs\t.json"})");
  EXPECT_EQ(losses(), "mended|1\n");
}

TEST_F(Dialects, ValidJsonIsNeverMended) {
  const std::vector<std::string> pieces{"\"", "\\", ",", ":", "{", "}", "[", "]", " ", "\n", "n", "u", "pid", "π", "😀"};
  std::mt19937 random(1);
  nlohmann::json events;
  std::string names;
  for (int i = 1; i <= 3000; ++i) {
    std::string name = "k";
    for (size_t count = random() % 12; count > 0; --count) name += pieces[random() % pieces.size()];
    events.push_back(
        {{"ph", "X"}, {"name", name}, {"ts", i}, {"dur", 1}, {"args", {{name, {name, -1, {{name, name}}}}}}});
    names += name + "\n";
  }
  for (const std::string& text : {events.dump(), events.dump(2, ' ', true)}) {
    import_text(text);
    EXPECT_TRUE(sql(path, "SELECT name FROM passes") == names);
    EXPECT_EQ(losses(), "");
  }
}

TEST_F(Dialects, AFileMayHoldSeveralTracesOrAnEventToALine) {
  const std::string event = R"({"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 2, "tid": )";
  import_text(R"({"traceEvents": [)" + event + "1}]}\n" + R"({"traceEvents": [)" + event + "2}]}\n" + event + "3}\n");
  EXPECT_EQ(sql(path, "SELECT count(DISTINCT queue) FROM passes"), "3\n");
  EXPECT_EQ(losses(), "");
}

TEST_F(Dialects, BytesThatAreNoUtf8AreReplaced) {
  TraceText trace;
  trace.kernel("a\xFFz", 1, 1);
  import_text(trace.text());
  EXPECT_EQ(sql(path, "SELECT name FROM passes"), "a\uFFFDz\n");
}

TEST_F(Dialects, AnIdIsTheSameHoweverItsNumberIsWritten) {
  import_text(R"([{"ph":"M","name":"thread_name","pid":0,"tid":7,"args":{"name":"compute"}},
    {"ph":"X","cat":"cpu_op","name":"mm","pid":5.0,"tid":"5","ts":0,"dur":9},
    {"ph":"X","cat":"cuda_runtime","name":"call","pid":5,"tid":5.0,"ts":1,"dur":1,"args":{"correlation":1.2e3}},
    {"ph":"X","cat":"kernel","name":"k","pid":0.0,"tid":7.0,"ts":9,"dur":1,"args":{"correlation":1200.0}}])");
  EXPECT_EQ(sql(path, "SELECT q.name FROM passes JOIN queues q ON q.id = queue"), "compute\n");
  EXPECT_EQ(groups(), "k|mm\n");
}

TEST_F(Dialects, TimesMayBeNegative) {
  TraceText trace;
  trace.kernel("a", -2.5, 1);
  trace.kernel("b", 0, 1);
  import_text(trace.text());
  EXPECT_EQ(sql(path, kTimes), "a|0|1000|0\nb|2500|1000|0\n");
}

TEST_F(Dialects, AKernelWhoseStartWasLostIsLeftOut) {
  TraceText trace;
  trace.kernel("a", 1.7e15, 1);
  trace.kernel("no times", 0, 0);
  trace.kernel("no start", 0, 1.7e15 + 5);
  import_text(trace.text());
  EXPECT_EQ(sql(path, kTimes), "a|0|1000|0\n");
  EXPECT_EQ(losses(), "no_times|2\n");
}

TEST_F(Dialects, AKernelCannotOutlastLaterOnesOfItsStream) {
  TraceText trace;
  trace.kernel("wrong", 1, 3e6);
  trace.kernel("overlapping", 10, 10);
  trace.kernel("dependent", 15, 4);
  trace.kernel("long branch", 100, 500, R"("correlation": 9)");
  trace.kernel("short branch", 101, 5, R"("correlation": 9)");
  import_text(trace.text());
  EXPECT_EQ(sql(path, "SELECT name, duration_ns FROM passes WHERE disturbed"), "wrong|0\n");
  EXPECT_EQ(sql(path, "SELECT duration_ns FROM runs"), "599000\n");
  EXPECT_EQ(losses(), "impossible_time|1\n");
}

TEST_F(Dialects, OtherDevicesTasksArePassesAndOperatorsAreNot) {
  const std::string flow = R"({"ph":"s","id":1,"pid":5,"ts":2}, {"ph":"f","id":1,"tid":2,"ts":20,"pid":)";
  for (const std::string& device : std::initializer_list<std::string>{
           // Ascend
           flow + R"(8}, {"ph":"X","name":"k","pid":8,"tid":2,"ts":"20","dur":3,"args":{"Task Type":"AI_CORE"}},
             {"ph":"X","name":"EVENT_WAIT","pid":8,"tid":2,"ts":30,"dur":3,"args":{"Task Type":"EVENT_WAIT"}})",
           // MTIA
           flow + R"(8}, {"ph":"X","cat":"mtia_ccp_events","name":"k","pid":8,"tid":2,"ts":20,"dur":3},
             {"ph":"X","cat":"mtia_ccp_events","name":"dma_request","pid":8,"tid":2,"ts":30,"dur":3})",
           // PyTorch's oldest
           flow + R"("CUDA functions"}, {"ph":"X","name":"k","pid":"CUDA functions","tid":2,"ts":20,"dur":3})",
           // Known only by the name of its lane
           flow + R"(8}, {"ph":"X","name":"k","pid":8,"tid":2,"ts":20,"dur":3},
             {"ph":"M","name":"thread_name","pid":8,"tid":2,"args":{"name":"Stream 2"}})"}) {
    import_text(R"([{"ph":"X","name":"aten::linear","pid":5,"ts":1,"dur":9},
      {"ph":"X","name":"aten::mm","pid":5,"ts":2,"dur":5},)" +
                device + "]");
    EXPECT_EQ(groups(), "k|aten::mm\n") << device;
    EXPECT_EQ(sql(path, "SELECT count(*) FROM notices"), "0\n");
  }
}

TEST_F(Dialects, ProcessesAndDevicesAreFilledThoughRocmNumbersThemOtherwise) {
  TraceText trace;
  trace.host("cpu_op", "mm", 1, 1);
  trace.kernel("k", 5, 1, R"("device": 2)");
  import_text(trace.text(R"("host_name": "node7", "distributedInfo": {"rank": 3},
    "deviceProperties": [{"id": 0, "name": "MI300"}, {"id": 1, "name": "MI300"}],)"));
  EXPECT_EQ(sql(path,
                "SELECT d.name, pid, host, rank FROM passes JOIN devices d ON d.id = device_id "
                "JOIN processes p ON p.id = d.process_id"),
            "MI300|5|node7|3\n");
  EXPECT_EQ(sql(path, "SELECT value FROM capture_info WHERE key = 'device'"), "MI300\n");
}

}  // namespace
}  // namespace wg::capture
