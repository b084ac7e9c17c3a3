// The formats of Nsight Systems, rocprofv3 and XLA. Each input is laid out as its tool lays out a real one.
#include <random>

#include "capture/sources/import/hlo_origins.h"
#include "capture/sources/import/record_sorter.h"
#include "engine/base/gzip.h"
#include "tests/capture/sources/import/importing.h"
#include "tests/support/other_traces.h"

namespace wg::capture {
namespace {

using testing::HasSubstr;

class OtherFormats : public Importing {
 protected:
  void import_file(const std::string& name) {
    unlink(path.c_str());
    import_trace({.trace_path = dir / name, .capture_path = path});
  }
  void import_export(const std::string& changes = "") {
    unlink((dir / "t.sqlite").c_str());
    write_file(dir / "t.sqlite", {});
    sql(dir / "t.sqlite", std::string(kNsightExport) + changes);
    import_file("t.sqlite");
  }
  std::string refusal_of(const std::string& name, std::string_view bytes) {
    write_file(dir / name, as_bytes(bytes));
    return error_of([&] { import_file(name); });
  }
  std::string transfers() const {
    return sql(path, "SELECT kind, name, duration_ns, bytes, pageable FROM events WHERE bytes > 0 ORDER BY start_ns");
  }
  std::string places() const {
    return sql(path,
               "SELECT p.name, duration_ns, grid_x, workgroup_x, s.kind, s.name FROM passes p JOIN kernels k "
               "ON k.id = kernel_id LEFT JOIN scopes s ON s.id = scope_id ORDER BY p.id");
  }
};

TEST_F(OtherFormats, NsightProcessesKeepTheirOwnCallsThoughTheirIdsAreTheSame) {
  import_export();
  EXPECT_EQ(places(), "gemm|1001|8|128|operator|aten::mm\ngemm|2003|16|128|range|other rank\n");
  EXPECT_EQ(sql(path,
                "SELECT pid, host, command, d.name FROM passes p JOIN devices d ON d.id = device_id "
                "JOIN processes r ON r.id = process_id ORDER BY p.id"),
            "11|node7|python|Test GPU\n12|node7|python|Second GPU\n");
  EXPECT_EQ(
      sql(path, "SELECT e.name, p.start_ns - e.start_ns FROM passes p JOIN events e USING (correlation) ORDER BY p.id"),
      "cudaLaunchKernel|4700\ncudaLaunchKernel|5690\n");
  EXPECT_EQ(sql(path, "SELECT value FROM arguments"), "[[2, 3], [3, 4]]\n");
  EXPECT_EQ(sql(path, "SELECT DISTINCT name, value FROM kernel_properties ORDER BY 1"),
            "registers|40\nshared_bytes|1536\n");
  EXPECT_EQ(transfers(), "copy|Memcpy HtoD (Pageable -> Device)|700|4096|1\nfill|Memset|50|64|0\n");
  EXPECT_EQ(losses(), "in_flight|1\n");
}

TEST_F(OtherFormats, NsightGraphsThatWereTracedWholeArePasses) {
  import_export(
      "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, streamId, correlationId, globalPid, "
      "graphId);"
      "INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (20000, 20500, 0, 7, 9, 11 << 24, 2)");
  EXPECT_THAT(places(), testing::EndsWith("CUDA graph 2|500|0|0||\n"));
  EXPECT_THAT(losses(), HasSubstr("graph_kernels|1\n"));
}

TEST_F(OtherFormats, NoSqlOfAnNsightExportRuns) {
  const std::string endless =
      " AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i AS start FROM n;";
  import_export("CREATE VIEW mine" + endless);
  EXPECT_THAT(error_of([&] { import_export("DROP TABLE NVTX_EVENTS; CREATE VIEW nvtx_events" + endless); }),
              HasSubstr("NVTX_EVENTS is not a plain table"));
  EXPECT_THAT(error_of([&] {
                import_export("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD COLUMN shortName AS (zeroblob(900000000))");
              }),
              HasSubstr("CUPTI_ACTIVITY_KIND_KERNEL is not a plain table"));
}

TEST_F(OtherFormats, AbsurdNumbersInAnNsightExportAreCounted) {
  import_export(
      "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = -9223372036854775807, end = 9223372036854775807 WHERE gridX = 8");
  EXPECT_EQ(sql(path, "SELECT duration_ns FROM passes"), "2003\n");
  EXPECT_THAT(losses(), HasSubstr("malformed|1\n"));
}

TEST_F(OtherFormats, ADamagedNsightExportIsRefused) {
  import_export();
  EXPECT_THAT(refusal_of("cut.sqlite", contents("t.sqlite").substr(0, 9000)), HasSubstr("is damaged"));
}

TEST_F(OtherFormats, RocprofGivesGridsInBlocksAndRangesAsScopes) {
  import_text(kRocprofResults);
  EXPECT_EQ(places(), "gemm|1001|5|256|range|forward\nbias|7|1|64||\n");
  EXPECT_EQ(sql(path,
                "SELECT q.name, d.name, api, pid, host FROM passes JOIN queues q ON q.id = queue "
                "JOIN devices d ON d.id = q.device_id JOIN processes r ON r.id = d.process_id"),
            "stream 3|Test Instinct|hip|908|node7\nqueue 16|Test Instinct|hip|908|node7\n");
  EXPECT_EQ(sql(path, "SELECT e.kind, e.name FROM passes JOIN events e USING (correlation)"),
            "launch|hipLaunchKernel\n");
  EXPECT_EQ(transfers(), "copy|Memcpy HtoD|300|4096|0\n");
  EXPECT_EQ(losses(), "trace_events|1\n");
}

TEST_F(OtherFormats, RocprofResultsThatAreCutShortKeepWhatCameBefore) {
  const std::string_view text = kRocprofResults;
  EXPECT_THAT(error_of([&] { import_text(text.substr(0, text.find("\"memory_copy\""))); }), HasSubstr("cut short"));
  EXPECT_EQ(sql(path, "SELECT count(*) FROM passes"), "2\n");
}

TEST_F(OtherFormats, AnXplaneGivesJaxsScopesAndLines) {
  write_file(dir / "t.xplane.pb", as_bytes(jax_xplane()));
  import_file("t.xplane.pb");
  EXPECT_EQ(places(), "loop_add_fusion_1|1501|8|128|operator|loop_add_fusion.1\n");
  EXPECT_EQ(sql(path, "SELECT kind, name, path FROM scopes"),
            "range|jit_step|\nmodule|encoder|encoder\nmodule|dense|encoder.dense\n"
            "operator|loop_add_fusion.1|encoder.dense\n");
  EXPECT_EQ(sql(path, "SELECT depth, file, line, function FROM passes JOIN frames USING (stack_id) ORDER BY depth"),
            "0|model.py|41|dense\n1|model.py|90|step\n");
  EXPECT_EQ(sql(path, "SELECT e.kind, p.start_ns - e.start_ns FROM passes p JOIN events e USING (correlation)"),
            "launch|6000\n");
  EXPECT_EQ(transfers(), "copy|MemcpyH2D (Pageable)|300|4096|1\n");
  EXPECT_EQ(sql(path, "SELECT name FROM labels ORDER BY name"), "jit_step\ntrain step 3\ntrain.py(7): main\n");
  EXPECT_EQ(sql(path, "SELECT name, host FROM devices JOIN processes r ON r.id = process_id"), "Test GPU|node7\n");
}

TEST_F(OtherFormats, AnXplaneThatIsCutShortKeepsItsWholePlanes) {
  const std::string whole = jax_xplane();
  EXPECT_THAT(refusal_of("t.pb", whole.substr(0, whole.find("/host:CPU") + 20)),
              HasSubstr("it is cut short: the plane"));
  EXPECT_EQ(sql(path, "SELECT count(*) FROM passes"), "1\n");
}

TEST(HloNames, TransformationsAndJittedFunctionsAreNoModules) {
  EXPECT_EQ(module_of_op_name("jit(step)/jit(main)/transpose(jvp(Model))/layer_0/dot_general"), "Model.layer_0");
  EXPECT_EQ(module_of_op_name("jit(f)/jvp()/a/jvp(jit(relu))/max"), "a");
  EXPECT_EQ(module_of_op_name("jit(f)/a/reduce[axes=x/y];jit(f)/b/add"), "a");
  EXPECT_EQ(module_of_op_name("jit(f)/a/bsd,de->bse/dot_general"), "a");
  EXPECT_EQ(module_of_op_name("add"), "");
}

TEST_F(OtherFormats, OtherFormatsAreNamedWithWhatConvertsThem) {
  EXPECT_THAT(refusal_of("a b.bin", "NVIDIA Tegra Profiler Report 1"),
              HasSubstr("`nsys export --type sqlite -o trace.sqlite '" + dir / "a b.bin" + "'`"));
  EXPECT_THAT(refusal_of("{t}.pftrace", "\n\x04\x40\x01\x50\x01"), HasSubstr("traceconv json"));
  EXPECT_THAT(refusal_of("t.json", "\x28\xb5\x2f\xfd"), HasSubstr("zstd -d"));
  EXPECT_THAT(refusal_of("t.csv", R"("Kind","Agent_Id","Queue_Id")"), HasSubstr("--output-format json"));
  EXPECT_THAT(refusal_of("trace", "\n\x04\x40\x01\x50\x01"), HasSubstr("traceconv json"));
  EXPECT_THAT(refusal_of("t.txt", "words"), HasSubstr("is not a trace"));
  GzipWriter packed(dir / "t.pb.gz");
  packed.write(jax_xplane());
  packed.finish();
  EXPECT_THAT(error_of([&] { import_file("t.pb.gz"); }), HasSubstr("gzip -dk"));
  write_file(dir / "t.db", {});
  sql(dir / "t.db", "CREATE TABLE rocpd_kernel_dispatch_0a (id)");
  EXPECT_THAT(error_of([&] { import_file("t.db"); }), HasSubstr("rocpd convert"));
}

TEST(RecordSorter, GivesWhatAStableSortGivesThoughItSpills) {
  std::mt19937 random(1);
  std::vector<std::pair<RecordSorter::Key, std::string>> records;
  RecordSorter sorter(20'000);
  for (int i = 0; i < 5000; ++i) {
    const RecordSorter::Key key{static_cast<int64_t>(random() % 40) - 20, static_cast<int64_t>(random() % 3)};
    records.emplace_back(key, std::to_string(i) + std::string(i % 1000 == 0 ? 100'000 : random() % 30, 'x'));
    sorter.add(key)(records.back().second);
  }
  std::ranges::stable_sort(records, {}, &decltype(records)::value_type::first);
  for (int pass = 0; pass < 2; ++pass) {
    decltype(records) sorted;
    sorter.for_each(
        [&](const RecordSorter::Key& key, RecordFields fields) { fields(sorted.emplace_back(key, "").second); });
    EXPECT_TRUE(sorted == records);
  }
}

}  // namespace
}  // namespace wg::capture
