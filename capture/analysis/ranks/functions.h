// What the name of a collective's function says of it.
#pragma once

#include <string_view>

#include "capture/store/collectives.h"

namespace wg::capture {

// Each rank needs data from every other, so they all end together.
inline bool ends_together(std::string_view function) {
  return function == "AllReduce" || function == "AllGather" || function == "ReduceScatter" || function == "AllToAll";
}

// Whether two ranks' calls can be one only if they overlap in time. The sender of a small message need not wait for its
// receiver, but with no communicator, nothing else ties the two together.
inline bool must_overlap(std::string_view function, SequenceSource source) {
  return source == SequenceSource::Guessed ? function != "Broadcast" && function != "Reduce" : ends_together(function);
}
// For the errors of clocks.
inline constexpr int64_t kOverlapSlackNs = 200'000;

// It is made of sends and receives, so ranks may differ in its name and its bytes.
inline bool is_point_to_point(std::string_view function) {
  return function == "Send" || function == "Recv" || function == "SendRecv" || function == "AllToAll" ||
         function == "Gather" || function == "Scatter";
}

}  // namespace wg::capture
