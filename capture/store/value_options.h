// Which of the buffers' contents a source keeps.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace wg::capture {

enum class Keep { None, Stats, All };

struct ValueOptions {
  Keep keep = Keep::All;
  int64_t budget_bytes = int64_t{2} << 30;
  std::vector<std::string> only;  // globs of node, module, kernel, label and tensor names
  bool stops_on_fault = false;
};

}  // namespace wg::capture
