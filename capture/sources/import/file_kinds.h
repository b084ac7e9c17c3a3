// Tells other tools' files apart by their first bytes. For those that cannot be imported, it knows what to do instead.
#pragma once

#include "capture/sources/import/trace_reader.h"
#include "engine/base/error.h"

namespace wg::capture {

// Reads a trace of any format. Throws where it is none. Where it only goes wrong part of the way, returns how.
std::optional<std::string> read_any_trace(const std::string& path, const TraceVisitor& visit, const Progress& progress);

// For an SQLite database that is no export of Nsight Systems. The tables' names are in lower case.
Error refusal_of_database(const std::string& path, const std::vector<std::string>& tables);

}  // namespace wg::capture
