// The command behind Python's `warpglass.record`. It is no part of the documented command line.
#pragma once

#include <string>
#include <vector>

namespace wg::cli {

inline constexpr std::string_view kRecordBlockCommand = "record-block";

// With FOLDER PROCESS LEVEL, it prints the variables that load the recorders, each ending in a zero byte.
// With FILE BUFFERS FORCE BUDGET after those, it prints a line that holds the request which opens the block. It records
// until a byte comes on standard input, and then prints the capture's path.
int record_block(const std::vector<std::string>& words);

}  // namespace wg::cli
