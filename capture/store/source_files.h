// The user's files in a recording: the one that a kernel's stage "source" was read from, and those that stacks name.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

inline constexpr int64_t kLongestSourceText = int64_t{1} << 20;

// These take a Writer's next_record().
void set_source_path(Database& database, Id kernel, const std::string& path);
void add_source_text(Database& database, const std::string& path, std::string_view text);

// Empty for a kernel whose source was not read from a file.
std::string source_path(const Reader& reader, Id kernel);
// By the path that frames give.
std::optional<std::string> source_text(const Reader& reader, const std::string& path);

bool has_stacks(const Reader& reader);
// Of any kernel, at any stage.
bool has_code(const Reader& reader);

}  // namespace wg::capture
