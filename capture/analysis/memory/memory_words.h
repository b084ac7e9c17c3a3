// What users are told of leaks and of out-of-memory errors.
#pragma once

#include "capture/analysis/findings.h"
#include "capture/analysis/memory/out_of_memory.h"

namespace wg::capture {

// With its process, where there are several.
std::string describe_device(const Reader& reader, Id id);

// "Out of memory: 2.00 GiB was asked for at train.py:63".
std::string headline(const OutOfMemory& error);
// Sentences on what was live, what the pool could not use, and what the device had left. Each may be empty.
std::string describe_live(const OutOfMemory& error);
std::string describe_fragmentation(const OutOfMemory& error);
std::string describe_room(const OutOfMemory& error);
// Those three together.
std::string describe(const OutOfMemory& error);
std::string advice_on(const OutOfMemory& error);

// "train.py:61 leaks 32.0 MiB an iteration".
std::string headline(const GrowingLine& line);
std::string describe(const GrowingLine& line);

// The few that are worth a warning.
std::vector<GrowingLine> find_large_leaks(const Reader& reader);

// Of the kinds "out_of_memory", "leak" and "memory". It reads a bounded number of allocations, unless memory ran out.
std::vector<Finding> list_memory_findings(const Reader& reader);

}  // namespace wg::capture
