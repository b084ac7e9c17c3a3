// Untrusted captures and from earlier releases, and machines that are full or foreign.
#include <filesystem>

#include "engine/base/error.h"
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"
#include "tests/capture/store/example.h"
#include "tests/support/sql.h"
#include "tests/support/traces.h"

namespace wg {
namespace {

using testing::HasSubstr;

class Untrusted : public ProgramTest {
 protected:
  // Limits of memory and processor time, which a sanitizer could not start under.
  std::string refusal(const std::string& command) {
#ifndef WG_SANITIZED
    launcher = "prlimit --as=400000000 --cpu=10";
#endif
    return run(command, 2);
  }
  void start_afresh() const {
    std::filesystem::remove(path);
    capture::write_example(path);
  }

  std::string path = dir / "c.wgcap";
};

TEST_F(Untrusted, AForeignSchemaIsRefused) {
  for (const auto& [change, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"CREATE TRIGGER t AFTER INSERT ON info BEGIN DELETE FROM pass; END", "a trigger"},
           {"DROP VIEW passes; CREATE VIEW passes AS WITH r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT n FROM r",
            "a view that may never end"},
           {"DROP TABLE notice; CREATE VIEW notice AS SELECT 1 AS id, zeroblob(1e9) AS text", "not a capture's"},
           {"DROP TABLE notice; CREATE TABLE notice (id, text AS (zeroblob(1e9)))", "computed columns"},
           {"DROP TABLE notice; CREATE VIRTUAL TABLE notice USING rtree(id, text, other)", "a virtual table"},
           {"DROP TABLE pass", "not a capture's"}}) {
    start_afresh();
    sql(path, change);
    EXPECT_THAT(refusal("report c.wgcap"), HasSubstr(cause)) << change;
  }
}

TEST_F(Untrusted, AUsersOwnViewsAndTablesAreLetBe) {
  start_afresh();
  sql(path, "CREATE VIEW mine AS SELECT * FROM passes WHERE name LIKE '% with %'; CREATE TABLE notes (text)");
  EXPECT_THAT(run("report c.wgcap"), HasSubstr("Test GPU"));
}

TEST_F(Untrusted, SizesThatLieAreRefused) {
  // A zstd frame of 11 bytes that states a content of 4 GB.
  constexpr const char* kBomb = "UPDATE chunk SET compressed = 1, content = x'28b52ffda0000000f0fbff0f00'";
  for (const char* change :
       {kBomb, "UPDATE chunk SET content = x'00'", "UPDATE value_chunk SET position = -4000000000",
        "UPDATE value SET shape = '[1000000,1000000]'", "UPDATE value SET shape = '[4611686018427387904,4]'",
        "UPDATE value SET shape = '[30000,3000]'",
        "UPDATE value SET shape = '[' || replace(hex(zeroblob(50000)), '0', '1,') || '1]'",
        "UPDATE run SET pass_count = 1e15", "UPDATE tensor SET size = 9e18"}) {
    start_afresh();
    sql(path, change);
    EXPECT_THAT(refusal("tensor c.wgcap hidden -o t.npy"), testing::ContainsRegex("damaged|too large|malformed shape"))
        << change;
  }
}

TEST_F(Untrusted, AnyDamagedPageIsRefused) {
  constexpr size_t kPageBytes = 16384;
  start_afresh();
  const std::string whole = contents("c.wgcap");
  for (size_t at = kPageBytes; at < whole.size(); at += 3 * kPageBytes) {
    write_file(path, as_bytes(std::string(whole).replace(at, 64, 64, '\xAB')));
    EXPECT_THAT(refusal("report c.wgcap"), HasSubstr("damaged")) << at;
  }
}

TEST_F(Untrusted, ExportReplacesAFileOnlyWithForceAndACaptureNever) {
  start_afresh();
  write_file(dir / "m.onnx", as_bytes("a model"));
  EXPECT_THAT(run("export c.wgcap --to csv -o m.onnx", 2), HasSubstr("--force"));
  EXPECT_EQ(contents("m.onnx"), "a model");
  EXPECT_THAT(run("export c.wgcap --to csv -o c.wgcap --force", 2), HasSubstr("never replaced"));
  EXPECT_THAT(run("export c.wgcap --to perfetto --run 1 -o t.json", 2), HasSubstr("no passes"));
}

class Machines : public ProgramTest {
 protected:
  Machines() {
    ModelWriter model;
    model.input("x", DType::F32, {int64_t{2}, int64_t{3}});
    model.input("k", DType::F32, {});
    model.output(model.node("y", "Mul", {"x", "k"}));
    model.save(dir / "модель 1.onnx");
  }

  // As numpy.save writes it, with the elements in the order of the file.
  void save(const std::string& name, const std::string& type, bool is_fortran, const std::string& shape,
            const std::vector<double>& elements) const {
    const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}", type,
                                           is_fortran ? "True" : "False", shape);
    std::string file = fmt::format("\x93NUMPY\x01{0}v{0}{1:<117}\n", '\0', header);
    for (const double element : elements) {
      const auto narrow = static_cast<float>(element);
      const std::string bytes = type.back() == '8' ? std::string(reinterpret_cast<const char*>(&element), 8)
                                                   : std::string(reinterpret_cast<const char*>(&narrow), 4);
      file += type[0] == '>' ? std::string(bytes.rbegin(), bytes.rend()) : bytes;
    }
    write_file(dir / name, as_bytes(file));
  }
};

TEST_F(Machines, InputsAsNumPySavesThemGiveOneResult) {
  for (const char* type : {"<f4", ">f4", "<f8", ">f8"}) {
    for (const bool is_fortran : {false, true}) {
      save("x.npy", type, is_fortran, "2, 3",
           is_fortran ? std::vector{1., 4., 2., 5., 3., 6.} : std::vector{1., 2., 3., 4., 5., 6.});
      save("k.npy", type, false, "", {0.5});
      run("run 'модель 1.onnx' --device cpu --inputs . --outputs '出 力' -o c.wgcap --force");
      const Tensor y = read_npy(dir / "出 力/output_0.npy");
      ASSERT_EQ(y.shape, (Shape{2, 3}));
      for (int at = 0; at < 6; ++at) EXPECT_EQ(y.real(at), 0.5 * (at + 1)) << type << is_fortran;
    }
  }
}

TEST_F(Machines, ALocaleWithDecimalCommasChangesNothing) {
  if (std::system(("localedef -i de_DE -f UTF-8 '" + dir / "de_DE.UTF-8" + "' 2>/dev/null").c_str()) != 0)
    GTEST_SKIP() << "needs the locale sources of Debian's package locales";
  write_file(dir / "след 1.json", as_bytes(kTorchTrace));
  const auto results = [&] {
    std::string text = run("import 'след 1.json' -o 'file:計測?.wgcap' --force");
    for (const char* command : {"export --to csv -o -", "export --to perfetto -o -", "report --json"})
      text += run(std::string(command) + " 'file:計測?.wgcap'");
    return text;
  };
  const std::string plain = results();
  EXPECT_THAT(plain, HasSubstr("\"dur\":1.001,"));
  launcher = "LOCPATH=. LC_ALL=de_DE.UTF-8";
  EXPECT_EQ(results(), plain);
  run("run 'модель 1.onnx' --device vulkan --check -o 'модель 1.wgcap'");
}

TEST_F(Machines, AReportClaimsNothingThatATraceDoesNotSay) {
  const auto report = [&](std::string_view trace) {
    write_file(dir / "t.json", as_bytes(trace));
    return run("import t.json -o t.wgcap --force");
  };
  const auto one_kernel = [](const std::string& arguments) {
    return R"({"deviceProperties": [{"id": 0, "name": "GPU", "numSms": 132}], "traceEvents": [)"
           R"({"ph": "X", "cat": "kernel", "name": "k", "ts": 0, "dur": 900, "args": {"device": 0)" +
           arguments + "}}]}";
  };
  EXPECT_THAT(report(one_kernel(R"(, "grid": [1, 1, 1])")), HasSubstr("Too few blocks"));
  EXPECT_THAT(report(one_kernel("")), testing::AllOf(HasSubstr("GPU time"), testing::Not(HasSubstr("few blocks"))));
  EXPECT_THAT(report(kPlainTrace), testing::Not(HasSubstr("GPU time")));
}

TEST_F(Machines, AFullDiskIsNamedAndWhatWasCommittedOpens) {
  // The folder `small` holds 2.3 MB, which is enough for the times but not for the values. It lies in a name space of
  // the command's own, and what is written there is copied out.
  launcher =
      R"(unshare -rm sh -c 'mount -t tmpfs -o size=2300k none small && "$@"; s=$?; cp small/* . 2>/dev/null; exit $s' sh)";
  std::filesystem::create_directory(dir / "small");
  if (std::system(("cd '" + dir.path() + "' && " + launcher + " true 2>/dev/null").c_str()) != 0)
    GTEST_SKIP() << "needs to mount a small disk, which takes user name spaces";
  EXPECT_THAT(run("run '" WG_SAMPLES "/transformer.onnx' --device vulkan --buffers all -o small/c.wgcap", 3),
              HasSubstr("the disk is full"));
  launcher.clear();
  EXPECT_THAT(run("report c.wgcap"), HasSubstr("incomplete"));
  EXPECT_EQ(sql(dir / "c.wgcap", "PRAGMA integrity_check; SELECT count(*) > 0 FROM passes"), "ok\n1\n");
  EXPECT_THAT(run("export c.wgcap --to csv -o /dev/full", 3), HasSubstr("No space left"));
}

}  // namespace
}  // namespace wg
