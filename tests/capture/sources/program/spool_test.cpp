// A recorder's spool, from its writer to its reader.
#include <gmock/gmock.h>

#include <filesystem>
#include <future>
#include <random>

#include "capture/recorders/spool/writer.h"
#include "capture/sources/program/spool_reader.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

class Spool : public testing::Test {
 protected:
  std::vector<std::byte> read_back(const spool::Kept& kept) {
    writer.flush();
    std::vector<std::byte> bytes;
    for (const spool::Kept::Piece& piece : kept.pieces) {
      bytes.resize(bytes.size() + piece.size);
      reader->read(piece, &bytes[bytes.size() - piece.size]);
    }
    return bytes;
  }

  TempDir folder;
  spool::Writer writer{{.folder = folder.path(), .snapshots = true}};
  std::optional<SpoolReader> reader{std::in_place, std::filesystem::directory_iterator(folder.path())->path()};
};

// As one of cuBLAS's modules is.
TEST_F(Spool, ARecordLargerThanTheReadersAllowanceDoesNotHoldTheProgram) {
  constexpr size_t kSize = size_t{20} << 20;
  std::future<void> adding =
      std::async(std::launch::async, [&] { writer.add(spool::Code{.content = std::string(kSize, 'x')}); });
  EXPECT_EQ(adding.wait_for(std::chrono::seconds(20)), std::future_status::ready);
  const std::optional<spool::Record> record = reader->next();
  reader.reset();
  ASSERT_TRUE(record);
  EXPECT_EQ(std::get<spool::Code>(*record).content.size(), kSize);
}

TEST_F(Spool, KeptBytesComeBackAndRepeatedPiecesAreWrittenOnce) {
  constexpr size_t kPiece = size_t{64} << 10;
  constexpr int64_t kOffset = 100;
  std::vector<std::byte> bytes(150 * kPiece);
  std::minstd_rand random(1);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  std::fill_n(&bytes[3 * kPiece - kOffset], 4 * kPiece, std::byte{7});
  const spool::Kept kept = writer.keep(bytes, kOffset);
  ASSERT_EQ(kept.pieces.size(), 151);
  EXPECT_EQ(kept.pieces[6], kept.pieces[3]);
  EXPECT_TRUE(read_back(kept) == bytes);
  EXPECT_EQ(writer.keep(bytes, kOffset).pieces, kept.pieces);
  EXPECT_TRUE(writer.can_reuse(kept));

  writer.add(spool::Notice{"after"});
  writer.flush();
  EXPECT_EQ(std::get<spool::Notice>(reader->next().value()).text, "after");
}

}  // namespace
}  // namespace wg::capture
