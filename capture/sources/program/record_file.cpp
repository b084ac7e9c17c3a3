#include "capture/sources/program/record_file.h"

#include "capture/sources/program/spool_reader.h"

namespace wg::capture {
namespace {

Error temporary_file_failure() {
  return system_failure("cannot use a temporary file: {}", std::generic_category().message(errno));
}

}  // namespace

int64_t RecordFile::add(const spool::Record& record) {
  constexpr size_t kMostUnwritten = size_t{64} << 10;
  const int64_t position = size();
  std::string bytes;
  std::visit([&](const auto& fields) { spool::encode(bytes, fields); }, record);
  spool::encode(unwritten_, static_cast<uint32_t>(record.index()));
  spool::encode(unwritten_, bytes);
  if (unwritten_.size() < kMostUnwritten) return position;
  if (!file_) file_.reset(std::tmpfile());
  if (!file_ || !write_all(fileno(file_.get()), unwritten_)) throw temporary_file_failure();
  written_ += std::ssize(std::exchange(unwritten_, {}));
  return position;
}

spool::Record RecordFile::read(int64_t& position) const {
  spool::Frame frame;
  copy(position, &frame, sizeof frame);
  std::string bytes(frame.size, '\0');
  copy(position + int64_t{sizeof frame}, bytes.data(), bytes.size());
  position += int64_t{sizeof frame} + frame.size;
  return decode_record(frame.kind, bytes);
}

// A record lies wholly in the file, or wholly in memory.
void RecordFile::copy(int64_t position, void* out, size_t size) const {
  if (position >= written_) {
    unwritten_.copy(static_cast<char*>(out), size, position - written_);
  } else if (pread(fileno(file_.get()), out, size, position) != static_cast<ssize_t>(size)) {
    throw temporary_file_failure();
  }
}

std::optional<spool::Record> ParkedRecords::find(spool::Id id, int64_t before) {
  if (before == 0 || !positions_.contains(id)) return std::nullopt;
  int64_t position = positions_.at(id);
  return position < before ? std::optional(file_.read(position)) : std::nullopt;
}

std::optional<spool::Record> ParkedRecords::take(spool::Id id) {
  std::optional<spool::Record> record = find(id, size());
  if (record) positions_.set(id, INT64_MAX);
  return record;
}

}  // namespace wg::capture
