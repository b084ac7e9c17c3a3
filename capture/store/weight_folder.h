// Large weights lie in a folder beside the captures, a file to each chunk, so that captures of one model share them.
#pragma once

#include <optional>

#include "capture/store/shared_chunks.h"

namespace wg::capture {

// In the column `compressed` of a chunk that lies there. Its content is then the folder's path when it was written.
constexpr int64_t kChunkInWeightFolder = 2;

class WeightFolder {
 public:
  // Nothing if the folder cannot be made or written to.
  static std::optional<WeightFolder> beside(const std::string& capture_path);

  const std::string& path() const { return path_; }
  // The next bytes of a value of that size. Each piece but its last must be whole chunks.
  void append(Database& database, Id value, int64_t size, ByteSpan piece);

 private:
  explicit WeightFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
  std::vector<PlacedChunk> chunks_;
  int64_t position_ = 0;
};

// Looks beside the capture, and then where the folder was. Throws unless a file there matches the hash.
SharedBytes read_weight_chunk(const std::string& capture_path, std::string_view hash, std::string_view first_folder);

// Copies the chunks that lie in the folder beside `capture_path` into the database.
void take_in_weights(Database& database, const std::string& capture_path);

}  // namespace wg::capture
