#include "capture/sources/program/spool_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

template <size_t Kind = 0>
spool::Record decode_from_kind(uint32_t kind, std::string_view bytes) {
  if constexpr (Kind == std::variant_size_v<spool::Record>) {
    throw system_failure("a recorder wrote a record of the unknown kind {}: it is from another build", kind);
  } else {
    if (kind != Kind) return decode_from_kind<Kind + 1>(kind, bytes);
    std::variant_alternative_t<Kind, spool::Record> record;
    spool::decode(bytes, record);
    return record;
  }
}

}  // namespace

spool::Record decode_record(uint32_t kind, std::string_view bytes) { return decode_from_kind(kind, bytes); }

SpoolReader::SpoolReader(const std::string& path, Role role)
    : file_(open(path.c_str(), O_RDWR | O_CLOEXEC)), role_(role), bookmark_(Bookmark::of(path)) {
  if (!file_) throw system_failure("cannot read {}: {}", path, std::generic_category().message(errno));
  const int64_t size = header().identity_bytes;
  if (size > 0 && fill(size)) {
    std::string_view bytes = window_;
    spool::decode(bytes, identity_);
  }
  position_ += size;
  if (!bookmark_ || bookmark_->position() == 0) return;
  reported_ = position_ = bookmark_->position();
  has_seen_pieces_ = bookmark_->has_seen_pieces();
}

SpoolReader::SpoolReader(const SpoolReader& other, Role role)
    : file_(fcntl(other.file_.get(), F_DUPFD_CLOEXEC, 0)),
      role_(role),
      identity_(other.identity_),
      position_(other.position_) {
  if (!file_) throw system_failure("cannot read a recorder's spool: {}", std::generic_category().message(errno));
}

SpoolReader::~SpoolReader() {
  if (!is_last()) return;
  if (bookmark_) {
    bookmark_->save(position_, has_seen_pieces_);
    return;
  }
  std::ignore = pwrite(file_.get(), &spool::Header::kStopped, sizeof(int64_t), offsetof(spool::Header, read_up_to));
}

spool::Header SpoolReader::header() const {
  spool::Header header;
  std::ignore = pread(file_.get(), &header, sizeof header, 0);
  return header;
}

bool SpoolReader::fill(size_t size) {
  const auto is_filled = [&] { return position_ + static_cast<int64_t>(size) <= window_start_ + std::ssize(window_); };
  if (is_filled()) return true;
  constexpr size_t kWindowBytes = 16384;
  window_start_ = position_;
  window_.resize(std::max(size, kWindowBytes));
  window_.resize(std::max<ssize_t>(pread(file_.get(), window_.data(), window_.size(), position_), 0));
  return is_filled();
}

std::optional<spool::Record> SpoolReader::next() {
  if (const auto earlier = bookmark_ ? bookmark_->next_description() : std::nullopt)
    return decode_record(earlier->first, earlier->second);
  for (spool::Frame frame; fill(sizeof frame);) {
    report_position();
    std::memcpy(&frame, &window_[position_ - window_start_], sizeof frame);
    const size_t size = sizeof frame + frame.size;
    if (frame.kind != spool::Frame::kPiece && !fill(size)) break;
    const int64_t start = position_ - window_start_;
    position_ += static_cast<int64_t>(size);
    if (frame.kind == spool::Frame::kPiece) {
      has_seen_pieces_ = true;
      continue;
    }
    const std::string_view bytes = std::string_view(window_).substr(start, size);
    std::optional<spool::Record> record = decode_record(frame.kind, bytes.substr(sizeof frame));
    if (bookmark_ && is_last()) bookmark_->note(*record, bytes);
    return record;
  }
  return std::nullopt;
}

void SpoolReader::report_position() {
  constexpr int64_t kStepBytes = int64_t{8} << 20;
  if (position_ - reported_ < kStepBytes) return;
  reported_ = position_;
  if (role_ == Role::Only || role_ == Role::Leading)
    std::ignore = pwrite(file_.get(), &position_, sizeof position_, offsetof(spool::Header, read_up_to));
  // A file system that cannot give the space back keeps it until the end.
  constexpr int64_t kFirstBlock = 4096;
  const int64_t unneeded = position_ - (has_seen_pieces_ ? spool::kReachBytes : 0);
  if (is_last() && unneeded > kFirstBlock)
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kFirstBlock, unneeded - kFirstBlock);
}

void SpoolReader::read(const spool::Kept::Piece& piece, std::byte* out) const {
  if (pread(file_.get(), out, piece.size, piece.position) != piece.size)
    throw system_failure("a recorder's spool is cut short");
}

}  // namespace wg::capture
