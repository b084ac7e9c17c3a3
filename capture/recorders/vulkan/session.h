// What all of a process's devices share: the request, the spool, and the numbering of records and passes.
#pragma once

#include <atomic>
#include <exception>
#include <string_view>

#include "capture/recorders/frameworks/origins.h"
#include "capture/recorders/spool/gate.h"
#include "capture/recorders/vulkan/losses.h"
#include "capture/recorders/vulkan/outlook.h"

namespace wg::layer {

using spool::Id;

uint64_t hash_of(const void* bytes, size_t size, uint64_t seed = 0);

class Session {
 public:
  // Null where the process is not being recorded. A forked child gets its own. It is never destroyed, because programs
  // call Vulkan from their own static destructors.
  static Session* of_process();

  explicit Session(spool::Request asked);

  bool is_this_process() const;
  // False once new command buffers should be left alone.
  bool is_recording() const { return !has_failed_ && !gate.is_over() && spool.is_open(); }
  bool takes_statistics() const { return request.snapshots && !request.keeps_bytes; }
  void fail(const char* cause) noexcept;

  // Gives the record the next id of its kind, and adds it.
  template <typename Numbered>
  Id add_numbered(Numbered fields) {
    spool::Record record(std::move(fields));
    const std::scoped_lock lock(mutex_);
    const Id id = std::get<Numbered>(record).id = ++last_ids_[record.index()];
    spool.add(record);
    return id;
  }

  // Code that was added lately is not added again.
  Id add_code(const std::string& stage, std::string_view content, bool binary);
  // Gives a pass its number, or 0 if it lies outside the part that is recorded.
  int64_t admit(const spool::LaunchKey& key);
  void add_losses(const Losses& losses);
  // A call of this thread's that began at `start_ns` and has just returned.
  void add_host_call(const char* kind, const char* name, int64_t start_ns, int64_t correlation = 0);

  spool::Request request;  // It changes only between the blocks of a process that records itself.
  spool::Writer spool;
  spool::Gate gate{request, spool};
  Outlook outlook{request, gate};
  frameworks::Origins origins{spool};
  std::atomic<int64_t> submitted_passes = 0;
  std::atomic<int64_t> waiting_passes = 0;  // recorded, and not yet submitted
  std::atomic<int64_t> submits = 0;
  std::atomic<int64_t> devices = 0;  // that have been given work

 private:
  const int process_;
  std::atomic<bool> has_failed_ = false;
  std::mutex mutex_;
  Id last_ids_[std::variant_size_v<spool::Record>] = {};
  std::mutex admit_mutex_;
  std::mutex code_mutex_;
  std::unordered_map<uint64_t, Id> code_;
};

// No exception may reach the program. After one the layer's picture may be wrong, so it stops recording.
template <typename Work>
void guarded(Session& session, Work&& work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    session.fail(error.what());
  }
}

}  // namespace wg::layer
