// The offsets are those of PKWARE's APPNOTE.TXT, sections 4.3.7 to 4.3.16 and 4.5.3.
#include "engine/base/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "engine/base/error.h"

namespace wg {
namespace {

constexpr int64_t kStored = 0;
constexpr int64_t kDeflated = 8;
constexpr int64_t kEntrySignature = 0x02014b50;
constexpr int64_t kZip64LocatorSignature = 0x07064b50;
constexpr int64_t kZip64LocatorSize = 20;
// In the place of a number that the entry's ZIP64 field holds.
constexpr int64_t kInZip64Field = 0xffffffff;

std::vector<std::byte> inflated(ByteSpan packed, int64_t size) {
  constexpr int64_t kBestRatio = 1032;
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  if (size / kBestRatio > std::ssize(packed)) throw bad_input("a member states a size that it cannot have");
  std::vector<std::byte> plain(static_cast<size_t>(size));
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw system_failure("zlib cannot start");
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(plain.data());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = static_cast<uInt>(std::min(packed.size() - stream.total_in, kMostAtOnce));
    stream.avail_out = static_cast<uInt>(std::min(plain.size() - stream.total_out, kMostAtOnce));
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.total_out != plain.size()) throw bad_input("a member's data is damaged");
  return plain;
}

}  // namespace

ZipArchive::ZipArchive(SharedBytes file) : file_(std::move(file)) {
  const size_t found = as_text(file_.span).rfind("PK\5\6");
  if (found == std::string_view::npos) throw bad_input("it is no ZIP archive, or is cut short");
  const auto end_record = static_cast<int64_t>(found);
  int64_t count = number_at(end_record + 10, 2);
  int64_t entry = number_at(end_record + 16, 4);
  const int64_t locator = end_record - kZip64LocatorSize;
  if (locator >= 0 && number_at(locator, 4) == kZip64LocatorSignature) {
    const int64_t zip64_end_record = number_at(locator + 8, 8);
    count = number_at(zip64_end_record + 32, 8);
    entry = number_at(zip64_end_record + 48, 8);
  }
  for (int64_t i = 0; i < count; ++i) entry = read_entry(entry);
}

ByteSpan ZipArchive::bytes_at(int64_t offset, int64_t size) const {
  if (offset > std::ssize(file_.span) - size) throw bad_input("it is cut short, or damaged");
  return file_.span.subspan(offset, size);
}

int64_t ZipArchive::number_at(int64_t offset, int64_t size) const {
  uint64_t number = 0;
  std::memcpy(&number, bytes_at(offset, size).data(), size);
  if (number >> 60 != 0) throw bad_input("it is damaged");
  return static_cast<int64_t>(number);
}

int64_t ZipArchive::read_entry(int64_t offset) {
  if (number_at(offset, 4) != kEntrySignature) throw bad_input("its list of members is damaged");
  const int64_t name = offset + 46;
  const int64_t fields = name + number_at(offset + 28, 2);
  const int64_t comment = fields + number_at(offset + 30, 2);
  Member member{.name = std::string(as_text(bytes_at(name, fields - name))),
                .method = number_at(offset + 10, 2),
                .header_offset = number_at(offset + 42, 4),
                .packed_size = number_at(offset + 20, 4),
                .size = number_at(offset + 24, 4)};
  for (int64_t field = fields; field < comment; field += 4 + number_at(field + 2, 2)) {
    const bool is_zip64 = number_at(field, 2) == 1;
    int64_t next = field + 4;
    for (int64_t* number : {&member.size, &member.packed_size, &member.header_offset}) {
      if (!is_zip64 || *number != kInZip64Field) continue;
      *number = number_at(next, 8);
      next += 8;
    }
  }
  members_.push_back(std::move(member));
  return comment + number_at(offset + 32, 2);
}

SharedBytes ZipArchive::read(const Member& member) const {
  const int64_t header = member.header_offset;
  const int64_t start = header + 30 + number_at(header + 26, 2) + number_at(header + 28, 2);
  const ByteSpan packed = bytes_at(start, member.packed_size);
  if (member.method == kStored) return {packed, file_.owner};
  if (member.method != kDeflated) throw bad_input("a member is neither stored nor deflated");
  const auto plain = std::make_shared<const std::vector<std::byte>>(inflated(packed, member.size));
  return {*plain, plain};
}

}  // namespace wg
