// Follows one process's spool as it grows.
#pragma once

#include <optional>

#include "capture/recorders/spool/encoding.h"
#include "capture/sources/program/bookmark.h"
#include "engine/base/descriptor.h"

namespace wg::capture {

// The contents of a frame.
spool::Record decode_record(uint32_t kind, std::string_view bytes);

class SpoolReader {
 public:
  // Of several readers, the leading one tells the writer how far it may go on, and the trailing one gives space back.
  enum class Role { Only, Leading, Between, Trailing };

  explicit SpoolReader(const std::string& path, Role role = Role::Only);
  // It starts where the other stands.
  SpoolReader(const SpoolReader& other, Role role);
  SpoolReader(const SpoolReader&) = delete;
  SpoolReader& operator=(const SpoolReader&) = delete;
  // The last of the readers tells the writer to stop, unless the spool has a bookmark, which it moves on.
  ~SpoolReader();

  // Nothing until more has been written.
  std::optional<spool::Record> next();
  void read(const spool::Kept::Piece& piece, std::byte* out) const;
  spool::Header header() const;
  int64_t position() const { return position_; }
  const spool::Identity& identity() const { return identity_; }

 private:
  bool is_last() const { return role_ == Role::Only || role_ == Role::Trailing; }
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
