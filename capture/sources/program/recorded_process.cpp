#include "capture/sources/program/recorded_process.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "capture/recorders/spool/tail.h"

namespace wg::capture {
namespace {

// PIDFD_GET_INFO, which is newer than the kernel headers that this is built with.
std::optional<Ending> ending_from_kernel(const Descriptor& pidfd) {
  struct PidfdInfo {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t process_and_user_ids[11];
    int32_t wait_status;
  };
  constexpr uint64_t kExit = 1U << 3;
  PidfdInfo info{.mask = kExit};
  if (ioctl(pidfd.get(), _IOWR(0xFF, 11, PidfdInfo), &info) != 0 || (info.mask & kExit) == 0) return std::nullopt;
  return Ending::from_wait_status(info.wait_status);
}

}  // namespace

int RecordedProcess::id() const {
  return arrival_.process != 0 ? arrival_.process : static_cast<int>(header().process);
}

spool::Header RecordedProcess::header() const {
  spool::Header header;
  std::ignore = pread(arrival_.spool.get(), &header, sizeof header, 0);
  return header;
}

void RecordedProcess::set_signal_count(int64_t count) const {
  std::ignore = pwrite(arrival_.spool.get(), &count, sizeof count, offsetof(spool::Header, signal_count));
}

void RecordedProcess::complete_spool() {
  if (const Descriptor tail = std::move(arrival_.tail)) spool::Tail::append_to_spool(tail, arrival_.spool);
}

bool RecordedProcess::is_running() const {
  if (pollfd ended{arrival_.pidfd.get(), POLLIN, 0}; arrival_.pidfd) return poll(&ended, 1, 0) <= 0;
  return !is_reaped();
}

bool RecordedProcess::is_reaped() const {
  if (arrival_.process <= 0 && !arrival_.pidfd) return true;
  const long result =
      arrival_.pidfd ? syscall(SYS_pidfd_send_signal, arrival_.pidfd.get(), 0, nullptr, 0) : kill(arrival_.process, 0);
  return result != 0 && errno == ESRCH;
}

std::optional<Ending> RecordedProcess::ending(const Child& child) const {
  if (const std::optional<Ending> ending = ending_from_kernel(arrival_.pidfd)) return ending;
  if (const std::optional<Ending> ending = child.ending_of(id())) return ending;
  if (const int64_t code = header().exit_code; code >= 0) return Ending{.code = static_cast<int>(code)};
  return std::nullopt;
}

}  // namespace wg::capture
