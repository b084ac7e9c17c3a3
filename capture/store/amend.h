// Changes what a finished capture says of its origin.
#pragma once

#include <string>
#include <vector>

namespace wg::capture {

// The capture must have been opened by a Reader, which refuses a schema that would run code here. A log
// beside it is folded in.
void amend_info(const std::string& path, const std::vector<std::pair<std::string, std::string>>& info);

}  // namespace wg::capture
