// Files that may be gzipped, read and written a piece at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/base/pending_file.h"

struct gzFile_s;

namespace wg {

class GzipReader {
 public:
  explicit GzipReader(const std::string& path);

  // Gives 0 bytes at the end, and also where the file is damaged.
  size_t read(std::span<char> out);
  const std::string& damage() const { return damage_; }
  // Both as stored. The size of a pipe is 0.
  int64_t position() const;
  int64_t size() const { return size_; }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  int64_t size_ = 0;
  std::string damage_;
};

// Compresses where the path ends in .gz, and takes "-" for standard output. A file appears only with finish().
class GzipWriter {
 public:
  explicit GzipWriter(const std::string& path);

  void write(std::string_view text);
  void finish();

 private:
  std::string path_;
  std::optional<PendingFile> pending_;  // None for a pipe, a device or a link.
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace wg
