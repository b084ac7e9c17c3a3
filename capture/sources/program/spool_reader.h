// Follows one process's spool as it grows.
#pragma once

#include <optional>

#include "capture/recorders/spool/encoding.h"
#include "engine/base/descriptor.h"

namespace wg::capture {

class SpoolReader {
 public:
  explicit SpoolReader(const std::string& path);
  SpoolReader(const SpoolReader&) = delete;
  SpoolReader& operator=(const SpoolReader&) = delete;
  // Tells the writer to stop.
  ~SpoolReader();

  // Nothing until more has been written.
  std::optional<spool::Record> next();
  void read(const spool::Kept::Piece& piece, std::byte* out) const;
  spool::Header header() const;
  const spool::Identity& identity() const { return identity_; }

 private:
  // Whether that many bytes from `position_` are in the window.
  bool fill(size_t size);
  void report_position();

  Descriptor file_;
  spool::Identity identity_;
  int64_t position_ = sizeof(spool::Header);
  int64_t reported_ = 0;
  std::string window_;
  int64_t window_start_ = 0;
};

}  // namespace wg::capture
