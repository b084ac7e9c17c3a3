// What a recorder inside another program tells `warpglass record`. Both ends come from one build, so this can change.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "capture/recorders/spool/collectives.h"
#include "capture/recorders/spool/memory.h"
#include "capture/recorders/spool/operations.h"
#include "capture/recorders/spool/origins.h"
#include "capture/recorders/spool/part.h"
#include "capture/recorders/spool/placements.h"
#include "capture/recorders/spool/values.h"
#include "capture/store/location.h"

namespace wg::spool {

// A recorder numbers each kind of record from 1, within its process. 0 means none. A record may refer only to earlier
// ones. Times are nanoseconds of CLOCK_MONOTONIC. Types are named as engine/tensor/dtype.h names them.
using Id = int64_t;

struct Extent {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
  static auto fields(auto& r) { return std::tie(r.x, r.y, r.z); }
};

struct Device {
  std::string name;
  std::string api;  // "vulkan" or "cuda"
  std::string driver;
  Id id = 0;
  static auto fields(auto& r) { return std::tie(r.name, r.api, r.driver, r.id); }
};

// A Vulkan queue, a CUDA stream, or a thread of the host.
struct Lane {
  Id id = 0;
  std::string name;
  bool is_host = false;
  Id device = 0;  // 0 for the one that the process opened last
  static auto fields(auto& r) { return std::tie(r.id, r.name, r.is_host, r.device); }
};

struct Buffer {
  Id id = 0;
  std::string name;
  int64_t size = 0;
  uint64_t address = 0;  // on the device; 0 where it has none
  static auto fields(auto& r) { return std::tie(r.id, r.name, r.size, r.address); }
};

struct Code {
  Id id = 0;
  std::string stage;
  std::string content;
  bool binary = false;
  static auto fields(auto& r) { return std::tie(r.id, r.stage, r.content, r.binary); }
};

struct Property {
  std::string name;
  int64_t value = 0;
  static auto fields(auto& r) { return std::tie(r.name, r.value); }
};

// A part of a launch's argument bytes.
struct Parameter {
  std::string name;
  std::string dtype;  // or "pointer"; anything else is shown as bytes
  int64_t offset = 0;
  int64_t size = 0;  // of all its elements
  static auto fields(auto& r) { return std::tie(r.name, r.dtype, r.offset, r.size); }
};

// A specialisation constant.
struct Constant {
  uint32_t id = 0;
  std::string bytes;
  static auto fields(auto& r) { return std::tie(r.id, r.bytes); }
};

// Equal kernels, of any process, become one.
struct Kernel {
  Id id = 0;
  std::string name;
  std::string short_name;  // for its passes, where the name is long
  std::string api;
  Extent workgroup;
  std::vector<Property> properties;
  std::vector<Id> code;  // in the order of its stages
  std::vector<Parameter> parameters;
  std::string entry;  // in its code
  std::vector<Constant> constants;
  static auto fields(auto& r) {
    return std::tie(r.id, r.name, r.short_name, r.api, r.workgroup, r.properties, r.code, r.parameters, r.entry,
                    r.constants);
  }
};

struct Binding {
  capture::Location location;
  std::string name;  // the kernel's own name for it, if it has one
  std::string role;  // "input", "output", "inout" or "uniform"; the middle two may be written
  Id buffer = 0;
  int64_t offset = 0;
  int64_t size = 0;
  static auto fields(auto& r) {
    auto& at = r.location;
    return std::tie(at.kind, at.set, at.number, at.element, at.offset, r.name, r.role, r.buffer, r.offset, r.size);
  }
};

// Passes that differ only in time should share one. A binding's slot is its position.
struct Launch {
  Id id = 0;
  Id kernel = 0;
  Extent grid;
  std::string arguments;
  std::vector<Binding> bindings;
  std::vector<Property> attributes;  // what else it was started with: "base_x", "cluster_x", ...
  static auto fields(auto& r) { return std::tie(r.id, r.kernel, r.grid, r.arguments, r.bindings, r.attributes); }
};

// One opening of a label. It lasts from the first pass inside it to the last that follows without a break in a lane.
struct Scope {
  Id id = 0;
  Id parent = 0;
  std::string name;
  static auto fields(auto& r) { return std::tie(r.id, r.parent, r.name); }
};

struct Pass {
  // From 1, in the order in which the process submitted its passes; they may arrive in any order. One with a negative
  // number was not known when it was submitted, and takes its place as it arrives.
  int64_t number = 0;
  Id launch = 0;
  Id lane = 0;
  Id scope = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t correlation = 0;  // shared with the host's call that submitted it
  bool disturbed = false;
  Id origin = 0;
  int64_t node = 0;  // from 1, in the outline of its graph
  static auto fields(auto& r) {
    return std::tie(r.number, r.launch, r.lane, r.scope, r.start_ns, r.duration_ns, r.correlation, r.disturbed,
                    r.origin, r.node);
  }
};

// The passes numbered from `first_number` are about to go to the device. Those whose Pass never comes were in flight.
struct Submitted {
  struct Place {
    Id scope = 0;
    Id origin = 0;
    static auto fields(auto& r) { return std::tie(r.scope, r.origin); }
  };
  int64_t first_number = 0;
  Id lane = 0;
  std::vector<Id> launches;
  std::vector<Place> places;  // one to a launch
  int64_t correlation = 0;
  int64_t time_ns = 0;
  static auto fields(auto& r) {
    return std::tie(r.first_number, r.lane, r.launches, r.places, r.correlation, r.time_ns);
  }
};

// A kernel at any block size, with ids of its own. It enters the capture only for a launch whose Pass never comes.
struct Function {
  Kernel kernel;
  static auto fields(auto& r) { return std::tie(r.kernel); }
};

struct KernelStart {
  Id function = 0;
  Extent grid;
  Extent block;
  int64_t dynamic_shared_bytes = 0;
  Id origin = 0;
  std::string arguments;  // as the function's parameters lay them out
  static auto fields(auto& r) {
    return std::tie(r.function, r.grid, r.block, r.dynamic_shared_bytes, r.origin, r.arguments);
  }
};

// Without nodes, it says that the graph is launched no more.
struct GraphOutline {
  struct Node {
    // A Transfer's end is told by an Event. That of a host function or of a wait is never told.
    enum class Kind : uint8_t { Other, Kernel, Condition, Transfer, HostFunction, Wait };
    Kind kind = Kind::Other;
    std::vector<int64_t> after;  // the places of earlier nodes
    KernelStart start;
    static auto fields(auto& r) { return std::tie(r.kind, r.after, r.start); }
  };
  Id id = 0;
  std::vector<Node> nodes;
  static auto fields(auto& r) { return std::tie(r.id, r.nodes); }
};

// As Submitted, for one kernel or a graph's replay, of which no Launch has been made yet.
struct Launched {
  int64_t number = 0;  // of its first pass
  int64_t count = 0;
  Id lane = 0;
  Id scope = 0;
  int64_t correlation = 0;
  int64_t time_ns = 0;
  Id graph = 0;
  std::vector<int64_t> awaits;  // passes of other lanes that must finish first, by how far their numbers lie back
  KernelStart start;            // of a graph, only the origin
  std::vector<Id> awaited_operations;
  static auto fields(auto& r) {
    return std::tie(r.number, r.count, r.lane, r.scope, r.correlation, r.time_ns, r.graph, r.awaits, r.start,
                    r.awaited_operations);
  }
};

// These passes were announced and will not come, as when the driver refuses a launch.
struct Withdrawn {
  int64_t number = 0;
  int64_t count = 0;
  static auto fields(auto& r) { return std::tie(r.number, r.count); }
};

// A pass has finished, and its Pass waits for its values.
struct Ran {
  int64_t number = 0;
  int64_t node = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  static auto fields(auto& r) { return std::tie(r.number, r.node, r.start_ns, r.duration_ns); }
};

// The program has waited for all of a lane's passes up to this one.
struct Reached {
  int64_t number = 0;
  Id lane = 0;
  static auto fields(auto& r) { return std::tie(r.number, r.lane); }
};

// All that had finished by then has been told.
struct Looked {
  int64_t time_ns = 0;
  bool is_last = false;           // The device has failed, or the program ends.
  bool is_in_order = false;       // Only up to the first pass, of any lane, that had not finished.
  std::vector<Id> waiting_lanes;  // whose next pass has not started
  std::vector<Id> hidden_lanes;   // on which only the end of a whole submit can be seen
  std::vector<Id> copying_lanes;  // which are in a copy or a fill
  static auto fields(auto& r) {
    return std::tie(r.time_ns, r.is_last, r.is_in_order, r.waiting_lanes, r.hidden_lanes, r.copying_lanes);
  }
};

// As capture::Halt::Failure.
struct Failed {
  std::string kind;
  std::string error;
  std::string call;
  Id device = 0;
  Id origin = 0;
  static auto fields(auto& r) { return std::tie(r.kind, r.error, r.call, r.device, r.origin); }
};

struct Event {
  std::string kind;  // as capture::Event has them
  std::string name;
  Id lane = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t bytes = 0;
  int64_t correlation = 0;
  Id scope = 0;
  Id origin = 0;
  bool is_pageable = false;
  int64_t node = 0;  // from 1, in the outline of its graph
  static auto fields(auto& r) {
    return std::tie(r.kind, r.name, r.lane, r.start_ns, r.duration_ns, r.bytes, r.correlation, r.scope, r.origin,
                    r.is_pageable, r.node);
  }
};

// A pass's hardware counters, before its Pass.
struct Counted {
  struct Counter {
    std::string name;
    double value = 0;
    static auto fields(auto& r) { return std::tie(r.name, r.value); }
  };
  int64_t number = 0;
  std::vector<Counter> counters;
  static auto fields(auto& r) { return std::tie(r.number, r.counters); }
};

// The variables of its module that a pass finds changed from their first values, before its Pass.
struct Variables {
  struct Value {
    std::string symbol;
    std::string bytes;
    static auto fields(auto& r) { return std::tie(r.symbol, r.bytes); }
  };
  int64_t number = 0;
  std::vector<Value> values;
  static auto fields(auto& r) { return std::tie(r.number, r.values); }
};

// Further stall samples of one function of a cubin. They may come before any of its kernels.
struct Stalls {
  struct Count {
    int64_t offset = 0;  // of the instruction, in the function
    std::string reason;
    int64_t samples = 0;
    static auto fields(auto& r) { return std::tie(r.offset, r.reason, r.samples); }
  };
  Id cubin = 0;
  std::string entry;
  std::vector<Count> counts;
  static auto fields(auto& r) { return std::tie(r.cubin, r.entry, r.counts); }
};

// Those of the same kind and detail add up.
struct Loss {
  // The kind that says that nothing more is recorded, which leaves the capture incomplete.
  static constexpr const char* kStopped = "stopped";

  std::string kind;
  int64_t count = 0;
  std::string detail;
  static auto fields(auto& r) { return std::tie(r.kind, r.count, r.detail); }
};

struct Notice {
  std::string text;
  static auto fields(auto& r) { return std::tie(r.text); }
};

using Record = std::variant<Device, Lane, Buffer, Code, Kernel, Launch, Scope, Pass, Submitted, Event, Values, Loss,
                            Notice, Counted, OriginScope, CallStack, Origin, Stalls, Part, IterationCount, Hold,
                            Surplus, Release, Transfer, Variables, MemoryEvents, MemoryRefusal, Function, GraphOutline,
                            Launched, Withdrawn, Ran, Reached, Looked, Failed, Communicator, Collective,
                            CollectiveLaunch, Placement, Operation, OperationEnded, IterationStart>;

}  // namespace wg::spool
