// A file that gets its name only once it is whole, so that no reader sees half of it and a kill leaves nothing behind.
#pragma once

#include <string>

namespace wg {

// It has no name while it is written. On a file system without O_TMPFILE, such as NFS, it has a temporary one.
// Both calls that can fail set errno, so that the caller words the error.
class PendingFile {
 public:
  explicit PendingFile(std::string path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  // Negative where the file could not be made.
  int descriptor() const { return descriptor_; }
  // Gives the file its name, in the place of any older one.
  bool publish();

 private:
  bool link_as(const std::string& path) const;

  std::string path_;
  std::string temporary_path_;
  bool has_temporary_name_ = false;
  int descriptor_ = -1;
};

}  // namespace wg
