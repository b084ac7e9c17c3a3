// Appends records to this process's spool. It never fails the program: once it cannot write, it drops what it is given.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "capture/recorders/spool/records.h"
#include "capture/recorders/spool/request.h"
#include "capture/recorders/spool/tail.h"

namespace wg::spool {

class SpoolFile;

int64_t now_ns();
// Writing past the process's limit on file sizes would raise a signal that ends the program.
bool is_past_size_limit(int64_t size);

// For any number of threads.
class Writer {
 public:
  explicit Writer(const Request& request);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // It survives a kill at once, unless bytes have been kept since the last flush.
  void add(const Record& record);
  // `bytes` lie at `offset` in their buffer. Pieces are cut at fixed places in it, and those that were seen lately are
  // not written again. The result must go into a record before another 1 GiB is kept.
  Kept keep(std::span<const std::byte> bytes, int64_t offset);
  // Whether it is as good as the result of keeping the same bytes now.
  bool can_reuse(const Kept& kept) const;
  // Makes all that was added survive a kill. It waits while the reader is far behind.
  void flush();
  // False once nothing more is written, so that the recorder can stop working.
  bool is_open() const;
  // How many signals `warpglass record` has had since it found this spool.
  int64_t signal_count() const;

 private:
  void begin_frame(uint32_t kind, size_t size);
  void add_pieces(std::span<const std::byte> bytes);
  // All that is pending, and then `more`.
  void write_out(std::string_view more = {});
  void wait_for_reader(int64_t last_start);
  void stop();

  mutable std::mutex mutex_;
  Request request_;
  int process_;
  std::shared_ptr<SpoolFile> file_;  // shared with the exit handler
  bool is_open_ = false;
  std::string pending_;
  Tail tail_;
  int64_t written_ = 0;
  int64_t asked_at_ = 0;                          // `written_`, when the reader was last asked how far it is
  std::unordered_map<uint64_t, int64_t> pieces_;  // positions by hash
  int64_t pieces_since_ = 0;
};

}  // namespace wg::spool
