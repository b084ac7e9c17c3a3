// Reads an .xplane.pb, as the profilers of JAX and TensorFlow write it.
#pragma once

#include "capture/sources/import/trace_reader.h"

namespace wg::capture {

// By the first bytes of a file.
bool is_xplane(std::string_view start);

// Where it goes wrong after some planes, returns how.
std::optional<std::string> read_xplane(const std::string& path, const TraceVisitor& visit, const Progress& progress);

}  // namespace wg::capture
