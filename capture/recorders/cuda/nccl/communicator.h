// Numbers the calls of one NCCL communicator, so that each has the same number on every rank.
//
// NCCL's own numbers count each function apart, and leave out sends, receives and the replays of graphs.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "capture/recorders/spool/collectives.h"

namespace wg::cuda_recorder {

class NcclCommunicator;

// One call of the library.
struct NcclCall {
  const char* function = nullptr;
  const char* type = nullptr;
  size_t count = 0;
  int peer = -1;  // of a send or a receive, where it is known
  bool is_captured = false;
};

// The calls of one group on one communicator, which one kernel runs.
struct Exchange {
  struct Peer {
    int64_t sends = 0;
    int64_t receives = 0;
  };

  NcclCommunicator* communicator = nullptr;  // null for a kernel that continues the one before
  std::string function;                      // of the first that is no send or receive
  int64_t collective_count = 0;
  int64_t bytes = 0;
  int64_t sent_bytes = -1;  // -1 where there is no send; likewise for the next
  int64_t received_bytes = -1;
  std::map<int, Peer> peers;
  bool is_captured = false;

  void add(const NcclCall& call);
};

// For one thread at a time.
class NcclCommunicator {
 public:
  // Tells the spool of a communicator, and returns its id.
  using Describe = std::function<int64_t(spool::Communicator)>;

  // `size` is 0 where it is unknown.
  NcclCommunicator(uint64_t hash, int size, int rank, Describe describe);

  int size() const { return size_; }
  // Counts the exchange. The result has its communicator, sequence, function and bytes.
  spool::Collective count(const Exchange& exchange);

  // What its next kernel will run.
  int64_t entered_id = 0;
  bool lacks_peers = false;
  std::shared_ptr<Exchange> captured;

 private:
  int64_t child(int peer);

  std::string name_;
  int size_;
  int rank_;
  Describe describe_;
  int64_t id_;
  int64_t collective_count_ = 0;
  int64_t all_to_all_count_ = 0;
  std::map<int, int64_t> messages_;  // to and from each peer
  std::map<int, int64_t> children_;  // their ids, by peer
};

}  // namespace wg::cuda_recorder
