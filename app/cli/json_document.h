// The one JSON object that a command prints: its schema's name, its result, the lengths of its lists, and any error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace wg::cli {

// It rises only where a key goes or changes its meaning.
inline constexpr int64_t kJsonSchemaVersion = 1;
inline constexpr int64_t kDefaultJsonLimit = 1000;

// From here on, the program ends with a document even if it fails. An empty path stands for standard output.
void request_json(const std::string& path);
// Once the command line has been read. A list has at most `list_limit` entries, or with 0 any number.
void describe_json(const std::string& command, int64_t list_limit);
int64_t json_list_limit();

class Commands;
void add_schema_command(Commands& commands);

// A remark on standard error, which the document repeats.
void keep_json_message(std::string_view text);
// A piece of the document as another machine has written it.
void pass_on_json(std::string_view text);

// Completes the document, if one is due. `error` is empty where the command came to its end.
void finish_json(int exit_status, std::string_view error);

}  // namespace wg::cli
