// How a trace's kernels find their operators, modules and Python frames.
#include "capture/export/export.h"
#include "tests/capture/sources/import/importing.h"
#include "tests/support/trace_text.h"

namespace wg::capture {
namespace {

class Links : public Importing {
 protected:
  // Operators "a" (from 10 µs) and "b" (from 30), then kernels "x" (100 to 110) and "y" (110 to 120).
  static TraceText two_of_each() {
    TraceText trace;
    trace.host("cpu_op", "a", 10, 10, R"("External id": 1)");
    trace.host("cpu_op", "b", 30, 10, R"("External id": 2)");
    trace.kernel("x", 100, 10);
    trace.kernel("y", 110, 10);
    return trace;
  }
  static std::string start(int time_us) { return fmt::format(R"("ph":"s","pid":5,"tid":5,"ts":{},)", time_us); }
  static std::string end(int time_us) { return fmt::format(R"("ph":"f","pid":0,"tid":7,"ts":{},)", time_us); }
  std::string groups_with(const std::vector<std::string>& flows) {
    TraceText trace = two_of_each();
    for (const std::string& fields : flows) trace.add(fields);
    import_text(trace.text());
    return groups();
  }

  // Two training steps. In each, "gemm" runs in the module Net_0.Linear_0, and "grad" is its backward kernel.
  static std::string training(bool has_flows) {
    TraceText trace;
    for (int step = 0; step < 2; ++step) {
      const double at = 1000.0 * (step + 1);
      const std::string number = fmt::format(R"("Sequence number": {}, "Fwd thread id": )", step);
      trace.host("python_function", "train.py(7): main", at, 500);
      // The range begins inside a call that it outlasts.
      trace.host("python_function", "profiler.py(9): __enter__", at + 1, 2);
      trace.host("user_annotation", fmt::format("ProfilerStep#{}", step), at + 2, 400);
      trace.host("python_function", "nn.Module: Net_0", at + 10, 80);
      trace.host("python_function", "nn.Module: Linear_0", at + 11, 70);
      trace.host("python_function", "my (old) dir/linear.py(41): forward", at + 12, 60);
      trace.host("python_function", fmt::format("<built-in method of Tensor object at 0x{}>", step), at + 13, 50);
      trace.host("cpu_op", "aten::linear", at + 20, 30, has_flows ? "" : number + "0");
      trace.host("cpu_op", "aten::addmm", at + 21, 20, has_flows ? "" : number + "0");
      trace.launch("gemm", at + 25, 2 * step + 1);
      trace.host("cpu_op", "AddmmBackward0", at + 200, 30, has_flows ? "" : number + "1", 6);
      trace.host("cpu_op", "aten::mm", at + 201, 20, "", 6);
      trace.launch("grad", at + 205, 2 * step + 2, 1, 6);
      if (!has_flows) continue;
      trace.add(fmt::format(R"("ph":"s","cat":"fwdbwd","id":{},"pid":5,"tid":5,"ts":{})", step, at + 21));
      trace.add(fmt::format(R"("ph":"f","cat":"fwdbwd","id":{},"pid":5,"tid":6,"ts":{},"bp":"e")", step, at + 200));
    }
    return trace.text();
  }
};

TEST_F(Links, TheCallDecidesWhereTheExternalIdRepeatsTheCorrelation) {
  TraceText trace;
  trace.host("cpu_op", "a", 10, 10, R"("External id": 1)");
  trace.host("cpu_op", "b", 30, 10, R"("External id": 2)");
  trace.host("cuda_runtime", "cudaLaunchKernel", 12, 1, R"("External id": 2, "correlation": 2)");
  trace.kernel("x", 100, 1, R"("External id": 2, "correlation": 2)");
  trace.kernel("no call", 110, 1, R"("External id": 1, "correlation": 1)");
  trace.kernel("named", 120, 1, R"("External id": 2, "correlation": 70)");
  import_text(trace.text());
  EXPECT_EQ(groups(), "x|a\nno call|no call\nnamed|b\n");
}

TEST_F(Links, AWaitOnTheDevicesLaneIsNoSecondProcess) {
  TraceText trace = two_of_each();
  trace.host("cuda_runtime", "cudaStreamSynchronize", 130, 9, R"("correlation": 9)");
  trace.add(
      R"("ph":"X","cat":"cuda_sync","name":"Stream Sync","pid":0,"tid":7,"ts":131,"dur":7,"args":{"correlation":9})");
  import_text(trace.text());
  EXPECT_EQ(losses(), "");
  EXPECT_EQ(sql(path, "SELECT count(*) FROM processes"), "1\n");
}

TEST_F(Links, IdsThatNoKernelNamesMayBeShared) {
  // MTIA lists a wait both on the host and on the device's submission queue.
  TraceText trace = two_of_each();
  trace.host("mtia_runtime", "synchronizeStream", 130, 9, R"("correlation": 9)");
  trace.add(R"("ph":"X","cat":"mtia_runtime","name":"synchronize","pid":0,"ts":131,"dur":7,"args":{"correlation":9})");
  import_text(trace.text());
  EXPECT_EQ(losses(), "");
}

TEST_F(Links, AnUnknownDevicesTasksAreLinkedLikeKernels) {
  TraceText trace;
  for (int id = 1; id <= 3; ++id) {
    const std::string link = fmt::format(R"("correlation": {})", id);
    trace.host("cpu_op", "mm", 10 * id, 4);
    trace.host("my_runtime", "run", 10 * id + 1, 1, link);
    trace.add(fmt::format(R"("ph":"X","name":"k","pid":"NPU 0","ts":{},"dur":1,"args":{{{}}})", 10 * id + 5, link));
  }
  import_text(trace.text());
  EXPECT_EQ(groups(), "k|mm\nk|mm\nk|mm\n");
}

TEST_F(Links, AFlowEndsAtTheNextSpanUnlessItSaysTheEnclosingOne) {
  EXPECT_EQ(groups_with({start(11) + R"("id":1)", end(90) + R"("id":1)"}), "x|a\ny|y\n");
  EXPECT_EQ(groups_with({start(11) + R"("id":1)", end(105) + R"("id":1)"}), "x|x\ny|a\n");
  EXPECT_EQ(groups_with({start(11) + R"("id":1)", end(105) + R"("id":1,"bp":"e")"}), "x|a\ny|y\n");
  EXPECT_EQ(groups_with({start(11) + R"("id":1)", end(110) + R"("id":1.0,"bp":"e")"}), "x|x\ny|a\n");
  EXPECT_EQ(
      groups_with({start(11) + R"("id":1)", R"("ph":"t","pid":0,"tid":7,"ts":105,"id":1)", end(110) + R"("id":1)"}),
      "x|a\ny|a\n");
}

TEST_F(Links, FlowsAreToldApartByIdCategoryAndScope) {
  for (const auto& [one, other] : {std::pair{R"("id2":{"global":"0x1"})", R"("id2":{"global":"0x2"})"},
                                   {R"("id":1,"cat":"p")", R"("id":1,"cat":"q")"},
                                   {R"("id":1,"scope":"p")", R"("id":1,"scope":"q")"}})
    EXPECT_EQ(groups_with({start(11) + one, start(31) + other, end(100) + other, end(110) + one}), "x|b\ny|a\n") << one;
  const std::string local = R"("id2":{"local":"0x1"})";
  EXPECT_EQ(groups_with({start(11) + local, end(100) + local}), "x|x\ny|y\n");
}

TEST_F(Links, AFlowsIdCanBeUsedAgain) {
  const std::string id = R"("id":1)";
  EXPECT_EQ(groups_with({start(11) + id, end(100) + id, R"("ph":"X","name":"c","pid":5,"tid":5,"ts":105,"dur":2)",
                         start(106) + id, end(110) + id}),
            "x|a\ny|c\n");
}

TEST_F(Links, ASpanCanCarryItsOwnFlow) {
  import_text(R"([{"ph":"X","cat":"cpu_op","name":"a","pid":5,"ts":1,"dur":9,"bind_id":"0xa","flow_out":true},
    {"ph":"X","cat":"cpu_op","name":"inside","pid":5,"ts":1,"dur":2},
    {"ph":"X","cat":"kernel","name":"x","pid":0,"ts":20,"dur":1,"bind_id":"0xa","flow_in":true}])");
  EXPECT_EQ(groups(), "x|a\n");
}

TEST_F(Links, AFlowFromACallLeadsToTheOperatorAroundIt) {
  EXPECT_EQ(groups_with({R"("ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":5,"tid":5,"ts":12,"dur":2)",
                         start(13) + R"("id":1)", end(100) + R"("id":1)"}),
            "x|a\ny|y\n");
  EXPECT_EQ(sql(path, "SELECT p.name, e.name FROM passes p JOIN events e USING (correlation)"), "x|cudaLaunchKernel\n");
}

TEST_F(Links, IterationsShareTheirScopesAndStacks) {
  for (const bool has_flows : {false, true}) {
    import_text(training(has_flows));
    EXPECT_EQ(
        sql(path,
            "SELECT s.kind, s.name, s.path, p.name, f.name FROM scopes s LEFT JOIN scopes p ON p.id = s.parent_id "
            "LEFT JOIN scopes f ON f.id = s.forward_id ORDER BY s.id"),
        "range|ProfilerStep|||\n"
        "module|Net_0|Net_0|ProfilerStep|\n"
        "module|Linear_0|Net_0.Linear_0|Net_0|\n"
        "operator|aten::linear|Net_0.Linear_0|Linear_0|\n"
        "operator|aten::addmm|Net_0.Linear_0|aten::linear|\n"
        "operator|AddmmBackward0|||aten::addmm\n"
        "operator|aten::mm||AddmmBackward0|\n");
    EXPECT_EQ(sql(path, "SELECT scope_id, stack_id FROM passes"), "5|1\n7|1\n5|1\n7|1\n");
    EXPECT_EQ(sql(path, "SELECT file, line, function FROM frames ORDER BY depth"),
              "my (old) dir/linear.py|41|forward\ntrain.py|7|main\n");
  }
}

TEST_F(Links, ProtonsCallStackGivesRanges) {
  TraceText trace;
  trace.kernel("k", 1, 1, R"("call_stack": ["ROOT", "step", "a, b", "k"])");
  import_text(trace.text());
  EXPECT_EQ(sql(path, "SELECT kind, name, parent_id FROM scopes"), "range|step|\nrange|a, b|1\n");
}

TEST_F(Links, AnExportKeepsEachPassesOperatorModuleAndFrames) {
  import_text(training(false));
  export_trace(Reader(path), 1, dir / "out.json");
  import_text(contents("out.json"));
  EXPECT_EQ(
      sql(path,
          "SELECT DISTINCT s.name, s.path, file, line FROM passes p JOIN scopes s ON s.id = scope_id "
          "LEFT JOIN frames f ON f.stack_id = p.stack_id AND depth = 0"),
      "aten::addmm|Net_0.Linear_0|my (old) dir/linear.py|41\naten::mm|Net_0.Linear_0|my (old) dir/linear.py|41\n");
}

TEST_F(Links, AnExportKeepsLabelsOfAnyDepth) {
  TraceText trace;
  for (int depth = 0; depth < 300; ++depth) trace.host("user_annotation", "r", depth, 1000 - 2 * depth);
  trace.kernel("k", 5, 1);
  import_text(trace.text());
  export_trace(Reader(path), 1, dir / "out.json");
  import_text(contents("out.json"));
  EXPECT_EQ(sql(path, "SELECT count(*), max(depth) FROM labels"), "300|299\n");
}

}  // namespace
}  // namespace wg::capture
