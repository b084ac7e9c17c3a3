#include "capture/recorders/spool/writer.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

// A recorder brings no shared library into the program.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "capture/recorders/spool/encoding.h"

namespace wg::spool {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;
constexpr int64_t kPieceBytes = int64_t{64} << 10;
constexpr int64_t kReusedBytes = kReachBytes / 4;
constexpr int64_t kMostBehindBytes = int64_t{256} << 20;

// Writing past it would raise a signal that ends the program.
bool is_past_size_limit(int64_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(size) > limit.rlim_cur;
}

}  // namespace

int64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Writer::Writer(const Request& request) : process_(getpid()), parent_(static_cast<int>(request.parent)) {
  // The names sort in the order in which the processes began to record.
  std::string path = request.folder + "/" + std::to_string(now_ns() + INT64_MAX / 2) + "-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  const Header header{.process = process_};
  pending_.assign(reinterpret_cast<const char*>(&header), sizeof header);
  write_out();
}

Writer::~Writer() {
  flush();
  if (descriptor_ >= 0) close(descriptor_);
}

bool Writer::is_open() const {
  const std::scoped_lock lock(mutex_);
  return descriptor_ >= 0;
}

void Writer::begin_frame(uint32_t kind, size_t size) {
  encode(pending_, kind);
  encode(pending_, static_cast<uint32_t>(size));
}

void Writer::add(const Record& record) {
  const std::scoped_lock lock(mutex_);
  begin_frame(record.index(), 0);
  const size_t start = pending_.size();
  std::visit([&](const auto& fields) { encode(pending_, fields); }, record);
  const auto size = static_cast<uint32_t>(pending_.size() - start);
  std::memcpy(&pending_[start - sizeof size], &size, sizeof size);
  if (pending_.size() >= kBufferBytes) write_out();
}

Kept Writer::keep(std::span<const std::byte> bytes, int64_t offset) {
  Kept kept;
  while (!bytes.empty()) {
    const int64_t size = std::min(std::ssize(bytes), kPieceBytes - offset % kPieceBytes);
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), size);
    const std::scoped_lock lock(mutex_);
    if (written_ - pieces_since_ > kReusedBytes) {
      pieces_.clear();
      pieces_since_ = written_;
    }
    const auto [piece, is_new] = pieces_.try_emplace(hash.low64, written_ + std::ssize(pending_) + sizeof(Frame));
    kept.pieces.push_back({piece->second, size, hash.low64, hash.high64});
    if (is_new) {
      begin_frame(Frame::kPiece, size);
      pending_.append(reinterpret_cast<const char*>(bytes.data()), size);
      if (pending_.size() >= kBufferBytes) write_out();
    }
    bytes = bytes.subspan(size);
    offset += size;
  }
  return kept;
}

void Writer::flush() {
  const std::scoped_lock lock(mutex_);
  if (!pending_.empty()) write_out();
}

void Writer::write_out() {
  // A forked child holds a copy of what its parent has yet to write.
  if (getpid() != process_) descriptor_ = -1;
  int64_t failure = is_past_size_limit(written_ + std::ssize(pending_)) ? EFBIG : 0;
  for (std::string_view rest = pending_; descriptor_ >= 0 && failure == 0 && !rest.empty();) {
    const ssize_t count = pwrite(descriptor_, rest.data(), rest.size(), written_);
    if (count < 0) {
      failure = errno == EINTR ? 0 : errno;
    } else {
      rest.remove_prefix(count);
      written_ += count;
    }
  }
  pending_.clear();
  if (descriptor_ >= 0 && failure != 0) {
    std::ignore = pwrite(descriptor_, &failure, sizeof failure, offsetof(Header, failure));
    close(std::exchange(descriptor_, -1));
  }
  if (descriptor_ >= 0 && written_ - asked_at_ > kMostBehindBytes / 16) wait_for_reader();
}

void Writer::wait_for_reader() {
  asked_at_ = written_;
  for (Header header; pread(descriptor_, &header, sizeof header, 0) == sizeof header;) {
    if (header.read_up_to == Header::kStopped || (kill(parent_, 0) != 0 && errno == ESRCH)) break;
    if (written_ - header.read_up_to < kMostBehindBytes) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  close(std::exchange(descriptor_, -1));
}

}  // namespace wg::spool
