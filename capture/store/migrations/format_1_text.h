// Reads what format 1 kept only as text for people.
#pragma once

#include "capture/store/records.h"

namespace wg::capture::format_1 {

// The words of a command line that was quoted for a shell.
std::vector<std::string> words_of(std::string_view line);

// From "set 0, binding 1[2]", "push constants +8" or "argument 2 +16".
Location location_of(const std::string& place);

// From "model.py:41". Empty for an empty text.
Stack stack_of(const std::string& source);

// From lines of "ID NAME = VALUE (HEXBYTES)".
std::map<uint32_t, std::string> constants_of(std::string_view listing);

// From a Vulkan kernel's name, "MODULE:ENTRY" or "ENTRY_HASH". Empty where the name does not tell.
std::string entry_point_of(const std::string& kernel_name);

// The flags that a fault's advice proposes.
std::vector<std::vector<std::string>> fixes_of(std::string_view advice);

// From "process 2, stream 7". A queue with no such prefix is the first process's.
int64_t process_number_of(const std::string& queue_name);

}  // namespace wg::capture::format_1
