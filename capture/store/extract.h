// Writes one pass, with its code, inputs and outputs, as a small capture of its own.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

// The pass becomes pass 1. A pass of a timed run is taken from the run that holds its values.
void extract_pass(const Reader& reader, Id pass, const std::string& output, bool force, const Progress& progress);

// The tables that extract_pass knows, whether it copies from them or not.
std::vector<std::string> tables_known_to_extract();

}  // namespace wg::capture
