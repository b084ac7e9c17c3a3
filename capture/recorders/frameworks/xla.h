// Turns the NVTX ranges of XLA, which runs JAX, into operators with their source lines.
#pragma once

#include <string_view>

namespace wg::frameworks {

// The texts are NVTX's registered strings, so they last. Each may be null.
struct XlaPayload {
  const char* hlo = nullptr;
  const char* called_hlo = nullptr;  // the body of a fusion
  const char* source_locations = nullptr;
};

bool is_xla_range(std::string_view title);
void open_xla_range(std::string_view title, const XlaPayload& payload);
// The innermost of this thread.
void close_xla_range();

}  // namespace wg::frameworks
