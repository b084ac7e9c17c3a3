// Joins PyTorch's backward operators to their forward ones.
#pragma once

#include <atomic>
#include <mutex>

#include "capture/recorders/frameworks/nodes.h"

namespace wg::frameworks {

struct Forward {
  ScopePtr scope;
  Place place;
};

// For any number of threads. A training step meets the same operators again and again, so it handles only their hashes.
class Forwards {
 public:
  static Forwards& of_process();

  // An operator has to be described again whenever this has changed, since old descriptions are forgotten.
  uint64_t age() const { return described_count_.load(std::memory_order_relaxed) / (kKept / 4); }
  void describe(Hash hash, Forward forward);
  // Empty for an unknown one.
  Forward described(Hash hash);

  // `thread` is PyTorch's number for it.
  void put(uint64_t thread, int64_t sequence_number, Hash hash);
  // 0 unless it was among that thread's latest.
  Hash find(uint64_t thread, int64_t sequence_number);

 private:
  static constexpr size_t kKept = 65536;
  struct Numbered {
    int64_t sequence_number = -1;
    Hash hash = 0;
  };

  std::mutex mutex_;
  Cache<std::vector<Numbered>, 64> rings_;  // by thread; numbers count up, so each is read and written in order
  Cache<Forward, kKept> described_;
  std::atomic<uint64_t> described_count_ = 0;
};

}  // namespace wg::frameworks
