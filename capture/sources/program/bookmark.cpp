#include "capture/sources/program/bookmark.h"

#include <fcntl.h>

#include <filesystem>

#include "engine/base/descriptor.h"
#include "engine/base/error.h"
#include "engine/base/file.h"

namespace wg::capture {
namespace {

std::string bookmark_path(const std::string& spool_path) { return spool_path + ".bookmark"; }

template <typename Record>
bool outlasts_its_block(const Record& record) {
  if constexpr (std::is_same_v<Record, spool::Loss>) return record.kind == spool::Loss::kStopped;
  return requires { record.id; }
  || requires { record.kernel.id; }
  || std::is_same_v<Record, spool::Notice> || std::is_same_v<Record, spool::Placement>;
}

}  // namespace

void Bookmark::start(const std::string& spool_path) {
  if (std::filesystem::exists(bookmark_path(spool_path))) return;
  std::string bytes(sizeof(Place), '\0');
  // With any surplus, even an empty one, a launch enters the capture only once a pass of this block has it.
  std::string surplus;
  spool::encode(surplus, spool::Surplus{});
  spool::encode(bytes, static_cast<uint32_t>(spool::Record(spool::Surplus{}).index()));
  spool::encode(bytes, surplus);
  write_file(bookmark_path(spool_path), as_bytes(bytes));
}

std::optional<Bookmark> Bookmark::of(const std::string& spool_path) {
  if (!std::filesystem::exists(bookmark_path(spool_path))) return std::nullopt;
  return Bookmark(bookmark_path(spool_path));
}

Bookmark::Bookmark(std::string path) : path_(std::move(path)), earlier_(as_text(map_file(path_).span)) {
  std::string_view bytes = earlier_;
  spool::decode(bytes, place_.position);
  spool::decode(bytes, place_.has_seen_pieces);
}

std::optional<std::pair<uint32_t, std::string_view>> Bookmark::next_description() {
  if (next_ + sizeof(spool::Frame) > earlier_.size()) return std::nullopt;
  spool::Frame frame;
  std::memcpy(&frame, &earlier_[next_], sizeof frame);
  const std::string_view bytes = std::string_view(earlier_).substr(next_ + sizeof frame, frame.size);
  next_ += sizeof frame + frame.size;
  return std::pair(frame.kind, bytes);
}

void Bookmark::note(const spool::Record& record, std::string_view frame) {
  if (std::visit([](const auto& fields) { return outlasts_its_block(fields); }, record)) noted_ += frame;
}

// If this fails, the next block reads the same records again, and leaves their passes out.
void Bookmark::save(int64_t position, bool has_seen_pieces) const {
  const Place place{position, has_seen_pieces ? 1 : 0};
  const Descriptor file(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  if (pwrite(file.get(), noted_.data(), noted_.size(), std::ssize(earlier_)) == std::ssize(noted_)) {
    std::ignore = pwrite(file.get(), &place, sizeof place, 0);
  } else {
    std::ignore = ftruncate(file.get(), std::ssize(earlier_));
  }
}

}  // namespace wg::capture
