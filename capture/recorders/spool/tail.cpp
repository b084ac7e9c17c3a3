#include "capture/recorders/spool/tail.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <string>

#include "capture/recorders/spool/encoding.h"
#include "capture/recorders/spool/writer.h"

namespace wg::spool {
namespace {

constexpr size_t kTailBytes = size_t{1} << 20;

// How many forks lie between the process that loaded the recorder and this one.
int forks_so_far() {
  static std::atomic<int> count = 0;
  [[maybe_unused]] static const int result = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace

struct Tail::Shared {
  std::atomic<int64_t> position;  // in the spool, of the first byte
  std::atomic<size_t> size;
  char bytes[kTailBytes];
};

Tail::Tail() : file_(memfd_create("warpglass-tail", MFD_CLOEXEC)), fork_count_(forks_so_far()) {
  if (!file_ || is_past_size_limit(sizeof(Shared)) || ftruncate(file_.get(), sizeof(Shared)) != 0) return;
  map(file_);
}

// A store into a hole of a file on a full disk would end the program.
void Tail::move_to(const Descriptor& file) {
  if (!is_past_size_limit(sizeof(Shared)) && posix_fallocate(file.get(), 0, sizeof(Shared)) == 0) map(file);
}

void Tail::map(const Descriptor& file) {
  void* memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return;
  if (shared_ != nullptr) munmap(shared_, sizeof(Shared));
  shared_ = static_cast<Shared*>(memory);
}

Tail::~Tail() {
  if (shared_ != nullptr) munmap(shared_, sizeof(Shared));
}

void Tail::restart(int64_t position) {
  if (shared_ == nullptr || fork_count_ != forks_so_far()) return;
  shared_->size = 0;
  shared_->position = position;
}

void Tail::extend(std::string_view unwritten, size_t start) {
  if (shared_ == nullptr || fork_count_ != forks_so_far() || unwritten.size() > kTailBytes ||
      shared_->size.load(std::memory_order_relaxed) != start)
    return;
  std::memcpy(shared_->bytes + start, unwritten.data() + start, unwritten.size() - start);
  shared_->size.store(unwritten.size(), std::memory_order_release);
}

void Tail::append_to_spool(const Descriptor& tail, const Descriptor& spool) {
  int64_t position = 0;
  size_t size = 0;
  Header header;
  std::ignore = pread(tail.get(), &position, sizeof position, offsetof(Shared, position));
  std::ignore = pread(tail.get(), &size, sizeof size, offsetof(Shared, size));
  std::ignore = pread(spool.get(), &header, sizeof header, 0);
  if (size == 0 || size > kTailBytes || header.failure != 0 || position < static_cast<int64_t>(sizeof header)) return;
  // The process may have written some of these bytes already, which does no harm.
  if (lseek(spool.get(), 0, SEEK_END) < position || is_past_size_limit(position + static_cast<int64_t>(size))) return;
  std::string bytes(size, '\0');
  if (pread(tail.get(), bytes.data(), size, offsetof(Shared, bytes)) == std::ssize(bytes))
    std::ignore = pwrite(spool.get(), bytes.data(), size, position);
}

}  // namespace wg::spool
