// A copy of the records that a process has yet to write to its spool, in memory that `warpglass record` shares.
// So a record outlasts SIGKILL from the moment that it is added, at the cost of no system call.
#pragma once

#include <cstdint>
#include <string_view>

#include "engine/base/descriptor.h"

namespace wg::spool {

// For one thread at a time. It does nothing where the memory cannot be had, or in a forked child.
class Tail {
 public:
  Tail();
  Tail(const Tail&) = delete;
  Tail& operator=(const Tail&) = delete;
  ~Tail();

  // For `record`. The tail needs it no longer.
  Descriptor take_descriptor() { return std::move(file_); }

  // For a process that cannot hand a descriptor over: the tail is from now on in that empty file.
  void move_to(const Descriptor& file);

  // All before `position` is in the spool.
  void restart(int64_t position);
  // `unwritten` has grown by a frame that begins at `start`. After a frame that was left out, so are all the next.
  void extend(std::string_view unwritten, size_t start);

  // Once its process has ended.
  static void append_to_spool(const Descriptor& tail, const Descriptor& spool);

 private:
  struct Shared;

  void map(const Descriptor& file);

  Descriptor file_;
  Shared* shared_ = nullptr;
  int fork_count_;
};

}  // namespace wg::spool
