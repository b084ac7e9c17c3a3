#include "capture/sources/program/spool_listener.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>
#include <set>

#include "capture/recorders/spool/handover.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

using namespace std::chrono_literals;

Error failure() {
  return system_failure("cannot listen for the program's recorders: {}", std::generic_category().message(errno));
}

int peer_of(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

Arrival arrival_in(spool::HandoverMessage& message, int process) {
  std::array descriptors{-1, -1, -1};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(descriptors.data(), CMSG_DATA(rights), std::min(rights->cmsg_len - CMSG_LEN(0), sizeof descriptors));
  return {Descriptor(descriptors[0]), process, Descriptor(descriptors[2]), Descriptor(descriptors[1])};
}

int owner_of(const Descriptor& spool) {
  struct flock owner = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = spool::kOwnerLockByte, .l_len = 1};
  if (fcntl(spool.get(), F_GETLK, &owner) == 0) return owner.l_type == F_UNLCK ? 0 : owner.l_pid;
  // The file system has no locks.
  spool::Header header;
  std::ignore = pread(spool.get(), &header, sizeof header, 0);
  return static_cast<int>(header.process);
}

}  // namespace

SpoolListener::SpoolListener(spool::Request request)
    : request_(std::move(request)),
      socket_(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)),
      folder_(open(request_.folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  std::random_device random;
  request_.id = std::uniform_int_distribution<int64_t>(1, INT64_MAX / 2)(random);
  request_.secret = std::uniform_int_distribution<uint64_t>()(random);
  request_.user = geteuid();
  const spool::SocketAddress address(request_);
  if (bind(socket_.get(), address.get(), address.size) != 0 || listen(socket_.get(), SOMAXCONN) != 0) throw failure();
  const struct flock lock = spool::listening_lock(request_);
  fcntl(folder_.get(), F_OFD_SETLK, &lock);
}

SpoolListener::~SpoolListener() {
  folder_.reset();
  std::vector<Arrival> too_late;
  take_from_folder(too_late, true);
}

std::vector<Arrival> SpoolListener::take(bool is_thorough) {
  std::vector<Arrival> arrivals;
  take_from_socket(arrivals);
  if (const auto now = std::chrono::steady_clock::now(); is_thorough || now >= next_search_at_) {
    take_from_folder(arrivals);
    // The folder may hold very many files.
    next_search_at_ = now + 100 * (std::chrono::steady_clock::now() - now);
  }
  return arrivals;
}

void SpoolListener::take_from_socket(std::vector<Arrival>& arrivals) {
  while (Descriptor connection{accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)})
    connections_.push_back(std::move(connection));
  if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) throw failure();

  std::vector<pollfd> news;
  news.reserve(connections_.size());
  for (const Descriptor& connection : connections_) news.push_back({connection.get(), POLLIN, 0});
  if (poll(news.data(), news.size(), 0) <= 0) return;
  for (size_t i = 0; i < news.size(); ++i) {
    if (news[i].revents == 0) continue;
    spool::HandoverMessage message;
    if (recvmsg(news[i].fd, &message.header, MSG_CMSG_CLOEXEC) <= 0) {
      connections_[i].reset();
      continue;
    }
    Arrival arrival = arrival_in(message, peer_of(connections_[i]));
    if (message.secret != request_.secret) {
      connections_[i].reset();
      continue;
    }
    if (!arrival.spool) throw system_failure("cannot take a recorder's spool: too many files are open");
    arrivals.push_back(std::move(arrival));
  }
  std::erase_if(connections_, [](const Descriptor& connection) { return !connection; });
}

void SpoolListener::take_from_folder(std::vector<Arrival>& arrivals, bool is_last) {
  namespace fs = std::filesystem;
  const std::string prefix = spool::spool_name_prefix(request_);
  std::set<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(request_.folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) paths.insert(entry->path());
  }
  const auto take_file = [](const std::string& path) {
    Descriptor file(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    unlink(path.c_str());
    return file;
  };
  for (const fs::path& path : paths) {
    // A tail gets its name before its spool does.
    if (path.extension() == spool::kTailExtension) {
      if (is_last) take_file(path);
      continue;
    }
    Descriptor spool = take_file(path);
    const int process = spool ? owner_of(spool) : 0;
    arrivals.push_back({std::move(spool), process, Descriptor(static_cast<int>(syscall(SYS_pidfd_open, process, 0))),
                        take_file(path.string() + spool::kTailExtension)});
  }
}

}  // namespace wg::capture
