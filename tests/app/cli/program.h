// Runs the real program in a folder of its own.
#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "engine/base/file.h"
#include "tests/support/temp_dir.h"

namespace wg {

class ProgramTest : public testing::Test {
 protected:
  std::string contents(const std::string& name) const { return std::string(as_text(map_file(dir / name).span)); }

  // What the program printed: on standard output where it should succeed, and otherwise on standard error.
  std::string run(const std::string& arguments, int expected_status = 0) const {
    const std::string command = "cd '" + dir.path() +
                                "' && env --default-signal -u DISPLAY -u WAYLAND_DISPLAY -u QT_QPA_PLATFORM " +
                                launcher + " '" WG_PROGRAM "' " + arguments + " >out 2>err";
    const int status = std::system(command.c_str());
    EXPECT_EQ(WEXITSTATUS(status), expected_status) << arguments << "\n" << contents("err");
    return contents(expected_status == 0 ? "out" : "err");
  }
  nlohmann::json json(const std::string& arguments) const { return nlohmann::json::parse(run(arguments + " --json")); }

  TempDir dir;
  std::string launcher;  // Variables, or a command that runs the program.
};

class ProgramOnApi : public ProgramTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    setenv("WARPGLASS_VALIDATE", "1", 1);
    if (run("devices").find(GetParam() + ":0") == std::string::npos)
      GTEST_SKIP() << "needs a " << GetParam() << " device";
  }
  void TearDown() override { unsetenv("WARPGLASS_VALIDATE"); }
};

}  // namespace wg
