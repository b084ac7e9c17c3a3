// A capture's writer beside its readers, and side files that cannot be trusted.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "capture/analysis/index.h"
#include "capture/store/reader.h"
#include "tests/capture/store/example.h"
#include "tests/support/fakes.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Files = std::map<std::string, size_t>;

Tensor noise(int64_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> words(size / 8);
  for (uint64_t& word : words) word = random();
  const ByteSpan bytes = std::as_bytes(std::span(words));
  return tensor_from_bytes(DType::U8, {size}, {bytes.begin(), bytes.end()});
}

void expect_bytes(const Reader& reader, Id value, const Tensor& expected) {
  std::vector<std::byte> bytes(expected.count());
  reader.read_bytes(reader.value(value), 0, bytes);
  EXPECT_TRUE(as_text(bytes) == as_text(expected.bytes.span));
}

// One of SQLite's own clients in another process, such as a user's script.
class SqlClient {
 public:
  // Returns once it is in the middle of a transaction.
  explicit SqlClient(const std::string& path) : process_(fork()) {
    if (process_ == 0) {
      execl(fake_path("sql_client").c_str(), "sql_client", path.c_str(), nullptr);
      _exit(1);
    }
    int status = 0;
    waitpid(process_, &status, WUNTRACED);
    EXPECT_TRUE(WIFSTOPPED(status)) << "the client could not read";
  }
  SqlClient(const SqlClient&) = delete;
  SqlClient& operator=(const SqlClient&) = delete;
  ~SqlClient() {
    kill(process_, SIGCONT);
    waitpid(process_, nullptr, 0);
  }

 private:
  pid_t process_;
};

class Sharing : public testing::Test {
 protected:
  // Their names, and hashes of their contents.
  Files files() const {
    Files found;
    for (const auto& entry : fs::directory_iterator(dir.path()))
      found[entry.path().filename()] = std::hash<std::string_view>()(as_text(map_file(entry.path()).span));
    return found;
  }
  void expect_one_file() const { EXPECT_THAT(files(), ElementsAre(testing::Key("a.wgcap"))); }

  // Adds the value 24 MiB at a time, which is more than the writer leaves in its write-ahead log.
  static Id add_much(Writer& writer, uint64_t seed) { return writer.add_value(noise(24 << 20, seed)); }

  void write_and_kill(bool is_bulk) const {
    const auto work = [&] {
      Writer writer(path);
      write_example(writer);
      writer.commit();
      if (is_bulk) {
        writer.expect_bulk_data();
        writer.add_notice(std::string(8 << 20, 'x'));
      }
      std::raise(SIGKILL);
    };
    EXPECT_EXIT(work(), testing::KilledBySignal(SIGKILL), "");
    EXPECT_TRUE(fs::exists(path + (is_bulk ? "-journal" : "-wal")));
  }

  TempDir dir;
  std::string path = dir / "a.wgcap";
};

TEST_F(Sharing, OpeningAKilledWritersCaptureChangesNoFileAndIndexingFoldsThem) {
  for (const bool is_bulk : {false, true}) {
    fs::remove(path);
    write_and_kill(is_bulk);
    const Files before = files();
    EXPECT_EQ(Reader(path).pass(12).step, 2);
    EXPECT_THAT(Reader(path).notices(), testing::Each(testing::SizeIs(testing::Lt(1000))));
    EXPECT_EQ(files(), before);
    write_index(path);
    expect_one_file();
    EXPECT_EQ(sql(path, "PRAGMA integrity_check; SELECT count(*) FROM passes"), "ok\n12\n");
  }
}

// "The Rollback Journal" in SQLite's file format, with the name of a super-journal at its end.
std::string journal_naming(const std::string& super_journal, uint32_t page_count) {
  constexpr uint32_t kPageBytes = 16384;
  const std::string magic("\xd9\xd5\x05\xf9\x20\xa1\x63\xd7");
  const auto word = [](uint32_t value) {
    return std::string{static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
                       static_cast<char>(value)};
  };
  std::string journal = magic + word(0) + word(0) + word(page_count) + word(512) + word(kPageBytes);
  journal.resize(512);
  if (super_journal.empty()) return journal;
  uint32_t checksum = 0;
  for (const char letter : super_journal) checksum += letter;
  return journal + word((1U << 30) / kPageBytes + 1) + super_journal + word(super_journal.size()) + word(checksum) +
         magic;
}

TEST_F(Sharing, AJournalReachesNoOtherFile) {
  write_example(path);
  write_file(dir / "thesis.txt", as_bytes("years of work"));
  write_file(path + "-journal", as_bytes(journal_naming(dir / "thesis.txt", fs::file_size(path) / 16384)));
  const Files before = files();
  EXPECT_EQ(Reader(path).pass(12).step, 2);
  EXPECT_EQ(files(), before);
  write_index(path);
  EXPECT_EQ(files()["thesis.txt"], before.at("thesis.txt"));
}

TEST_F(Sharing, AJournalNeitherCutsNorGrowsACapture) {
  write_example(path);
  for (const uint32_t page_count : {1, 1 << 30}) {
    write_file(path + "-journal", as_bytes(journal_naming("", page_count)));
    const Files before = files();
    EXPECT_THAT(error_of([&] { const Reader reader(path); }), testing::HasSubstr("damaged"));
    EXPECT_EQ(files(), before);
  }
}

TEST_F(Sharing, AReaderKeepsItsCommitWhileTheWriterGoesOnToASingleFile) {
  Writer writer(path);
  writer.expect_bulk_data();
  const Id first = add_much(writer, 1);
  const Id small = writer.add_value(noise(4096, 2));
  writer.commit();
  const Reader early(path);
  add_much(writer, 3);
  writer.commit();
  const Id last = add_much(writer, 4);
  writer.finish();
  expect_one_file();
  expect_bytes(early, first, noise(24 << 20, 1));
  expect_bytes(early, small, noise(4096, 2));
  EXPECT_FALSE(early.complete());
  EXPECT_TRUE(Reader(path).complete());
  expect_bytes(Reader(path), last, noise(24 << 20, 4));
}

TEST_F(Sharing, AClientThatHoldsOnNeverStopsTheWriter) {
  Writer writer(path);
  writer.expect_bulk_data();
  add_much(writer, 1);
  writer.commit();
  const SqlClient client(path);
  const Id value = add_much(writer, 2);
  writer.commit();
  writer.finish();
  expect_one_file();
  expect_bytes(Reader(path), value, noise(24 << 20, 2));
}

TEST_F(Sharing, ForceKeepsTheNewCaptureThoughThePartialOneIsBeingRead) {
  write_example(path);
  {
    Writer writer(path, true);
    writer.commit();
    const SqlClient client(writer.current_path());
    writer.add_notice("the new one");
    writer.finish();
  }
  expect_one_file();
  EXPECT_TRUE(Reader(path).complete());
  EXPECT_THAT(Reader(path).notices(), ElementsAre("the new one"));
}

TEST_F(Sharing, AnIncompleteCaptureReplacesNoOlderOne) {
  write_example(path);
  Writer writer(path, true);
  writer.finish(false);
  EXPECT_EQ(writer.current_path(), dir / "a.partial.wgcap");
  EXPECT_TRUE(Reader(path).complete());
  EXPECT_FALSE(Reader(writer.current_path()).complete());
}

TEST_F(Sharing, ACaptureThatIsRemovedWhileItIsWrittenComesBack) {
  for (const bool is_bulk : {false, true}) {
    fs::remove(path);
    Writer writer(path);
    if (is_bulk) writer.expect_bulk_data();
    write_example(writer);
    for (const auto& file : files()) fs::remove(dir / file.first);
    writer.commit();
    writer.add_notice("later");
    writer.finish();
    expect_one_file();
    EXPECT_EQ(Reader(path).pass(12).step, 2);
  }
}

TEST_F(Sharing, ReadersThatComeAndGoSeeOnlyWholeCommits) {
  constexpr int64_t kBytes = 6 << 20;
  Writer writer(path);
  writer.expect_bulk_data();
  writer.commit();
  std::atomic<bool> is_done = false;
  std::thread reading([&] {
    while (!is_done) {
      EXPECT_EQ(error_of([&] {
                  const Reader reader(path);
                  if (const auto count = std::ssize(reader.notices()))
                    expect_bytes(reader, count, noise(kBytes, count));
                }),
                "no error");
      std::this_thread::sleep_for(std::chrono::milliseconds(30));
    }
  });
  for (Id value = 1; value <= 24; ++value) {
    writer.add_value(noise(kBytes, value));
    writer.commit();
    writer.add_notice("one more value is whole");
  }
  writer.commit();
  is_done = true;
  reading.join();
  writer.finish();
  EXPECT_EQ(sql(path, "PRAGMA integrity_check"), "ok\n");
}

}  // namespace
}  // namespace wg::capture
