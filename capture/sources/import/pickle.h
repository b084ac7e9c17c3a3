// Reads the plain data of a Python pickle as a stream. It runs nothing: a pickle that names any class is refused.
//
// Each list and dictionary is handed to a builder once it is whole, and only the one number that comes back is kept.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "engine/base/progress.h"

namespace wg::capture {

struct PickleValue {
  // A builder numbers its own types from FirstBuilt.
  enum Type : uint8_t { Other, Integer, Text, Open, FirstBuilt };

  uint8_t type = Other;
  int64_t number = 0;  // Of any but an integer, from 0 to 2^55.
};

class PickleBuilder {
 public:
  virtual ~PickleBuilder() = default;

  // Returns the number of a Text.
  virtual int64_t text(std::string_view text) = 0;
  // Tuples and sets are lists too.
  virtual PickleValue list(std::span<const PickleValue> items) = 0;
  // Keys and values alternate.
  virtual PickleValue dictionary(std::span<const PickleValue> items) = 0;
};

// Whether the bytes start a pickle: of protocol 2 to 5, or an older one of a dictionary, a list or a class.
bool is_pickle(std::string_view start);

// The file may be gzipped. Returns its outermost value.
PickleValue read_pickle(const std::string& path, PickleBuilder& builder, const Progress& progress);

}  // namespace wg::capture
