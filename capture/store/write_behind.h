// Gathers SQLite's page-sized appends into large writes that other threads make. Private to the store.
#pragma once

#include <array>
#include <cstdint>
#include <future>
#include <map>
#include <optional>
#include <vector>

namespace wg::capture {

// Its results are SQLite's codes.
class WriteBehind {
 public:
  explicit WriteBehind(int descriptor) : descriptor_(descriptor) {}

  // Each gives nothing where the caller must go to the file itself.
  std::optional<int> write(const char* data, int size, int64_t offset);
  std::optional<int> read(char* data, int size, int64_t offset);
  // Puts everything into the file.
  int drain();

 private:
  struct Piece {
    std::vector<char> bytes;
    std::future<int> written;
  };

  int send();
  static int reclaim(Piece& piece);

  int descriptor_;
  int64_t settled_ = -1;  // The file's size when the waiting writes began; -1 while none waits.
  int64_t start_ = 0;     // Of the current piece.
  std::array<Piece, 6> pieces_;
  size_t current_ = 0;
  std::map<int64_t, std::vector<char>> late_pages_;  // They lie in pieces that are being written, so they go last.
};

}  // namespace wg::capture
