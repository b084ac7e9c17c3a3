// What a capture holds, as plain values. The writer takes them and the reader gives them back.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "capture/store/location.h"
#include "engine/base/frame.h"
#include "engine/tensor/blocks.h"
#include "engine/tensor/stats.h"

namespace wg::capture {

// The writer numbers each kind of record from 1, and ignores the `id` of what it is given. 0 means none.
using Id = int64_t;

// Something that was dropped or cut short.
struct Loss {
  std::string kind;
  int64_t count = 0;
  std::string detail;
};

struct Process {
  Id id = 0;
  int64_t pid = 0;  // 0 where it is unknown.
  std::string host;
  std::optional<int64_t> rank;
  std::string command;
};

// A device as one process has opened it.
struct ProcessDevice {
  Id id = 0;
  Id process = 0;
  std::string name;
  std::string api;
  std::string driver;
};

enum class ScopeKind { Range, Module, Operator };
std::string_view name_of(ScopeKind kind);

// A node in the one tree of what the user wrote.
struct Scope {
  Id id = 0;
  Id parent = 0;
  ScopeKind kind = ScopeKind::Range;
  std::string name;  // "attention", "layers.3" or "MatMul".
  std::string path;  // Of the innermost module, which may be this scope: "model.layers.3". Empty outside any.
  Id forward = 0;    // The operator whose gradient this one computes.
  Id node = 0;       // Of an operator of a model's graph.
};

// The innermost frame first.
using Stack = std::vector<Frame>;

struct Node {
  Id id = 0;
  std::string name;
  std::string op;
  std::string module;
  std::string source;  // "model.py:41"
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct Group {
  Id id = 0;
  std::string name;
  std::string kind;
  std::string module;
  int64_t flops = 0;  // Of one execution of all its passes, as is `bytes`. 0 where unknown.
  int64_t bytes = 0;
  std::vector<Id> nodes;
};

// One value in the definition of a group: a primitive of engine/graph, applied to earlier terms. The last term is the
// group's output.
struct Term {
  std::string primitive;  // With the parameters, a Spelling.
  std::vector<int64_t> parameters;
  std::vector<int64_t> operands;  // Places among the group's terms, from 0.
  DType dtype = DType::F32;
  Shape shape;
  Id node = 0;
  std::string name;   // The model's name for the tensor; empty for a step inside a node.
  Id tensor = 0;      // Where it lies in memory: of an "input", and of the last term.
  std::string bytes;  // Of a "constant".
};

struct Extent {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
  bool operator==(const Extent&) const = default;
};

// The grid or workgroup of a launch that came without one.
inline constexpr Extent kNoExtent{0, 0, 0};

// The `api` of a kernel that stands for a span of a trace, and so may never have run on a GPU.
inline constexpr std::string_view kSpanApi = "trace";

struct Kernel {
  Id id = 0;
  std::string name;
  std::string api;
  Extent workgroup;
  std::vector<std::pair<std::string, int64_t>> properties;  // "shared_bytes", "registers", ...
  std::string entry;                                        // The entry point in its code; empty where it is unknown.
  std::map<uint32_t, std::string> constants;                // The bytes of each specialisation constant, by its id.
  std::string short_name;  // For a C++ name that may fill pages. Empty where the name itself serves.
};

struct Code {
  std::string stage;  // "glsl", "spirv", "cuda", "ptx", "cubin", ...
  std::string content;
  bool binary = false;
};

struct Buffer {
  Id id = 0;
  std::string name;
  int64_t size = 0;
};

// A tensor's place in the memory plan. It is live from its first step to its last, both included.
struct PlannedTensor {
  Id id = 0;
  std::string name;
  std::string kind;  // "input", "weight", "activation", "output" or "stats"
  DType dtype = DType::F32;
  Shape shape;
  Id buffer = 0;
  int64_t offset = 0;
  int64_t size = 0;
  int64_t first_step = 0;
  int64_t last_step = 0;
};

// A tensor of codes stands for (code - zero point) * scale.
struct Quantisation {
  // A tensor with an element for each block, or else one number for them all.
  struct Parameter {
    Id tensor = 0;
    double number = 0;
  };
  Id codes = 0;
  Parameter scales;
  Parameter zero_points;
  // These lay the scales over the codes. The tensors may hold the same elements under other shapes.
  Shape codes_shape;
  Shape scales_shape;
  Blocks blocks;
};

struct Binding {
  int64_t slot = 0;
  std::string role;  // "input", "output", "stats", "scales", "zero_points", ...
  Id buffer = 0;
  int64_t offset = 0;
  int64_t size = 0;
  Id tensor = 0;
  bool written = false;  // Whether the pass may write it. The writer sets it for the role "output".
  Location location;
  std::string name;  // The kernel's own name for it.
};

// The push constants or parameters of a pass.
struct Arguments {
  std::string bytes;
  std::vector<std::pair<std::string, std::string>> values;  // By name, as text.
  std::map<std::string, int64_t> attributes;                // What else it was started with: "cluster_x", ...
};

// A kernel at one grid in one group. Its passes are timed together, though their arguments and bindings may differ.
struct Launch {
  Id id = 0;
  Id group = 0;
  Id kernel = 0;
  std::string name;
  Extent grid;
  // Those of each pass that names none of its own. They are usually the first pass's.
  Id arguments = 0;
  Id bindings = 0;
};

enum class RunKind { Uninstrumented, Timed, Values, Recorded };
std::string_view name_of(RunKind kind);

struct Run {
  Id id = 0;
  RunKind kind = RunKind::Timed;
  int64_t duration_ns = 0;
  int64_t pass_count = 0;
};

struct Pass {
  Id id = 0;
  Id run = 0;
  int64_t step = 0;  // From 0.
  Id launch = 0;
  int64_t queue = 0;
  int64_t start_ns = 0;  // From any origin that the run's passes and labels share.
  int64_t duration_ns = 0;
  bool disturbed = false;
  int64_t correlation = 0;  // Shared with the host's call that submitted it, where that is known.
  Id scope = 0;             // The innermost.
  Id stack = 0;
  // The writer takes 0 for those of the launch, and the reader fills those in.
  Id arguments = 0;
  Id bindings = 0;
};

// A queue, a stream or a thread of the host. They are numbered from 0, and a capture need not name them.
struct Queue {
  std::string name;
  bool is_host = false;
  Id process = 0;
  Id device = 0;
};

// What takes time and is no pass.
struct Event {
  Id run = 0;
  // "copy" or "fill" on a device; "submit", "launch", "wait", "allocate", "free" or any other "call" on the host, and
  // "host" for its own work meanwhile; "pause" between two parts of a partial recording.
  std::string kind;
  std::string name;
  int64_t queue = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t bytes = 0;
  int64_t correlation = 0;
  Id scope = 0;
  Id stack = 0;
  bool is_pageable = false;  // Of a copy: whether its host memory is not pinned.
};

struct ByteRange {
  int64_t offset = 0;
  int64_t size = 0;
  bool operator==(const ByteRange&) const = default;
};

// A named range of time above the passes of a run. Depth 0 is the outermost.
struct Label {
  Id run = 0;
  std::string name;
  int64_t depth = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t queue = 0;
};

struct Decoder;
using ByteSource = std::function<void(int64_t offset, std::span<std::byte> out)>;

// The contents of a tensor, dense and row-major. Several snapshots can share one.
struct Value {
  Id id = 0;
  DType dtype = DType::F32;
  Shape shape;
  TensorStats stats;
  bool has_bytes = false;                  // Set by the writer.
  std::shared_ptr<const Decoder> decoder;  // Set by decoded(), where the bytes are codes for the elements.
  // Set by difference(), whose bytes are computed as they are read.
  std::shared_ptr<const ByteSource> source;
  bool is_guess = false;  // The type is, since the program does not state it.

  int64_t size() const { return size_in_bytes(dtype, element_count(shape)); }
};

enum class Moment { Before, After };
std::string_view name_of(Moment moment);

struct Snapshot {
  Id pass = 0;
  int64_t slot = 0;
  Moment moment = Moment::After;
  Value value;
};

enum class Severity { Note, Warning, Fault };
std::string_view name_of(Severity severity);

// A wrong value at the place where it is made, or with a lesser severity, one that is merely worth knowing of.
struct Fault {
  struct Operand {
    std::string name;
    double value = 0;
  };
  Id id = 0;
  // Faults are "nan", "inf", "mismatch", "unwritten", "overrun" or "unstable". Warnings are "near_limit", or "nan" and
  // "inf" that never leave their group. Notes are "spread": a pass that only hands a NaN or an Inf on.
  std::string kind;
  Severity severity = Severity::Fault;
  // The snapshot that shows it, and the flat index there of the first element that it touches.
  Id pass = 0;
  int64_t slot = 0;
  Moment moment = Moment::After;
  std::optional<int64_t> element;
  // Where it is made, which may be inside a fused group, in a tensor that never reaches memory.
  Id node = 0;
  std::string tensor;
  std::optional<Shape> index;
  int64_t count = 0;              // Of elements, or of bytes for an overrun. 0 where unknown.
  std::vector<Operand> operands;  // At the index.
  std::string detail;             // Sentences, as is the advice.
  std::string advice;
  std::vector<std::vector<std::string>> fixes;  // The flags of each run that the advice proposes.
};

// A pass's output against the reference. Errors are relative L2, and NaN where they were not taken.
struct Comparison {
  Id pass = 0;
  int64_t slot = 0;
  double local_error = NAN;        // The reference was fed the pass's own inputs, so this is the kernel's doing.
  double accumulated_error = NAN;  // The reference ran the user's model from the start.
  // The two references' values, or 0 where they were not kept.
  Id local_reference = 0;
  Id accumulated_reference = 0;
};

}  // namespace wg::capture
