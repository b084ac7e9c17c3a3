#include "capture/store/weight_folder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "capture/store/chunks.h"
#include "capture/store/reader.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

std::string weight_folder_of(const std::string& capture_path) {
  return std::filesystem::absolute(capture_path).lexically_normal().parent_path() / "warpglass-weights";
}

std::string weight_file(std::string_view folder, std::string_view hash) {
  std::string path = std::string(folder) + "/";
  for (const char byte : hash) path += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return path;
}

std::optional<SharedBytes> sound_weight_file(std::string_view folder, std::string_view hash) {
  const std::string path = weight_file(folder, hash);
  std::error_code error;
  if (std::filesystem::file_size(path, error) > static_cast<uintmax_t>(Reader::kChunkSize)) return std::nullopt;
  SharedBytes bytes = map_file(path);
  return hash_of(bytes.span) == hash ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace

std::optional<WeightFolder> WeightFolder::beside(const std::string& capture_path) {
  std::string path = weight_folder_of(capture_path);
  std::error_code error;
  std::filesystem::create_directory(path, error);
  if (error || access(path.c_str(), R_OK | W_OK | X_OK) != 0) return std::nullopt;
  return WeightFolder(std::move(path));
}

void WeightFolder::append(Database& database, Id value, int64_t size, ByteSpan piece) {
  while (!piece.empty()) {
    const ByteSpan plain = piece.first(std::min<size_t>(piece.size(), Reader::kChunkSize));
    Id chunk = find_chunk(database, hash_chunk(plain));
    if (chunk == 0) {
      const std::string hash = hash_of(plain);
      if (!sound_weight_file(path_, hash)) write_file(weight_file(path_, hash), plain);
      chunk = database.write("INSERT INTO chunk VALUES (NULL, ?, ?, ?)", as_bytes(hash), kChunkInWeightFolder,
                             as_bytes(path_));
    }
    chunks_.push_back({position_, chunk});
    position_ += std::ssize(plain);
    piece = piece.subspan(plain.size());
  }
  if (position_ < size) return;
  set_chunks(database, value, chunks_);
  chunks_.clear();
  position_ = 0;
}

SharedBytes read_weight_chunk(const std::string& capture_path, std::string_view hash, std::string_view first_folder) {
  const std::string folder = weight_folder_of(capture_path);
  for (const std::string_view place : {std::string_view(folder), first_folder}) {
    if (std::optional<SharedBytes> bytes = sound_weight_file(place, hash)) return std::move(*bytes);
  }
  throw bad_input(
      "{} shares its large weights with other captures, and {} is missing or damaged; copy that folder with the "
      "capture, or run the model again there",
      capture_path, weight_file(folder, hash));
}

void take_in_weights(Database& database, const std::string& capture_path) {
  std::vector<std::tuple<Id, std::string, std::string>> chunks;
  for (Statement row = database.query("SELECT id, hash, content FROM chunk WHERE compressed = ?", kChunkInWeightFolder);
       row.step();)
    chunks.emplace_back(row.integer(0), row.text(1), row.text(2));
  for (const auto& [id, hash, folder] : chunks) {
    database.write("UPDATE chunk SET compressed = 0, content = ? WHERE id = ?",
                   read_weight_chunk(capture_path, hash, folder).span, id);
  }
}

}  // namespace wg::capture
