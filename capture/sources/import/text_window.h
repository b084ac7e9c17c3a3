// A file's text as UTF-8, of which only the part from the current position on is held.
#pragma once

#include <string>
#include <string_view>

#include "engine/base/gzip.h"
#include "engine/base/progress.h"

namespace wg::capture {

// The file may be gzipped, and may be UTF-16 or UTF-32, as Windows' tools save it.
class TextWindow {
 public:
  static constexpr int kEnd = -1;

  TextWindow(const std::string& path, const Progress& progress);

  // The byte so far ahead, or kEnd. Throws beyond 64 MiB.
  int at(size_t ahead) {
    return position_ + ahead < text_.size() ? static_cast<unsigned char>(text_[position_ + ahead]) : load(ahead);
  }
  // What has been loaded from the position on. It is valid until the next call of at().
  std::string_view loaded() const { return {text_.data() + position_, text_.size() - position_}; }
  // Past bytes that at() has given.
  void advance(size_t count) { position_ += count; }
  size_t offset() const { return dropped_ + position_; }

  // What is wrong with the gzip data, once its end is reached.
  const std::string& damage() const { return file_.damage(); }

 private:
  int load(size_t ahead);
  bool read_piece();
  void detect_encoding();
  char32_t unit_at(size_t at) const;
  void transcode();

  GzipReader file_;
  std::string path_;
  const Progress& progress_;
  std::string undecoded_;
  size_t unit_bytes_ = 1;
  bool is_big_endian_ = false;
  std::string text_;
  size_t position_ = 0;
  size_t dropped_ = 0;
};

}  // namespace wg::capture
