// The bytes of a capture's index, which are read in small pieces. What they mean is for capture/analysis to say.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// Any number of threads can read one at once.
class IndexFile {
 public:
  // A new one, which takes little memory however large it grows.
  IndexFile();
  // The capture's own, which has no parts where there is none.
  explicit IndexFile(const Reader& reader);
  IndexFile(const IndexFile&) = delete;
  IndexFile& operator=(const IndexFile&) = delete;
  ~IndexFile();

  // Returns the offset.
  int64_t append(std::string_view bytes);
  void add_part(std::string_view name, std::string_view bytes);

  // These throw where the index is damaged.
  std::string read(int64_t offset, int64_t size) const;
  std::optional<std::string> part(std::string_view name) const;

  // Takes the place of the capture's own, wholly or not at all.
  void save_into(const std::string& path);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wg::capture
