// What is left of a capture when its writer is killed, and what others see of it meanwhile.
#include <gmock/gmock.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <random>

#include "capture/analysis/index.h"
#include "capture/analysis/time/timing.h"
#include "engine/base/error.h"
#include "tests/capture/store/example.h"
#include "tests/support/made_up_run.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::HasSubstr;

constexpr int kBatches = 6;
constexpr int kPassesInBatch = 400;

// Moments are counted, not timed, so that a seed always kills at the same one: between records, or half-way through one
// of SQLite's writes.
struct Moments {
  std::atomic<int64_t> passed = 0;
  int64_t fatal = -1;
  int64_t committed_passes = 0;

  bool is_fatal() { return passed++ == fatal; }
};
Moments* moments = nullptr;

ssize_t mortal_write(int descriptor, const void* bytes, size_t size, off_t offset) {
  if (!moments->is_fatal()) return pwrite(descriptor, bytes, size, offset);
  if (pwrite(descriptor, bytes, size / 2, offset) >= 0) std::raise(SIGKILL);
  return -1;
}

Tensor value_of_batch(int64_t batch) {
  std::mt19937 random(batch);
  std::vector<std::byte> bytes(40'000);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return tensor_from_bytes(DType::U8, {40'000}, std::move(bytes));
}

void write_until_killed(const std::string& path, bool is_bulk) {
  MadeUpRun run(path);
  if (is_bulk) run.writer.expect_bulk_data();
  sqlite3_vfs* system = sqlite3_vfs_find(nullptr);
  for (const char* call : {"pwrite", "pwrite64"})
    system->xSetSystemCall(system, call, reinterpret_cast<sqlite3_syscall_ptr>(mortal_write));
  for (int64_t batch = 0, pass = 0; batch < kBatches; ++batch) {
    const Id launch = run.launch("kernel " + std::to_string(batch), {});
    for (int count = 0; count < kPassesInBatch; ++count) {
      pass = run.pass(launch, 1000 + pass + 1);
      if (count % 100 == 0 && moments->is_fatal()) std::raise(SIGKILL);
    }
    run.writer.add_snapshot(pass, 0, Moment::After, run.writer.add_value(value_of_batch(batch)));
    run.writer.commit();
    moments->committed_passes = pass;
  }
  _exit(0);
}

// Returns the status of a child that does the work.
int in_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

class Survival : public testing::Test {
 protected:
  Survival() {
    moments = new (mmap(nullptr, sizeof(Moments), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Moments;
  }
  ~Survival() override { munmap(moments, sizeof(Moments)); }

  int write_and_die(int64_t fatal, bool is_bulk) {
    for (const char* suffix : {"", "-wal", "-shm", "-journal"}) unlink((path + suffix).c_str());
    new (moments) Moments{.fatal = fatal};
    return in_child([&] { write_until_killed(path, is_bulk); });
  }

  void expect_all_that_was_committed() const {
    const Reader reader(path);
    EXPECT_FALSE(reader.complete());
    Id count = 0;
    for (const capture::Run& run : reader.runs()) {
      reader.for_each_pass(run.id, [&](const Pass& pass) { ASSERT_EQ(pass.duration_ns, 1000 + ++count); });
      EXPECT_EQ(run.pass_count, count);
    }
    ASSERT_GE(count, moments->committed_passes);
    EXPECT_EQ(analyse_timing(reader).whole.passes, count);
    for (int64_t batch = 0; batch < moments->committed_passes / kPassesInBatch; ++batch) {
      std::vector<std::byte> bytes(40'000);
      reader.read_bytes(reader.snapshots((batch + 1) * kPassesInBatch).at(0).value, 0, bytes);
      EXPECT_TRUE(as_text(bytes) == as_text(value_of_batch(batch).bytes.span));
    }
  }

  TempDir dir;
  std::string path = dir / "замер 計測.wgcap";
};

TEST_F(Survival, AKillAtAnyOfTwoHundredMomentsKeepsAllThatWasCommitted) {
  std::mt19937 random(9);
  for (const bool is_bulk : {false, true}) {
    ASSERT_EQ(write_and_die(-1, is_bulk), 0);
    const int64_t count = moments->passed;
    ASSERT_GT(count, 50);
    for (int kill = 0; kill < 100; ++kill) {
      const auto fatal = static_cast<int64_t>(random() % count);
      SCOPED_TRACE(fmt::format("moment {} of {}, is_bulk {}", fatal, count, is_bulk));
      // A slow machine commits more often, which only adds moments.
      const int status = write_and_die(fatal, is_bulk);
      ASSERT_TRUE(status == 0 || WTERMSIG(status) == SIGKILL);
      // Whichever comes first has to recover it.
      if (kill % 2 == 0) expect_all_that_was_committed();
      ASSERT_EQ(sql(path, "PRAGMA integrity_check"), "ok\n");
      if (kill % 2 == 1) expect_all_that_was_committed();
    }
  }
}

TEST_F(Survival, AReaderSeesEachCommitOfALiveWriterAndNeverStopsIt) {
  MadeUpRun run(path);
  const Id launch = run.launch("k", {});
  for (int64_t count = 1; count <= 3; ++count) {
    run.pass(launch, 10);
    run.writer.commit();
    const Reader reader(path);
    EXPECT_FALSE(reader.complete());
    EXPECT_EQ(analyse_timing(reader).whole.passes, count);
  }
  // This one knows one launch, and is then shown a pass of another.
  const Reader early(path);
  run.pass(run.launch("later", {}), 10);
  run.writer.finish();
  EXPECT_EQ(analyse_timing(early).whole.passes, 3);
  EXPECT_TRUE(Reader(path).complete());
  EXPECT_EQ(sql(path, "SELECT count(*) FROM passes"), "4\n");
}

TEST_F(Survival, ASecondWriterIsRefusedAndTheFirstGoesOn) {
  Writer first(path);
  write_example(first);
  for (const bool force : {false, true})
    EXPECT_THAT(error_of([&] { const Writer second(path, force); }), HasSubstr("being written by another process"));
  EXPECT_THAT(error_of([&] { write_index(path); }), HasSubstr("being written by another process"));
  first.finish();
  EXPECT_EQ(sql(path, "PRAGMA integrity_check; SELECT count(*) FROM passes"), "ok\n12\n");
}

TEST_F(Survival, AReadOnlyFolderRefusesAWriterAndServesAReader) {
  write_example(path);
  // As a writer that has failed leaves it.
  sql(path, "PRAGMA journal_mode = WAL");
  const std::string killed = dir / "killed.wgcap";
  in_child([&] {
    Writer writer(killed);
    write_example(writer);
    writer.commit();
    std::raise(SIGKILL);
  });
  chmod(dir.path().c_str(), 0555);
  const auto as_a_user = [&] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && setuid(kNobody) != 0) _exit(1);
    fmt::print(stderr, "{}; {} and {} passes", error_of([&] { const Writer writer(dir / "new.wgcap"); }),
               Reader(path).timed_record_count(), Reader(killed).timed_record_count());
    _exit(0);
  };
  EXPECT_EXIT(as_a_user(), testing::ExitedWithCode(0), "cannot create .*Permission denied; 12 and 12 passes");
  chmod(dir.path().c_str(), 0700);
}

}  // namespace
}  // namespace wg::capture
