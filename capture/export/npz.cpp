// The records are those of PKWARE's APPNOTE.TXT, sections 4.3.7 to 4.3.16 and 4.5.3, always in their 64-bit form.
#include "capture/export/npz.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kInZip64Record = UINT64_MAX;

// Each number with its size in bytes.
std::string zip_fields(std::initializer_list<std::pair<uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [number, size] : fields) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(number >> (8 * i));
  }
  return bytes;
}

}  // namespace

std::string NpzWriter::add(std::string_view name, std::string_view npy) {
  constexpr size_t kLongestKey = 16384;
  constexpr uint64_t kNameIsUtf8 = 1U << 11U;
  constexpr uint64_t kFirstDate = 0x21;
  std::string stem = valid_utf8(utf8_prefix(name, kLongestKey));
  std::ranges::replace(stem, '\0', '_');
  std::string key = stem;
  for (int number = 2; !keys_.insert(key).second; ++number) key = fmt::format("{}_{}", stem, number);
  const std::string member = key + ".npy";
  const uint64_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(npy.data()), npy.size());
  const std::string shared =
      zip_fields({{kZip64Version, 2}, {kNameIsUtf8, 2}, {0, 4}, {kFirstDate, 2}, {checksum, 4}}) +
      zip_fields({{kInZip64Record, 8}, {member.size(), 2}});
  const std::string sizes = zip_fields({{npy.size(), 8}, {npy.size(), 8}});
  const std::string header = "PK\3\4" + shared + zip_fields({{20, 2}}) + member + zip_fields({{1, 2}, {16, 2}}) + sizes;
  directory_ += "PK\1\2" + zip_fields({{kZip64Version, 2}}) + shared +
                zip_fields({{28, 2}, {0, 6}, {0, 4}, {kInZip64Record, 4}}) + member + zip_fields({{1, 2}, {24, 2}}) +
                sizes + zip_fields({{size_, 8}});
  file_.write(header);
  file_.write(npy);
  size_ += header.size() + npy.size();
  return key;
}

void NpzWriter::finish() {
  const uint64_t count = keys_.size();
  file_.write(directory_);
  file_.write("PK\6\6" + zip_fields({{44, 8}, {kZip64Version, 2}, {kZip64Version, 2}, {0, 8}}) +
              zip_fields({{count, 8}, {count, 8}, {directory_.size(), 8}, {size_, 8}}));
  file_.write("PK\6\7" + zip_fields({{0, 4}, {size_ + directory_.size(), 8}, {1, 4}}));
  file_.write("PK\5\6" + zip_fields({{0, 4}, {kInZip64Record, 4}, {kInZip64Record, 8}, {0, 2}}));
  file_.finish();
}

}  // namespace wg::capture
