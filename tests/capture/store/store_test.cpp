#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "capture/store/reader.h"
#include "engine/base/error.h"
#include "tests/capture/store/example.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::HasSubstr;

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }
std::string contents(const std::string& path) { return std::string(as_text(map_file(path).span)); }

std::vector<std::byte> noise(size_t size) {
  std::mt19937 random(1);
  std::vector<std::byte> bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

class Store : public testing::Test {
 protected:
  std::string refusal() const {
    return error_of([&] { const Reader reader(path); });
  }

  TempDir dir;
  std::string path = dir / "a b.wgcap";
};

TEST_F(Store, PublicViewsHoldTheDocumentedColumns) {
  write_example(path);
  EXPECT_EQ(sql(path, "SELECT key, value FROM capture_info"),
            "command|\ncomplete|1\ndevice|Test GPU\nexamined|values\nformat_version|2\nsource|\n");
  EXPECT_EQ(sql(path, "SELECT id, name, kind, flops, bytes FROM kernel_groups LIMIT 1"), "1|fc|matmul|4000|1000\n");
  EXPECT_EQ(sql(path, "SELECT group_id, node, op FROM group_nodes"), "1|fc|MatMul\n");
  EXPECT_EQ(sql(path, "SELECT id, name, api FROM kernels"), "1|k|vulkan\n");
  EXPECT_EQ(sql(path, "SELECT kernel_id, stage, typeof(content) FROM kernel_code ORDER BY stage"),
            "1|cubin|blob\n1|glsl|text\n");
  EXPECT_EQ(sql(path, "SELECT id, kind, duration_ns FROM runs WHERE id IN (1, 4, 7)"),
            "1|bare|900\n4|timed|950\n7|values|90000\n");
  EXPECT_EQ(sql(path,
                "SELECT id, run, step, queue, disturbed, group_id, kernel_id, name, start_ns, duration_ns, grid_x, "
                "grid_y, grid_z FROM passes WHERE id IN (2, 10)"),
            "2|4|1|0|0|2|1|pass 1|100|200|1|1|1\n10|7|0|0|1|1|1|fc|0|30000|4|2|1\n");
  EXPECT_EQ(sql(path, "SELECT id, name, size FROM buffers"), "1|arena|72\n");
  EXPECT_EQ(sql(path, "SELECT pass_id, slot, role, buffer_id, offset, size, tensor FROM bindings WHERE pass_id = 4"),
            "4|0|input|1|0|24|x\n4|1|output|1|24|24|hidden\n");
  EXPECT_EQ(sql(path,
                "SELECT pass_id, slot, moment, dtype, shape, strides, min, max, mean, nan_count, inf_count, has_bytes "
                "FROM snapshots WHERE pass_id = 10"),
            "10|0|before|f32|[2,3]|[3,1]|1.0|6.0|3.5|0|0|1\n10|1|after|f32|[2,3]|[3,1]|1.0|6.5|3.3|1|0|1\n");
  EXPECT_EQ(sql(path, "SELECT kind, count, detail FROM losses"), "");
}

TEST_F(Store, RecordsComeBackAsWritten) {
  {
    Writer writer(path);
    write_example(writer);
    writer.add_loss({"bytes", 2, "over budget"});
    writer.add_loss({"bytes", 3, "over budget"});
    writer.set_command("command", {"run", "it's a graph", ""});
    writer.finish();
  }
  const Reader reader(path);
  EXPECT_TRUE(reader.complete());
  EXPECT_FALSE(exists(path + "-wal"));
  EXPECT_EQ(reader.losses().at(0).count, 5);
  EXPECT_EQ(reader.command("command"), (std::vector<std::string>{"run", "it's a graph", ""}));
  EXPECT_EQ(reader.info("command"), R"(run 'it'\''s a graph' '')");
  EXPECT_EQ(reader.node(1).inputs, (std::vector<std::string>{"x", "w"}));
  EXPECT_EQ(reader.kernel(1).properties.at(0).second, 256);
  EXPECT_EQ(reader.code(1).at(1).content, std::string("\0\1\2", 3));
  EXPECT_EQ(reader.find_tensor("y")->shape, (Shape{2, 3}));
  EXPECT_EQ(reader.run(5).pass_count, 3);
}

TEST_F(Store, APassOfAnyRunFindsTheValuesOfItsStep) {
  write_example(path);
  const Reader reader(path);
  EXPECT_EQ(reader.snapshot(4, 1, Moment::After).value().pass, 10);
  EXPECT_EQ(reader.snapshot(4, 0, Moment::After).value().value.stats.max, 6);
  EXPECT_FALSE(reader.snapshot(4, 1, Moment::Before));
  EXPECT_EQ(reader.uses(2).size(), 3U);
  EXPECT_EQ(reader.tensor_snapshot(2).value().pass, 10);
}

TEST_F(Store, BytesAreKeptOnceAndReadByRange) {
  std::vector<std::byte> bytes = noise(2 << 20);
  bytes.resize((18 << 20) + 5);
  const Value value{.id = 2, .dtype = DType::U8, .shape = {std::ssize(bytes)}, .has_bytes = true};
  Writer writer(path);
  writer.append_bytes(writer.add_value(value), bytes);
  writer.add_value(value);
  for (size_t start = 0; start < bytes.size(); start += 700001) {
    writer.append_bytes(value.id, std::span(bytes).subspan(start, std::min<size_t>(700001, bytes.size() - start)));
  }
  writer.finish();
  Writer(path + ".empty").finish();
  EXPECT_LT(contents(path).size() - contents(path + ".empty").size(), 9U << 18);

  const Reader reader(path);
  for (const int64_t offset : {int64_t{0}, int64_t{1048570}, std::ssize(bytes) - 1100000}) {
    std::vector<std::byte> part(1100000);
    reader.read_bytes(value, offset, part);
    EXPECT_TRUE(std::equal(part.begin(), part.end(), bytes.begin() + offset)) << offset;
  }
  EXPECT_THAT(error_of([&] { reader.read_bytes(value, 1, bytes); }), HasSubstr("cannot read"));
}

TEST_F(Store, AnAbandonedWriterKeepsItsRecords) {
  {
    Writer writer(path);
    write_example(writer);
  }
  EXPECT_FALSE(exists(path + "-wal"));
  const Reader reader(path);
  EXPECT_FALSE(reader.complete());
  EXPECT_EQ(reader.run(7).pass_count, 3);
}

TEST_F(Store, AKilledWriterKeepsWhatItCommitted) {
  const auto write_and_die = [&] {
    Writer writer(path);
    write_example(writer);
    writer.commit();
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(write_and_die(), testing::KilledBySignal(SIGKILL), "");
  const Reader reader(path);
  EXPECT_FALSE(reader.complete());
  EXPECT_EQ(reader.pass(12).step, 2);
}

TEST_F(Store, LargeWritesPastTheLogAreWholeAndSurviveAKill) {
  const Tensor large = tensor_from_bytes(DType::U8, {40 << 20}, noise(40 << 20));
  const auto write_and_die = [&] {
    Writer writer(path);
    write_example(writer);
    writer.expect_bulk_data();
    writer.add_snapshot(1, 0, Moment::Before, writer.add_value(large));
    writer.commit();
    writer.set_info("never committed", as_text(large.bytes.span));
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(write_and_die(), testing::KilledBySignal(SIGKILL), "");
  const Reader reader(path);
  EXPECT_EQ(reader.info("never committed"), "");
  std::vector<std::byte> bytes(large.count());
  reader.read_bytes(reader.snapshots(1).at(0).value, 0, bytes);
  EXPECT_TRUE(std::ranges::equal(bytes, large.bytes.span));
}

TEST_F(Store, ForceNeverReplacesAnotherKindOfFile) {
  write_file(path, as_bytes("a model"));
  EXPECT_THAT(error_of([&] { const Writer writer(path, true); }), HasSubstr("never replaced"));
  EXPECT_EQ(contents(path), "a model");
  write_file(path, as_bytes(""));
  Writer(path, true).finish();
  EXPECT_TRUE(Reader(path).complete());
}

TEST_F(Store, AFailedWriteIsASystemErrorAndKeepsEarlierCommits) {
  const auto write_past_limit = [&] {
    const rlimit limit{.rlim_cur = 2 << 20, .rlim_max = 2 << 20};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, SIG_IGN);
    try {
      Writer writer(path);
      write_example(writer);
      writer.commit();
      writer.set_info("large", as_text(noise(4 << 20)));
      writer.finish();
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      _exit(static_cast<int>(error.cause()));
    }
  };
  EXPECT_EXIT(write_past_limit(), testing::ExitedWithCode(3), "cannot write");
  EXPECT_EQ(Reader(path).runs().size(), 7U);
}

TEST_F(Store, ForceReplacesACaptureOnlyWithACompleteOne) {
  write_example(path);
  EXPECT_THAT(error_of([&] { const Writer writer(path); }), HasSubstr("--force"));
  {
    const Writer abandoned(path, true);
    EXPECT_THAT(error_of([&] { const Writer second(path, true); }), HasSubstr("another process"));
  }
  EXPECT_EQ(Reader(path).runs().size(), 7U);
  EXPECT_FALSE(Reader(dir / "a b.partial.wgcap").complete());
  Writer(path, true).finish();
  EXPECT_TRUE(Reader(path).runs().empty());
  EXPECT_FALSE(exists(dir / "a b.partial.wgcap"));
}

TEST_F(Store, OtherFilesAreRefusedAndLeftAlone) {
  write_file(path, as_bytes(""));
  EXPECT_THAT(refusal(), HasSubstr("not a Warpglass capture"));
  sql(path, "CREATE TABLE other (x)");
  EXPECT_THAT(refusal(), HasSubstr("not a Warpglass capture"));
  unlink(path.c_str());
  write_example(path);
  sql(path, "PRAGMA user_version = 3");
  const std::string before = contents(path);
  EXPECT_THAT(refusal(), HasSubstr("newer format"));
  EXPECT_TRUE(contents(path) == before);
}

TEST_F(Store, DamageIsRefused) {
  write_example(path);
  const std::string whole = contents(path);
  for (const char* damage :
       {"DROP TABLE notice; CREATE VIEW notice AS SELECT 1 AS id, '' AS text", "UPDATE launch SET kernel = 9",
        "UPDATE tensor SET shape = '[2,-3]'", "UPDATE tensor SET shape = '[2,,]'", "DELETE FROM tensor WHERE id = 1"}) {
    write_file(path, as_bytes(whole));
    sql(path, damage);
    EXPECT_NE(refusal(), "no error") << damage;
  }
  write_file(path, as_bytes(whole).first(whole.size() / 2));
  EXPECT_THAT(refusal(), HasSubstr("damaged"));

  write_file(path, as_bytes(whole));
  sql(path, "UPDATE chunk SET content = zeroblob(24)");
  const Reader reader(path);
  std::vector<std::byte> bytes(4);
  EXPECT_THAT(error_of([&] { reader.read_bytes(reader.tensor_snapshot(1).value().value, 0, bytes); }),
              HasSubstr("checksum"));
}

}  // namespace
}  // namespace wg::capture
