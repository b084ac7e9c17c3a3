// Reads a ZIP archive, such as NumPy's .npz, whose members are stored or deflated.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/base/file.h"

namespace wg {

class ZipArchive {
 public:
  struct Member {
    std::string name;
    int64_t method = 0;
    int64_t header_offset = 0;
    int64_t packed_size = 0;
    int64_t size = 0;
  };

  // Both throw where the archive is damaged, with a message that does not name it.
  explicit ZipArchive(SharedBytes file);
  SharedBytes read(const Member& member) const;

  const std::vector<Member>& members() const { return members_; }

 private:
  ByteSpan bytes_at(int64_t offset, int64_t size) const;
  int64_t number_at(int64_t offset, int64_t size) const;
  // Returns where the next entry starts.
  int64_t read_entry(int64_t offset);

  SharedBytes file_;
  std::vector<Member> members_;
};

}  // namespace wg
