// Where in the user's program a pass came from. A recorder sends each of these once, and many passes name it.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace wg::spool {

// A range, module or operator of a framework. Unlike a label, it has no span of time.
struct OriginScope {
  enum class Kind : uint8_t { Range, Module, Operator };
  int64_t id = 0;
  int64_t parent = 0;
  int64_t forward = 0;  // the operator whose gradient this one computes
  Kind kind = Kind::Range;
  std::string name;
  std::string path;  // of the innermost module
  static auto fields(auto& r) { return std::tie(r.id, r.parent, r.forward, r.kind, r.name, r.path); }
};

// A line of source, or else a return address in the ELF file `file`, which `warpglass record` turns into one.
struct CallSite {
  std::string file;
  int64_t line = 0;
  std::string function;
  uint64_t address = 0;  // as the file numbers it; 0 for a line of source
  static auto fields(auto& r) { return std::tie(r.file, r.line, r.function, r.address); }
};

struct CallStack {
  int64_t id = 0;
  std::vector<CallSite> sites;  // the innermost first
  static auto fields(auto& r) { return std::tie(r.id, r.sites); }
};

struct OperatorValue {
  std::string name;
  std::string text;
  static auto fields(auto& r) { return std::tie(r.name, r.text); }
};

struct Origin {
  int64_t id = 0;
  int64_t scope = 0;  // the innermost OriginScope
  int64_t stack = 0;
  std::vector<OperatorValue> values;  // of the innermost operator, such as its inputs' shapes
  static auto fields(auto& r) { return std::tie(r.id, r.scope, r.stack, r.values); }
};

}  // namespace wg::spool
