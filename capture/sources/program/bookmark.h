// Where the reading of a spool ended with one block of a process, so that the next block's reader can go on from there.
//
// A recorder describes each kernel, launch and scope only once. So a file beside the spool keeps those descriptions,
// and they are read again before the spool's next record.
#pragma once

#include <optional>

#include "capture/recorders/spool/encoding.h"

namespace wg::capture {

class Bookmark {
 public:
  // A spool that has a bookmark is read in blocks. This gives it one, unless it has one already.
  static void start(const std::string& spool_path);
  static std::optional<Bookmark> of(const std::string& spool_path);

  // Of the first record that no block has read; 0 at first.
  int64_t position() const { return place_.position; }
  bool has_seen_pieces() const { return place_.has_seen_pieces != 0; }
  // The earlier blocks' descriptions, one after another.
  std::optional<std::pair<uint32_t, std::string_view>> next_description();

  void note(const spool::Record& record, std::string_view frame);
  void save(int64_t position, bool has_seen_pieces) const;

 private:
  // The file starts with this, and frames follow.
  struct Place {
    int64_t position = 0;
    int64_t has_seen_pieces = 0;
  };

  explicit Bookmark(std::string path);

  std::string path_;
  Place place_;
  std::string earlier_;
  size_t next_ = sizeof(Place);
  std::string noted_;
};

}  // namespace wg::capture
