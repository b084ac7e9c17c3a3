#include "capture/recorders/spool/writer.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "capture/recorders/spool/handover.h"
#include "capture/recorders/spool/pieces.h"

namespace wg::spool {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;
constexpr int64_t kReusedBytes = kReachBytes / 4;

// What the reader has yet to take delays the end of a recording. Statistics take it far longer than bytes do.
int64_t most_behind_bytes(const Request& request) {
  return int64_t{request.snapshots && !request.keeps_bytes ? 16 : 256} << 20;
}

bool is_worker() {
  struct stat own {};
  struct stat parent {};
  return stat("/proc/self/exe", &own) == 0 &&
         stat(("/proc/" + std::to_string(getppid()) + "/exe").c_str(), &parent) == 0 && own.st_dev == parent.st_dev &&
         own.st_ino == parent.st_ino;
}

Identity own_identity() {
  Identity identity;
  // Those of torchrun, Open MPI, MPICH and Slurm. The innermost launcher comes first.
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* text = std::getenv(name);
    if (text != nullptr && identity.rank < 0) std::from_chars(text, text + std::strlen(text), identity.rank);
  }
  const Descriptor file(open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
  constexpr size_t kMostCommandBytes = 65536;
  std::string words(kMostCommandBytes, '\0');
  words.resize(std::max<ssize_t>(read(file.get(), words.data(), words.size()), 0));
  for (size_t at = 0; at < words.size(); at += identity.command.back().size() + 1)
    identity.command.emplace_back(&words[at]);
  return identity;
}

struct ExitMark {
  std::weak_ptr<SpoolFile> file;
  int process;
};

// It takes no lock, since another thread may hold the writer's for good.
void mark_exit(int status, void* argument) {
  const std::unique_ptr<ExitMark> mark(static_cast<ExitMark*>(argument));
  const std::shared_ptr<SpoolFile> file = mark->file.lock();
  const int64_t code = status & 0xff;
  if (file && getpid() == mark->process && file->is_intact() && !is_past_size_limit(sizeof(Header)))
    std::ignore = pwrite(file->descriptor(), &code, sizeof code, offsetof(Header, exit_code));
}

}  // namespace

int64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

bool is_past_size_limit(int64_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(size) > limit.rlim_cur;
}

Writer::Writer(const Request& request) : request_(request), process_(getpid()) {
  std::string identity;
  encode(identity, own_identity());
  file_ = std::make_shared<SpoolFile>(request, Header{.process = process_, .is_worker = is_worker() ? 1 : 0}, identity,
                                      &tail_);
  is_open_ = file_->descriptor() >= 0;
  written_ = static_cast<int64_t>(sizeof(Header) + identity.size());
  tail_.restart(written_);
  on_exit(mark_exit, new ExitMark{file_, process_});
}

Writer::~Writer() { flush(); }

bool Writer::is_open() const {
  const std::scoped_lock lock(mutex_);
  return is_open_;
}

int64_t Writer::signal_count() const {
  const std::scoped_lock lock(mutex_);
  Header header;
  if (is_open_ && file_->is_intact()) std::ignore = pread(file_->descriptor(), &header, sizeof header, 0);
  return header.signal_count;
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
  if (is_open_) tail_.extend(pending_, start - sizeof(Frame));
  if (pending_.size() >= kBufferBytes) write_out();
}

// Many bytes go straight from where they lie.
void Writer::add_pieces(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  begin_frame(Frame::kPiece, text.size());
  if (pending_.size() + text.size() >= kBufferBytes) return write_out(text);
  pending_ += text;
}

Kept Writer::keep(std::span<const std::byte> bytes, int64_t offset) {
  // The program's threads get their turn between frames.
  constexpr size_t kMostFrameBytes = size_t{8} << 20;
  Kept kept = cut_into_pieces(bytes, offset);
  for (auto piece = kept.pieces.begin(); piece != kept.pieces.end();) {
    const std::scoped_lock lock(mutex_);
    if (written_ - pieces_since_ > kReusedBytes) {
      pieces_.clear();
      pieces_since_ = written_;
    }
    const auto start = static_cast<int64_t>(written_ + pending_.size() + sizeof(Frame));
    size_t new_bytes = 0;
    size_t known_bytes = 0;
    for (; piece != kept.pieces.end() && known_bytes == 0 && new_bytes < kMostFrameBytes; ++piece) {
      const auto [entry, is_new] = pieces_.try_emplace(piece->hash_low, start + static_cast<int64_t>(new_bytes));
      piece->position = entry->second;
      (is_new ? new_bytes : known_bytes) += piece->size;
    }
    add_pieces(bytes.first(new_bytes));
    bytes = bytes.subspan(new_bytes + known_bytes);
  }
  return kept;
}

bool Writer::can_reuse(const Kept& kept) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(kept.pieces,
                             [&](const Kept::Piece& piece) { return written_ - piece.position <= kReusedBytes; });
}

void Writer::flush() {
  const std::scoped_lock lock(mutex_);
  if (!pending_.empty()) write_out();
}

void Writer::write_out(std::string_view more) {
  // A forked child holds a copy of what its parent has yet to write.
  if (getpid() != process_) is_open_ = false;
  if (is_open_ && !file_->is_intact()) {
    // An empty spool is the only way left to say so.
    const SpoolFile report(request_, {.failure = EBADF, .process = process_}, {}, nullptr);
    stop();
  }
  const int64_t start = written_;
  int64_t failure = is_past_size_limit(written_ + std::ssize(pending_) + std::ssize(more)) ? EFBIG : 0;
  for (std::string_view rest : {std::string_view(pending_), more}) {
    while (is_open_ && failure == 0 && !rest.empty()) {
      const ssize_t count = pwrite(file_->descriptor(), rest.data(), rest.size(), written_);
      if (count < 0) {
        failure = errno == EINTR ? 0 : errno;
      } else {
        rest.remove_prefix(count);
        written_ += count;
      }
    }
  }
  pending_.clear();
  tail_.restart(written_);
  if (is_open_ && failure != 0) {
    if (!is_past_size_limit(sizeof(Header)))
      std::ignore = pwrite(file_->descriptor(), &failure, sizeof failure, offsetof(Header, failure));
    stop();
  }
  if (is_open_ && written_ - asked_at_ > most_behind_bytes(request_) / 16) wait_for_reader(start);
}

// The reader tells where the frame that it reads begins, and one frame may be larger than its whole allowance.
void Writer::wait_for_reader(int64_t last_start) {
  asked_at_ = written_;
  for (Header header; pread(file_->descriptor(), &header, sizeof header, 0) == sizeof header;) {
    if (header.read_up_to == Header::kStopped || !file_->has_reader()) break;
    if (last_start - header.read_up_to < most_behind_bytes(request_)) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  stop();
}

// Closing the spool gives its space back.
void Writer::stop() {
  is_open_ = false;
  file_.reset();
}

}  // namespace wg::spool
