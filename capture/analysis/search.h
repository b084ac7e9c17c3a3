// Finds groups, nodes, kernels and tensors by a part of their names.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

struct SearchHit {
  // "group", "node", "kernel", "tensor", or "fused": a tensor that its group never stores. Where slots hold no tensors,
  // "binding" and "buffer".
  std::string_view kind;
  std::string name;
  Id launch = 0;                // The first that has it.
  std::optional<int64_t> slot;  // Of a stored tensor, a binding or a buffer.
};

// Whatever no launch uses is left out. ASCII letters match in either case.
std::vector<SearchHit> search_names(const Reader& reader, std::string_view text, size_t limit);

// The tensor's last writer, or else its first reader.
std::optional<TensorUse> origin_of(const Reader& reader, Id tensor);

}  // namespace wg::capture
