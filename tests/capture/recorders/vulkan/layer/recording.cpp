#include "tests/capture/recorders/vulkan/layer/recording.h"

#include <sqlite3.h>
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/tensor/npy.h"

namespace wg {
namespace {

constexpr int kUnsupported = 77;

std::string program_path(const char* variable, const char* built) {
  const char* given = std::getenv(variable);
  return shell_quoted(std::filesystem::absolute(given != nullptr ? given : built).string());
}

}  // namespace

std::string warpglass_command() { return program_path("WARPGLASS_TEST_PROGRAM", WG_PROGRAM); }

std::string scenario_command(const std::string& scenario) {
  return program_path("WARPGLASS_TEST_SCENARIOS", WG_SCENARIOS) + " " + scenario;
}

RecordingTest::Outcome RecordingTest::shell(const std::string& prefix, const std::string& command) const {
  // The limit turns a deadlock into a failure.
  const int status = std::system(
      fmt::format("cd {} && {} timeout -k 5 90 {} >out 2>err; exit $?", shell_quoted(dir.path()), prefix, command)
          .c_str());
  const auto contents = [&](const char* name) { return std::string(as_text(map_file(dir / name).span)); };
  return {WEXITSTATUS(status), contents("out"), contents("err")};
}

RecordingTest::Outcome RecordingTest::warpglass(const std::string& arguments, const std::string& prefix) const {
  return shell(prefix, warpglass_command() + " " + arguments);
}

RecordingTest::Outcome RecordingTest::run_alone(const std::string& scenario, const std::string& prefix) const {
  return shell(prefix, scenario_command(scenario));
}

RecordingTest::Outcome RecordingTest::run_recorded(const std::string& scenario, const std::string& flags,
                                                   const std::string& prefix) const {
  std::filesystem::remove(dir / kCapture);
  return warpglass(fmt::format("record -o {} {} -- {}", kCapture, flags, scenario_command(scenario)), prefix);
}

bool RecordingTest::record(const std::string& scenario, const std::string& flags, int status) {
  SCOPED_TRACE(fmt::format("record {} -- {}", flags, scenario));
  const Outcome alone = run_alone(scenario);
  if (alone.status == kUnsupported) {
    skip(scenario + ": " + alone.err);
    return false;
  }
  EXPECT_EQ(alone.status, status) << "without recording: " << alone.err;
  EXPECT_THAT(alone.err, Not(HasSubstr("validation: "))) << "without recording";

  const Outcome recorded = run_recorded(scenario, flags);
  EXPECT_EQ(recorded.status, status) << recorded.err;
  EXPECT_EQ(recorded.out, alone.out);
  EXPECT_THAT(recorded.err, Not(HasSubstr("validation: ")));
  return alone.status == status && recorded.status == status;
}

bool RecordingTest::record(const std::string& scenario) {
  const auto expect_whole = [&] {
    EXPECT_THAT(rows("SELECT value FROM capture_info WHERE key = 'complete'"), ElementsAre("1"));
    EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
    EXPECT_THAT(rows("SELECT kind FROM runs"), ElementsAre("recorded"));
  };
  // Sorted without the ids, which threads take in any order.
  const auto launches = [&] {
    return rows(R"(SELECT p.name, grid_x, grid_y, grid_z, slot, place, role, f.name, b."offset", b.size
                   FROM passes p LEFT JOIN bindings b ON pass_id = p.id LEFT JOIN buffers f ON f.id = buffer_id
                   ORDER BY 1, 2, 3, 4, 5, 8, 9)");
  };
  if (!record(scenario, "")) return false;
  expect_whole();
  EXPECT_EQ(number("SELECT count(*) FROM snapshots"), 0);
  EXPECT_THAT(rows("SELECT id FROM passes WHERE disturbed OR start_ns < 0 OR duration_ns <= 0"), IsEmpty());
  const Rows timed = launches();

  if (!record(scenario, "--buffers all")) return false;
  expect_whole();
  EXPECT_THAT(rows("SELECT id FROM passes WHERE NOT disturbed"), IsEmpty());
  EXPECT_EQ(timed, launches());
  return true;
}

Rows RecordingTest::rows(const std::string& sql) const {
  sqlite3* handle = nullptr;
  sqlite3_open_v2((dir / kCapture).c_str(), &handle, SQLITE_OPEN_READONLY, nullptr);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> database(handle, sqlite3_close);
  const auto add = [](void* found, int count, char** cells, char** /*names*/) {
    Rows texts;
    for (const char* cell : std::span(cells, count)) texts.emplace_back(cell != nullptr ? cell : "");
    static_cast<Rows*>(found)->push_back(join(texts, "|"));
    return 0;
  };
  Rows found;
  if (sqlite3_exec(handle, sql.c_str(), add, &found, nullptr) != SQLITE_OK)
    throw system_failure("{}: {}", sql, sqlite3_errmsg(handle));
  return found;
}

Rows RecordingTest::passes() const {
  return rows("SELECT name || ' ' || grid_x || 'x' || grid_y || 'x' || grid_z FROM passes ORDER BY id");
}

Rows RecordingTest::bindings(int pass) const {
  return rows(fmt::format(R"(SELECT place, role, f.name, b."offset", b.size
                             FROM bindings b JOIN buffers f ON f.id = buffer_id WHERE pass_id = {} ORDER BY slot)",
                          pass));
}

Floats RecordingTest::values(int pass, int slot, const std::string& flags) const {
  const Outcome outcome =
      warpglass(fmt::format("tensor {} --pass {} --slot {} {} -o v.npy", kCapture, pass, slot, flags));
  if (outcome.status != 0) {
    ADD_FAILURE() << outcome.err;
    return {};
  }
  const Tensor tensor = read_npy(dir / "v.npy");
  Floats floats(tensor.count());
  for (int64_t i = 0; i < tensor.count(); ++i) floats[i] = static_cast<float>(tensor.real(i));
  return floats;
}

nlohmann::json RecordingTest::json(const std::string& arguments, int status) const {
  const Outcome outcome = warpglass(arguments + " --json");
  EXPECT_EQ(outcome.status, status) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

void RecordingTest::expect_bumps(const Floats& addends, float start) const {
  ASSERT_EQ(passes(), Rows(addends.size(), "bump 4x1x1"));
  for (int pass = 1; const float addend : addends) {
    SCOPED_TRACE(fmt::format("pass {}", pass));
    EXPECT_THAT(rows(fmt::format("SELECT name, value FROM arguments WHERE pass_id = {} AND name = 'addend'", pass)),
                ElementsAre(fmt::format("addend|{}", addend)));
    EXPECT_EQ(before(pass, 0), ramp(start));
    EXPECT_EQ(after(pass++, 0), ramp(start += addend));
  }
}

}  // namespace wg
