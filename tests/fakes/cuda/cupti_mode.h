// Which of the awkward ways that cupti.cpp lists the stand-in libcupti is to behave in.
#pragma once

#include <cstdlib>
#include <string_view>

namespace wg::fake {

inline bool is_cupti_mode(std::string_view mode) {
  static const char* const given = std::getenv("FAKE_CUPTI");
  return given != nullptr && mode == given;
}

}  // namespace wg::fake
