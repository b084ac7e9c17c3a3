// NCCL's profiler interface, as far as the recorder reads it. A structure's later fields are left out.
#pragma once

#include <cstddef>
#include <cstdint>

namespace wg::nccl {

// The types of event, which are also the bits of the mask that asks for them.
constexpr int kGroup = 1 << 0;  // one kernel's work, after its launch
constexpr int kCollective = 1 << 1;
constexpr int kPeerToPeer = 1 << 2;
// From version 5 on, these tell of each call as it is made.
constexpr int kGroupCall = 1 << 8;
constexpr int kCollectiveCall = 1 << 9;
constexpr int kPeerToPeerCall = 1 << 10;
constexpr int kKernelLaunch = 1 << 11;

// The state of a kGroupCall in which all its calls have been made, and none has been launched.
constexpr int kGroupEnding = 24;

struct CollectiveTask {
  uint64_t sequence;
  const char* function;
  const void* from;
  void* to;
  size_t count;
  int root;
  const char* type;
};

struct PeerTask {
  const char* function;
  void* buffer;
  const char* type;
  size_t count;
  int peer;
};

template <typename Task>
struct WithCommunicator {
  const char* name;
  uint64_t hash;
  Task task;
};

// Versions 2 and 3: NCCL 2.24 to 2.26.
struct EventV3 {
  uint8_t type;
  void* parent;
  int rank;
  union {
    WithCommunicator<CollectiveTask> collective;
    WithCommunicator<PeerTask> peer_to_peer;
  };
};

// NCCL 2.27.
struct EventV4 {
  uint8_t type;
  void* parent;
  int rank;
  union {
    CollectiveTask collective;
    PeerTask peer_to_peer;
  };
};

// NCCL 2.28 and later. Its kPeerToPeerCall does not name the peer.
struct EventV5 {
  struct CollectiveCall {
    const char* function;
    size_t count;
    const char* type;
    int root;
    void* stream;
    bool is_captured;
  };
  struct PeerCall {
    const char* function;
    size_t count;
    const char* type;
    void* stream;
    bool is_captured;
  };
  uint64_t type;
  void* parent;
  int rank;
  union {
    CollectiveCall collective_call;
    PeerCall peer_call;
    PeerTask peer_to_peer;
  };
};

// Each function returns 0 for success.
template <typename Start, typename Event>
struct Profiler {
  const char* name;
  Start* start;
  int (*begin_event)(void* context, void** handle, Event* event);
  int (*end_event)(void* handle);
  int (*note_state)(void* handle, int state, void* arguments);
  int (*finish)(void* context);
};

using ProfilerV3 = Profiler<int(void** context, int* mask), EventV3>;
using ProfilerV4 =
    Profiler<int(void** context, int* mask, const char* name, uint64_t hash, int hosts, int size, int rank, void* log),
             EventV4>;
using ProfilerV5 =
    Profiler<int(void** context, uint64_t hash, int* mask, const char* name, int hosts, int size, int rank, void* log),
             EventV5>;

}  // namespace wg::nccl
