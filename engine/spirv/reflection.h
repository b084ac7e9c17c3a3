// What a compute entry point takes and touches, read from its SPIR-V.
#pragma once

#include "engine/spirv/module.h"

namespace wg::spirv {

using Extent = std::array<int64_t, 3>;

// A way in which the entry point reaches memory.
struct Port {
  enum class Kind {
    Descriptor,
    PushedAddress,  // `binding` is its offset in the push constants
    LoadedAddress,  // it lies in a buffer; `binding` is the id of its load, or 0 for all addresses of no known origin
  };

  Kind kind = Kind::Descriptor;
  uint32_t set = 0;
  uint32_t binding = 0;
  bool is_array = false;
  uint32_t length = 1;  // 0 where the code does not say
  std::string name;
  std::string dtype;      // as declared; empty where it is unknown or mixed
  bool is_guess = false;  // declarations disagree
  bool is_uniform = false;
  bool is_image = false;
  // These count all of the code, whether a launch can reach it or not.
  bool is_read = false;
  bool is_written = false;
  bool is_unclear = false;  // an instruction that is not known takes it
};

// A run of push constants of one scalar type.
struct Parameter {
  std::string name;
  std::string dtype;  // or "pointer"
  int64_t offset = 0;
  int64_t size = 0;
};

// A specialisation constant, with the value that it was given.
struct Constant {
  uint32_t id = 0;
  std::string name;
  std::string value;
  std::string bytes;
};

struct Reflection {
  uint32_t function = 0;  // 0 where the module has no such entry point
  Extent workgroup{1, 1, 1};
  std::vector<Constant> constants;
  std::vector<Parameter> parameters;
  uint32_t push_bytes = 0;
  std::vector<Port> ports;  // in the order of their kinds; descriptors by set and binding
  // By the id of a pointer or an image: the ports that it may belong to.
  std::multimap<uint32_t, size_t> ports_of_pointers;

  bool loads_addresses() const;
  bool writes_through_loaded_address() const;
};

// It takes any words at all, and skips instructions that it does not know.
Reflection reflect(const Module& module, std::string_view entry);

// For people to read, a line for each: "ID NAME = VALUE (HEXBYTES)".
std::string describe(const std::vector<Constant>& constants);

}  // namespace wg::spirv
