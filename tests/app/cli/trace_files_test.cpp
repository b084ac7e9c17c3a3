// `import`, `diff` and `export` together, on traces and on runs that went wrong.
#include <csignal>
#include <filesystem>

#include "tests/app/cli/program.h"
#include "tests/support/made_up_run.h"
#include "tests/support/trace_text.h"

namespace wg {
namespace {

using testing::HasSubstr;
using Kernels = std::vector<std::pair<std::string, double>>;  // Names and microseconds.

Kernels repeated(const Kernels& step, int count) {
  Kernels all;
  for (int i = 0; i < count; ++i) all.insert(all.end(), step.begin(), step.end());
  return all;
}

class TraceFiles : public ProgramTest {
 protected:
  // Each kernel has an operator and a call.
  void import(const std::string& name, const Kernels& kernels) const {
    TraceText trace;
    for (int id = 0; const auto& [kernel, duration_us] : kernels) {
      const double start_us = 1000.0 * ++id;
      trace.host("cpu_op", "aten::" + kernel, start_us, 20);
      trace.launch(kernel, start_us + 5, id, duration_us);
    }
    write_file(dir / "t.json", as_bytes(trace.text()));
    run("import t.json --force -o " + name);
  }

  const Kernels step{{"gemm", 100}, {"bias", 10}};
};

TEST_F(TraceFiles, TheTimeGateJudgesTracesWithOperators) {
  import("a", repeated(step, 6));
  import("slower", repeated({{"gemm", 115}, { "bias", 10 }}, 6));
  run("diff a a --slower-than 5");
  run("diff slower a --slower-than 5");
  run("diff a slower --slower-than 5", 1);
  EXPECT_THAT(contents("out"), HasSubstr("'gemm' went 600 µs → 690 µs"));
}

TEST_F(TraceFiles, ARunThatLeavesWorkOutNeverPasses) {
  Kernels whole = repeated({{"load", 10}}, 4);
  import("stopped", whole);
  for (const auto& kernel : repeated(step, 20)) whole.push_back(kernel);
  whole.emplace_back("save", 10);
  import("a", whole);
  EXPECT_THAT(run("diff a stopped --slower-than 5", 2), HasSubstr("B stops early"));
  whole.erase(whole.begin() + 10, whole.begin() + 30);
  import("fewer", whole);
  EXPECT_THAT(run("diff a fewer --slower-than 5", 2), HasSubstr("B does less work"));
  EXPECT_EQ(json("diff a fewer")["time"]["verdict"], "unknown");
}

TEST_F(TraceFiles, FusingOrDroppingAKernelIsAGain) {
  import("a", repeated({{"norm", 200}, {"gemm", 100}, { "bias", 30 }}, 20));
  import("dropped", repeated({{"norm", 200}, { "gemm", 100 }}, 20));
  import("fused", repeated({{"norm", 200}, { "gemm_bias", 105 }}, 20));
  run("diff a dropped --slower-than 5");
  run("diff a fused --slower-than 5");
}

TEST_F(TraceFiles, AProgramThatFailedNeverPasses) {
  for (const std::string status : {"0", "139"}) {
    MadeUpRun program(dir / status);
    const capture::Id launch = program.launch("k", {});
    for (int i = 0; i < 10; ++i) program.pass(launch, 50'000);
    program.writer.set_info("exit_status", status);
    program.writer.finish();
  }
  run("diff 0 0 --slower-than 5");
  for (const std::string pair : {"0 139", "139 0"})
    EXPECT_THAT(run("diff " + pair + " --slower-than 5", 2), HasSubstr("ended with status 139"));
}

TEST_F(TraceFiles, AKilledExportLeavesNoFile) {
  import("a", repeated(step, 500));
  std::filesystem::create_directory(dir / "exports");
  // The kernel kills a process whose file outgrows this limit, and no destructor runs.
  launcher = "prlimit --fsize=20000 --core=0";
  run("export a --to csv -o exports/a.csv", 128 + SIGXFSZ);
  EXPECT_TRUE(std::filesystem::is_empty(dir / "exports"));
}

TEST_F(TraceFiles, CsvAndJsonAreUtf8WhateverTheNames) {
  MadeUpRun program(dir / "a");
  // Latin-1, a cut character, a surrogate and an overlong form.
  program.pass(program.launch("gr\xF6\xDF"
                              "e π \xE2\x82 \xED\xA0\x80 \xC0\xAF",
                              {}),
               7);
  program.writer.finish();
  const std::string csv = run("export a --to csv -o -");
  EXPECT_THAT(csv, HasSubstr("\"gr\uFFFD\uFFFDe π \uFFFD"));
  // The library refuses text that is not UTF-8.
  EXPECT_NO_THROW(nlohmann::json(csv).dump());
  for (const char* command : {"export a --to perfetto -o -", "report a --json", "passes a --json", "diff a a --json"})
    EXPECT_TRUE(nlohmann::json::accept(run(command))) << command;
}

}  // namespace
}  // namespace wg
