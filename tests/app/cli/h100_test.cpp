// The commands on a real capture. Expected values are facts of tests/fixtures/h100_pytorch.py, or plain SQL.
#include <sqlite3.h>

#include <filesystem>

#include "engine/tensor/npy.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::HasSubstr;

constexpr const char* kPath = WG_FIXTURES "/h100_pytorch.wgcap";
// Two fills and four steps of 53 kernels come before the inspected step.
constexpr int kMatmul = 215;
constexpr int kDoubling = 216;
constexpr int kRoot = 217;

class H100 : public ProgramTest {
 protected:
  static std::string on_capture(const std::string& command) { return command + " '" + kPath + "'"; }

  static double sql(const char* query) {
    sqlite3* database = nullptr;
    sqlite3_stmt* row = nullptr;
    sqlite3_open_v2(kPath, &database, SQLITE_OPEN_READONLY, nullptr);
    sqlite3_prepare_v2(database, query, -1, &row, nullptr);
    EXPECT_EQ(sqlite3_step(row), SQLITE_ROW) << sqlite3_errmsg(database);
    const double value = sqlite3_column_double(row, 0);
    sqlite3_finalize(row);
    sqlite3_close(database);
    return value;
  }

  static nlohmann::json with(const nlohmann::json& list, const char* key, const nlohmann::json& value) {
    for (const nlohmann::json& item : list) {
      if (item[key] == value) return item;
    }
    ADD_FAILURE() << "no " << key << " is " << value << " in " << list;
    return {};
  }
};

TEST_F(H100, TheReportSumsTheUndisturbedPasses) {
  const nlohmann::json report = json(on_capture("report"));
  EXPECT_EQ(report["recording"]["pass_count"], 219);
  EXPECT_EQ(report["recording"]["disturbed_passes"], 5);
  EXPECT_EQ(report["recording"]["total_ns"], sql("SELECT sum(duration_ns) FROM passes WHERE NOT disturbed"));
  EXPECT_EQ(with(report["groups"], "name", "step")["pass_count"], 3 * 53);
}

TEST_F(H100, FindingsNameTheTinyKernelsTheStreamAndTheMatmul) {
  const nlohmann::json findings = json(on_capture("report"))["findings"];
  // The four timed steps, and the inspected one at its counters' time.
  const auto time_of = [](int pass) {
    const std::string query =
        "SELECT sum(iif(disturbed, (SELECT value FROM counters WHERE pass_id = id AND name = 'duration_ns'), "
        "duration_ns)) "
        "FROM passes WHERE id % 53 = " +
        std::to_string(pass % 53) + " AND id > 2";
    return sql(query.c_str());
  };
  EXPECT_NEAR(with(findings, "kind", "memory_bound")["at_stake_ns"], time_of(kDoubling), 1);
  EXPECT_NEAR(with(findings, "kind", "arithmetic_bound")["at_stake_ns"], time_of(kMatmul), 1);

  // Each tiny addition but a step's first follows another, and Python is slower than either. Two iterations are steady.
  const double between_additions_ns =
      sql("SELECT sum(b.start_ns - a.start_ns) FROM passes a JOIN passes b ON b.id = a.id + 1 "
          "WHERE a.name LIKE '%add>' AND b.name = a.name AND NOT b.disturbed AND b.id BETWEEN 61 AND 166") /
      2;
  const nlohmann::json launches = with(findings, "kind", "launch_bound");
  EXPECT_NEAR(launches["at_stake_per_iteration_ns"].get<double>() / between_additions_ns, 1, 0.25);
  EXPECT_THAT(launches["advice"].get<std::string>(), HasSubstr("CUDA graph"));

  // Loading cuBLAS and taking snapshots leave gaps far longer than the work, which is not to be blamed for them.
  EXPECT_EQ(with(findings, "kind", "start_up")["at_stake_ns"], 0);
  for (const nlohmann::json& finding : findings) EXPECT_NE(finding["kind"], "idle");
}

TEST_F(H100, CountersAgreeWithTheProgramsArithmetic) {
  const nlohmann::json points = json(on_capture("roofline"))["points"];
  const nlohmann::json matmul = with(points, "pass", kMatmul);
  EXPECT_NEAR(matmul["flops"].get<double>() / (2.0 * 4096 * 4096 * 4096), 1, 0.01);
  EXPECT_EQ(matmul["bound"], "arithmetic");
  EXPECT_EQ(matmul["pass_count"], 5);

  // 2^26 floats are read and written. Up to 50 MB of them stay in L2.
  const nlohmann::json doubling = with(points, "pass", kDoubling);
  EXPECT_NEAR(doubling["bytes"].get<double>() / (8 << 26), 1, 0.1);
  EXPECT_EQ(doubling["flops"], 1 << 26);
  EXPECT_EQ(doubling["bound"], "memory");
  EXPECT_EQ(doubling["basis"], "counters");
}

TEST_F(H100, SnapshotsHoldTheProgramsValues) {
  // Slot 0 reaches to the end of its allocation, and the tensor is its first 8x64 elements.
  for (const auto& [pass, usual] : {std::pair{kRoot, 2.0}, {kRoot + 2, 4.0}}) {
    run(on_capture("tensor") + " --pass " + std::to_string(pass) + " --slot 0 --as bf16:8x64 -o roots.npy");
    const Tensor roots = read_npy(dir / "roots.npy");
    ASSERT_EQ(roots.shape, Shape({8, 64}));
    for (int64_t i = 0; i < roots.count(); ++i)
      EXPECT_THAT(roots.real(i), testing::NanSensitiveDoubleEq(i == 3 * 64 + 5 ? NAN : usual)) << i;
    std::filesystem::remove(dir / "roots.npy");
  }
}

}  // namespace
}  // namespace wg
