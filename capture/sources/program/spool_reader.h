// Follows one process's spool as it grows.
#pragma once

#include <optional>

#include "capture/recorders/spool/encoding.h"
#include "capture/sources/program/bookmark.h"
#include "engine/base/descriptor.h"

namespace wg::capture {

class SpoolReader {
 public:
  // Of two readers, the leading one tells the writer how far it may go on, and the trailing one gives space back.
  enum class Role { Only, Leading, Trailing };

  explicit SpoolReader(const std::string& path, Role role = Role::Only);
  SpoolReader(const SpoolReader&) = delete;
  SpoolReader& operator=(const SpoolReader&) = delete;
  // Tells the writer to stop, unless the spool has a bookmark, which it moves on.
  ~SpoolReader();

  // Nothing until more has been written.
  std::optional<spool::Record> next();
  void read(const spool::Kept::Piece& piece, std::byte* out) const;
  spool::Header header() const;
  void set_signal_count(int64_t count);
  const spool::Identity& identity() const { return identity_; }

 private:
  // Whether that many bytes from `position_` are in the window.
  bool fill(size_t size);
  void report_position();

  Descriptor file_;
  Role role_;
  std::optional<Bookmark> bookmark_;
  bool has_seen_pieces_ = false;
  spool::Identity identity_;
  int64_t position_ = sizeof(spool::Header);
  int64_t reported_ = 0;
  std::string window_;
  int64_t window_start_ = 0;
};

}  // namespace wg::capture
