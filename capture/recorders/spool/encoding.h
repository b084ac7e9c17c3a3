// The spool file: a header, and then frames that each hold a record or a piece of a buffer's bytes.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string_view>

#include "capture/recorders/spool/records.h"

namespace wg::spool {

// Each end writes its own fields in place, which works on a full disk.
struct Header {
  static constexpr int64_t kStopped = -1;
  int64_t read_up_to = 0;  // the reader's; kStopped once it wants no more
  int64_t failure = 0;     // the writer's: the errno that ended its writing
  int64_t process = 0;
  int64_t identity_bytes = 0;  // of the Identity, which lies between the header and the first frame
  int64_t is_worker = 0;       // whether its parent runs the same program, as in a pool of Python's multiprocessing
  int64_t exit_code = -1;      // written by an exit handler, so not after a signal, _exit or exec
  int64_t signal_count = 0;    // the reader's: how often it has been told to take the next iterations
};

struct Identity {
  int64_t rank = -1;  // in a distributed job
  std::vector<std::string> command;
  static auto fields(auto& r) { return std::tie(r.rank, r.command); }
};

// Beyond any data, since on SMB a lock bars others from reading its bytes.
constexpr int64_t kOwnerLockByte = int64_t{1} << 62;

struct Frame {
  static constexpr uint32_t kPiece = UINT32_MAX;
  uint32_t kind = 0;  // an index into Record, or kPiece
  uint32_t size = 0;  // of what follows
};

// A record never refers to a piece that lies further back than this, so the reader can give that space back.
constexpr int64_t kReachBytes = int64_t{2} << 30;

template <typename Field>
void encode(std::string& out, const Field& field) {
  if constexpr (std::is_scalar_v<Field>) {
    out.append(reinterpret_cast<const char*>(&field), sizeof field);
  } else if constexpr (requires { field.size(); }) {
    encode(out, static_cast<uint32_t>(field.size()));
    if constexpr (std::is_same_v<Field, std::string>) {
      out += field;
    } else {
      for (const auto& element : field) encode(out, element);
    }
  } else {
    std::apply([&](const auto&... members) { (encode(out, members), ...); }, Field::fields(field));
  }
}

// Consumes the start of `in`. Throws std::out_of_range if it is too short.
template <typename Field>
void decode(std::string_view& in, Field& field) {
  const auto require = [&](size_t size) {
    if (size > in.size()) throw std::out_of_range("a record is cut short");
  };
  if constexpr (std::is_scalar_v<Field>) {
    require(sizeof field);
    std::memcpy(&field, in.data(), sizeof field);
    in.remove_prefix(sizeof field);
  } else if constexpr (requires { field.size(); }) {
    uint32_t size = 0;
    decode(in, size);
    require(size);
    if constexpr (std::is_same_v<Field, std::string>) {
      field = in.substr(0, size);
      in.remove_prefix(size);
    } else {
      field.resize(size);
      for (auto& element : field) decode(in, element);
    }
  } else {
    std::apply([&](auto&... members) { (decode(in, members), ...); }, Field::fields(field));
  }
}

}  // namespace wg::spool
