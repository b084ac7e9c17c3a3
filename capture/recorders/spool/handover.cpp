#include "capture/recorders/spool/handover.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "capture/recorders/spool/writer.h"

namespace wg::spool {
namespace {

std::pair<dev_t, ino_t> inode_of(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? std::pair(status.st_dev, status.st_ino) : std::pair<dev_t, ino_t>();
}

bool write_start(const Descriptor& file, std::string_view start) {
  return !is_past_size_limit(std::ssize(start)) && write_all(file.get(), start);
}

// Beside the capture, since the folder for temporary files is often memory.
Descriptor make_unnamed_file(const std::string& folder) {
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (file) return file;
  std::string path = folder + "/.warpglass-XXXXXX";
  file.reset(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

// Once `record` has gone, anyone can listen under its name.
Descriptor connect_to_reader(const Request& request) {
  Descriptor connection(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const SocketAddress address(request);
  while (connect(connection.get(), address.get(), address.size) != 0) {
    if (errno != EINTR) return {};
  }
  ucred reader{};
  socklen_t size = sizeof reader;
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &reader, &size);
  // In a user namespace, the user has another number.
  if (reader.uid != request.user && reader.uid != geteuid()) return {};
  return connection;
}

}  // namespace

SocketAddress::SocketAddress(const Request& request) {
  const std::string name = std::string(1, '\0') + "warpglass-" + std::to_string(request.id);
  address.sun_family = AF_UNIX;
  name.copy(address.sun_path, name.size());
  size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
}

std::string spool_name_prefix(const Request& request) { return ".warpglass-" + std::to_string(request.id) + "-"; }

struct flock listening_lock(const Request& request) {
  return {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = request.id, .l_len = 1};
}

HandoverMessage::HandoverMessage() {
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  header.msg_control = control;
  header.msg_controllen = sizeof control;
}

SpoolFile::SpoolFile(const Request& request, Header header, std::string_view identity, Tail* tail)
    : listening_lock_(listening_lock(request)) {
  header.identity_bytes = std::ssize(identity);
  std::string start(reinterpret_cast<const char*>(&header), sizeof header);
  start += identity;
  const Descriptor tail_file = tail != nullptr ? tail->take_descriptor() : Descriptor();
  if (!send(request, start, tail_file) && !leave_in_folder(request, start, tail)) file_.reset();
  inode_ = inode_of(file_.get());
}

SpoolFile::~SpoolFile() {
  if (!file_ || is_intact()) return;
  for (Descriptor* descriptor : {&file_, &socket_, &folder_}) descriptor->release();
}

bool SpoolFile::send(const Request& request, std::string_view start, const Descriptor& tail) {
  Descriptor connection = connect_to_reader(request);
  if (!connection) return false;
  file_ = make_unnamed_file(request.folder);
  if (!write_start(file_, start)) {
    // A sandbox may hide the folder. If even this fails, the reader counts the empty spool as a loss.
    file_.reset(memfd_create("warpglass-spool", MFD_CLOEXEC));
    write_start(file_, start);
  }
  const Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)));
  const std::array descriptors{file_.get(), tail.get(), process.get()};
  const size_t size = sizeof(int) * (!tail ? 1 : (process ? 3 : 2));
  HandoverMessage message;
  message.secret = request.secret;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(size);
  std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
  message.header.msg_controllen = CMSG_SPACE(size);
  if (sendmsg(connection.get(), &message.header, MSG_NOSIGNAL) < 0) return false;
  socket_ = std::move(connection);
  return true;
}

bool SpoolFile::leave_in_folder(const Request& request, std::string_view start, Tail* tail) {
  folder_.reset(open(request.folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!has_reader()) return false;
  std::string path = request.folder + "/.warpglass-XXXXXX";
  file_.reset(mkostemp(path.data(), O_CLOEXEC));
  if (!file_) return false;
  write_start(file_, start);
  // The kernel tells the reader which process holds this lock, by the number that it has in the reader's namespace.
  const struct flock owner = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = kOwnerLockByte, .l_len = 1};
  fcntl(file_.get(), F_SETLK, &owner);
  // The names sort in the order in which the processes began to record.
  const std::string name =
      spool_name_prefix(request) + std::to_string(now_ns() + INT64_MAX / 2) + path.substr(path.rfind('-'));
  const std::string tail_name = name + kTailExtension;
  const bool is_followed = request.id != Request::kUnattended || request.part.kind == PartRequest::Kind::Block;
  if (tail != nullptr && is_followed)
    tail->move_to(Descriptor(openat(folder_.get(), tail_name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)));
  if (renameat(AT_FDCWD, path.c_str(), folder_.get(), name.c_str()) == 0) return true;
  unlinkat(folder_.get(), tail_name.c_str(), 0);
  unlink(path.c_str());
  return false;
}

bool SpoolFile::is_intact() const { return inode_of(file_.get()) == inode_; }

bool SpoolFile::has_reader() const {
  if (pollfd hung_up{socket_.get(), 0, 0}; socket_) return poll(&hung_up, 1, 0) <= 0;
  if (listening_lock_.l_start == Request::kUnattended) return true;
  struct flock holder = listening_lock_;
  holder.l_type = F_WRLCK;
  return fcntl(folder_.get(), F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

}  // namespace wg::spool
