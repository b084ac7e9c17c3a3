// What a compute entry point takes and touches, read from its SPIR-V.
#pragma once

#include <array>
#include <map>
#include <span>

#include "capture/recorders/spool/records.h"

namespace wg::layer {

// A descriptor binding that the entry point uses, or a push constant that it may use as a device address.
struct Port {
  bool is_address = false;
  uint32_t set = 0;
  uint32_t binding = 0;  // or the address's offset
  bool is_array = false;
  uint32_t length = 1;  // 0 where the code does not say
  std::string name;
  std::string dtype;  // empty where it is unknown or mixed
  bool is_guess = false;
  bool is_uniform = false;
  bool is_read = false;
  bool is_written = false;
};

struct Reflection {
  bool is_readable = false;
  spool::Extent workgroup;
  std::string constants;  // a line for each specialisation constant: "ID NAME = VALUE (HEXBYTES)"
  std::vector<spool::Parameter> parameters;
  uint32_t push_bytes = 0;
  std::vector<Port> ports;  // by set and binding, and then the addresses
  bool has_hidden_pointers = false;
};

using Specialisation = std::map<uint32_t, std::string>;  // bytes by constant id

// It takes any words at all, and skips instructions that it does not know.
Reflection reflect(std::span<const uint32_t> spirv, std::string_view entry, const Specialisation& specialisation);

}  // namespace wg::layer
