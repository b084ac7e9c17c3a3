// The file that a recorded kernel's stage "source" was read from, as the line tables of its cubin name it.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

// Takes a Writer's next_record().
void set_source_path(Database& database, Id kernel, const std::string& path);

// Empty for a kernel whose source was not read from a file.
std::string source_path(const Reader& reader, Id kernel);

}  // namespace wg::capture
