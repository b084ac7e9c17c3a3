#include "capture/sources/program/parked_launches.h"

#include "capture/recorders/spool/encoding.h"

namespace wg::capture {
namespace {

Error failure() { return system_failure("cannot use a temporary file: {}", std::generic_category().message(errno)); }

}  // namespace

void ParkedLaunches::park(const spool::Launch& launch) {
  std::string bytes;
  spool::encode(bytes, launch);
  if (!file_) file_.reset(std::tmpfile());
  if (!file_ || pwrite(fileno(file_.get()), bytes.data(), bytes.size(), size_) != std::ssize(bytes)) throw failure();
  places_.set(launch.id, {size_, std::ssize(bytes)});
  size_ += std::ssize(bytes);
}

std::optional<spool::Launch> ParkedLaunches::take(spool::Id id) {
  const Place place = file_ && places_.contains(id) ? places_.at(id) : Place();
  if (place.size == 0) return std::nullopt;
  std::string bytes(place.size, '\0');
  if (pread(fileno(file_.get()), bytes.data(), bytes.size(), place.position) != place.size) throw failure();
  places_.set(id, {});
  spool::Launch launch;
  std::string_view rest = bytes;
  spool::decode(rest, launch);
  return launch;
}

}  // namespace wg::capture
