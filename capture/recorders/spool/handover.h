// How a process's spool, an unnamed file, gets to `warpglass record`.
//
// The process sends the file's descriptor through an abstract socket, which needs no inherited descriptor and no shared
// folder. A process with a network namespace of its own cannot reach that socket. It gives the file a name beside the
// capture, and its tail too. `record` takes the names away again.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "capture/recorders/spool/encoding.h"
#include "capture/recorders/spool/request.h"
#include "capture/recorders/spool/tail.h"
#include "engine/base/descriptor.h"

namespace wg::spool {

struct SocketAddress {
  explicit SocketAddress(const Request& request);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t size = 0;
};

// How the names of this recording's spools start.
std::string spool_name_prefix(const Request& request);
// A tail has the name of its spool, and then this.
inline constexpr const char* kTailExtension = ".tail";

// `record` holds this lock on the capture's folder for as long as it looks there for spools.
struct flock listening_lock(const Request& request);

// The one message on the socket: the request's secret, the spool, its tail, and the process's pidfd where the kernel
// has those.
struct HandoverMessage {
  HandoverMessage();
  HandoverMessage(const HandoverMessage&) = delete;
  HandoverMessage& operator=(const HandoverMessage&) = delete;

  uint64_t secret = 0;
  iovec data{&secret, sizeof secret};
  alignas(cmsghdr) char control[CMSG_SPACE(3 * sizeof(int))] = {};
  msghdr header{};
};

// The recorder's end.
class SpoolFile {
 public:
  // Makes a spool that starts with the header and the encoded identity, and hands it over with any tail.
  SpoolFile(const Request& request, Header header, std::string_view identity, Tail* tail);
  SpoolFile(const SpoolFile&) = delete;
  SpoolFile& operator=(const SpoolFile&) = delete;
  ~SpoolFile();

  // Less than 0 if nobody took it.
  int descriptor() const { return file_.get(); }
  // False once the program has closed the descriptor, whose number may now be that of a file of its own.
  bool is_intact() const;
  bool has_reader() const;

 private:
  bool send(const Request& request, std::string_view start, const Descriptor& tail);
  bool leave_in_folder(const Request& request, std::string_view start, Tail* tail);

  Descriptor file_;
  std::pair<dev_t, ino_t> inode_;
  Descriptor socket_;
  Descriptor folder_;
  struct flock listening_lock_;
};

}  // namespace wg::spool
