// Records that are set aside, in a temporary file once they are many.
#pragma once

#include <optional>

#include "capture/recorders/spool/records.h"
#include "capture/sources/program/id_table.h"

namespace wg::capture {

class RecordFile {
 public:
  // Returns its position.
  int64_t add(const spool::Record& record);
  // Moves the position on to the next one.
  spool::Record read(int64_t& position) const;
  int64_t size() const { return written_ + std::ssize(unwritten_); }

 private:
  void copy(int64_t position, void* out, size_t size) const;

  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
  int64_t written_ = 0;
  std::string unwritten_;
};

// Records of one kind that are kept out of the capture until a pass that is kept turns out to need them.
class ParkedRecords {
 public:
  void park(spool::Id id, const spool::Record& record) { positions_.set(id, file_.add(record)); }
  // Nothing for one that was not parked while size() was under `before`.
  std::optional<spool::Record> find(spool::Id id, int64_t before);
  // Nothing for one that was never parked, or has been taken.
  std::optional<spool::Record> take(spool::Id id);
  int64_t size() const { return file_.size(); }

 private:
  RecordFile file_;
  IdTable<int64_t> positions_;
};

}  // namespace wg::capture
