// Values that are cut at chosen places.
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "capture/store/reader.h"
#include "capture/store/shared_chunks.h"
#include "capture/store/writer.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

TEST(Chunks, OverlappingValuesShareThemAndReadFromAnyOffset) {
  constexpr size_t kCut = 65536;
  std::vector<std::byte> memory(64 * kCut);
  std::mt19937 random(1);
  for (std::byte& byte : memory) byte = static_cast<std::byte>(random());
  const TempDir dir;
  std::vector<std::pair<Value, ByteSpan>> values;
  {
    Writer writer(dir / "a.wgcap", false);
    for (size_t start = 0; start < memory.size(); start += 100'003) {
      std::vector<PlacedChunk> chunks;
      for (size_t at = start; at < memory.size(); at += kCut - at % kCut) {
        const ByteSpan plain = ByteSpan(memory).subspan(at, kCut - at % kCut);
        Id chunk = find_chunk(writer.next_record(), hash_chunk(plain));
        if (chunk == 0) chunk = add_chunk(writer.next_record(), hash_chunk(plain), plain, {});
        chunks.push_back({static_cast<int64_t>(at - start), chunk});
      }
      Value value{.dtype = DType::U8, .shape = {static_cast<int64_t>(memory.size() - start)}};
      value.id = writer.add_value(value);
      value.has_bytes = true;
      set_chunks(writer.next_record(), value.id, chunks);
      values.emplace_back(value, ByteSpan(memory).subspan(start));
    }
    writer.finish();
  }
  // Apart, the 42 values would take 88 MB.
  EXPECT_LT(std::filesystem::file_size(dir / "a.wgcap"), 2 * memory.size());
  const Reader reader(dir / "a.wgcap");
  for (const auto& [value, bytes] : values) {
    const size_t offset = random() % bytes.size();
    std::vector<std::byte> read(random() % (bytes.size() - offset) + 1);
    reader.read_bytes(value, static_cast<int64_t>(offset), read);
    EXPECT_TRUE(std::ranges::equal(read, bytes.subspan(offset, read.size()))) << value.id;
  }
}

}  // namespace
}  // namespace wg::capture
