// A capture as a user's own SQL sees it.
#pragma once

#include <functional>
#include <string>

namespace wg {

// The rows as the sqlite3 shell prints them. Throws where SQLite refuses.
std::string sql(const std::string& path, const std::string& query);

// The message of the Error that it throws, or else "no error".
std::string error_of(const std::function<void()>& work);

}  // namespace wg
