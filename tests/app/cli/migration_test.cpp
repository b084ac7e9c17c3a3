// Captures of format 1. What they hold is taken from their own public views, with plain SQLite.
#include <fmt/core.h>

#include <filesystem>
#include <sstream>

#include "capture/store/reader.h"
#include "tests/app/cli/program.h"
#include "tests/support/sql.h"

namespace wg {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> sorted_rows(const std::string& path, const std::string& query) {
  std::vector<std::string> rows = lines_of(sql(path, query));
  std::ranges::sort(rows);
  return rows;
}

class Migration : public ProgramTest {
 protected:
  void take(const std::string& fixture) const {
    fs::copy_file(WG_FIXTURES "/" + fixture + ".wgcap", old_path, fs::copy_options::overwrite_existing);
    fs::permissions(old_path, fs::perms::owner_write, fs::perm_options::add);
  }

  const std::string old_path = dir / "old.wgcap";
  const std::string new_path = dir / "new.wgcap";
};

class MigrationOfEach : public Migration, public testing::WithParamInterface<std::string> {
 protected:
  MigrationOfEach() { take(GetParam()); }
};

TEST_P(MigrationOfEach, EveryPublicViewKeepsItsRows) {
  run("upgrade old.wgcap -o new.wgcap");
  // Faults are conclusions, which a better rule may change.
  const std::vector<std::string> views = lines_of(
      sql(old_path, "SELECT name FROM sqlite_master WHERE type = 'view' AND name NOT IN ('faults', 'capture_info')"));
  ASSERT_GT(views.size(), 20U);
  for (const std::string& view : views) {
    const std::string columns = lines_of(sql(
        old_path, fmt::format("SELECT group_concat('quote([' || name || '])') FROM pragma_table_info('{}')", view)))[0];
    const std::string query = fmt::format("SELECT {} FROM {}", columns, view);
    EXPECT_EQ(sorted_rows(new_path, query), sorted_rows(old_path, query)) << view;
  }
  const std::string info = "SELECT * FROM capture_info WHERE key != 'format_version'";
  EXPECT_THAT(sorted_rows(new_path, info), testing::IsSupersetOf(sorted_rows(old_path, info)));
  EXPECT_EQ(sql(new_path, "PRAGMA integrity_check; PRAGMA user_version"), "ok\n2\n");
  EXPECT_EQ(sql(new_path, "SELECT count(*) FROM passes WHERE device_id IS NULL"), "0\n");
}

TEST_P(MigrationOfEach, TheKeptBytesHaveTheirStoredStatistics) {
  const capture::Reader reader(old_path);
  for (const std::string& row : lines_of(sql(old_path,
                                             "SELECT pass_id, slot, moment = 'after', nan_count, inf_count, "
                                             "zero_count, hash FROM snapshots WHERE has_bytes"))) {
    std::array<int64_t, 7> stored{};
    std::istringstream cells(row);
    for (int64_t& cell : stored) (cells >> cell).ignore();
    const auto moment = stored[2] != 0 ? capture::Moment::After : capture::Moment::Before;
    const capture::Value value = reader.snapshot(stored[0], stored[1], moment).value().value;
    std::vector<std::byte> bytes(value.size());
    reader.read_bytes(value, 0, bytes);
    const TensorStats stats = compute_stats(tensor_from_bytes(value.dtype, value.shape, std::move(bytes)));
    EXPECT_THAT(std::span(stored).subspan(3),
                ElementsAre(stats.nan_count, stats.inf_count, stats.zero_count, static_cast<int64_t>(stats.hash)));
  }
}

TEST_P(MigrationOfEach, ItIsReadFromAReadOnlyFolderAndNeverChanged) {
  const std::string before = contents("old.wgcap");
  const std::vector<std::string> times =
      lines_of(sql(old_path, "SELECT duration_ns FROM passes WHERE run = (SELECT max(run) FROM passes) ORDER BY id"));
  const std::string last_run = lines_of(sql(old_path, "SELECT max(run) FROM passes"))[0];
  fs::create_directory(dir / "fixed");
  fs::rename(old_path, dir / "fixed/old.wgcap");
  fs::permissions(dir / "fixed", fs::perms::owner_read | fs::perms::owner_exec);
  // Permissions do not bind root, but a mount does.
  launcher = R"(unshare -rm sh -c 'mount -o bind,ro fixed fixed && "$@"' sh)";
  if (std::system(("cd '" + dir.path() + "' && " + launcher + " true 2>/dev/null").c_str()) != 0) launcher.clear();

  std::vector<std::string> listed;
  const nlohmann::json passes = json("passes fixed/old.wgcap --run " + last_run)["passes"];
  for (const nlohmann::json& pass : passes) listed.push_back(pass["duration_ns"].dump());
  EXPECT_EQ(listed, times);
  run("report fixed/old.wgcap");
  EXPECT_EQ(contents("fixed/old.wgcap"), before);
  EXPECT_EQ(std::distance(fs::directory_iterator(dir / "fixed"), {}), 1);
  fs::permissions(dir / "fixed", fs::perms::owner_all);
}

TEST_P(MigrationOfEach, UpgradingOrIndexingChangesNoReport) {
  const std::string report = run("report old.wgcap");
  run("index old.wgcap");
  EXPECT_EQ(sql(old_path, "PRAGMA user_version"), "2\n");
  EXPECT_EQ(run("report old.wgcap"), report);
  EXPECT_THAT(run("upgrade old.wgcap"), HasSubstr("already has format 2"));
}

INSTANTIATE_TEST_SUITE_P(Format1, MigrationOfEach,
                         testing::Values("format_1/early_model", "format_1/model", "format_1/vulkan", "format_1/replay",
                                         "format_1/cuda", "format_1/import", "h100_pytorch"),
                         [](const auto& test) { return fs::path(test.param).filename().string(); });

TEST_F(Migration, AModelKeepsItsFaultAndGainsScopesAndAFix) {
  take("format_1/model");
  EXPECT_EQ(run("check old.wgcap --json", 1), "");
  const nlohmann::json faults = nlohmann::json::parse(contents("out"))["faults"];
  ASSERT_EQ(faults.size(), 1U);
  EXPECT_EQ(faults[0]["node"], "/adapter/up/Mul");
  EXPECT_EQ(faults[0]["pass"], 63);
  EXPECT_EQ(faults[0]["count"], 8);
  EXPECT_EQ(faults[0]["index"].dump(), "[0,6,41]");

  const capture::Reader reader(old_path);
  const std::vector<capture::Fault> stored = reader.faults();
  const auto fault = std::ranges::find(stored, capture::Severity::Fault, &capture::Fault::severity);
  EXPECT_THAT(fault->fixes, ElementsAre(ElementsAre("--keep-fp32", "/adapter/up/Mul")));
  const capture::Scope scope = reader.scope(reader.pass(63).scope);
  EXPECT_EQ(scope.name, "MatMul");
  EXPECT_EQ(scope.path, "adapter.up");
  EXPECT_EQ(reader.scope(scope.parent).name, "up");
  EXPECT_EQ(reader.stack(reader.pass(63).stack).at(0).file, "write_samples.cpp");
}

TEST_F(Migration, AProgramKeepsItsFaultAndGainsProcessesAndLocations) {
  take("format_1/vulkan");
  run("check old.wgcap --json", 1);
  const nlohmann::json faults = nlohmann::json::parse(contents("out"))["faults"];
  ASSERT_EQ(faults.size(), 1U);
  EXPECT_EQ(faults[0]["kind"], "nan");
  EXPECT_EQ(faults[0]["pass"], 7);
  EXPECT_EQ(faults[0]["count"], 3);
  EXPECT_EQ(faults[0]["index"].dump(), "[20]");
  EXPECT_THAT(run("replay old.wgcap --pass 3"), HasSubstr("identical"));

  const capture::Reader reader(old_path);
  EXPECT_THAT(reader.command("program"),
              ElementsAre("sh", "-c", "./vulkan_scenarios chain && ./vulkan_scenarios written_nan"));
  EXPECT_EQ(reader.processes().size(), 2U);
  EXPECT_EQ(reader.queues().at(reader.pass(7).queue).process, 2);
  EXPECT_EQ(reader.scope(reader.pass(5).scope).name, "last step");
  EXPECT_EQ(reader.binding(reader.pass(1), 1).value().location,
            (capture::Location{.kind = capture::Location::Kind::Descriptor, .set = 0, .number = 1}));
}

TEST_F(Migration, AnImportGainsOperators) {
  take("format_1/import");
  const nlohmann::json rows = json("report old.wgcap --by operator")["roll_up"];
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0]["name"], "aten::mm");
  EXPECT_EQ(rows[0]["total_ns"], 300'000);
  EXPECT_EQ(rows[1]["name"], "aten::add");
  EXPECT_EQ(rows[1]["total_ns"], 10'000);
}

TEST_F(Migration, AnUpgradeNeverLosesTheUsersOwnTables) {
  take("format_1/import");
  sql(old_path, "CREATE TABLE notes (text); INSERT INTO notes VALUES ('mine')");
  const std::string before = contents("old.wgcap");
  EXPECT_THAT(run("upgrade old.wgcap", 2), HasSubstr("'notes'"));
  EXPECT_THAT(run("upgrade old.wgcap -o ./old.wgcap --force", 2), HasSubstr("'notes'"));
  EXPECT_EQ(contents("old.wgcap"), before);
  run("upgrade old.wgcap -o new.wgcap");
  EXPECT_THAT(run("upgrade old.wgcap -o new.wgcap", 2), HasSubstr("--force"));
}

TEST_F(Migration, ADamagedOldCaptureIsRefusedAsSuch) {
  for (const char* damage : {"DROP TABLE argument", "ALTER TABLE value ADD COLUMN more", "UPDATE pass SET launch = 99",
                             "DELETE FROM launch WHERE id = 1", "PRAGMA user_version = 0"}) {
    take("format_1/vulkan");
    sql(old_path, damage);
    EXPECT_THAT(run("report old.wgcap", 2), testing::AnyOf(HasSubstr("damaged"), HasSubstr("has no launch"))) << damage;
  }
}

}  // namespace
}  // namespace wg
