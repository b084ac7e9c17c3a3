// The __constant__ and __device__ variables that a recorded pass found changed from their first values.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

// Takes a Writer's next_record().
void add_module_variable(Database& database, Id pass, const std::string& symbol, const std::string& bytes);

// Their bytes, by symbol.
std::map<std::string, std::string> module_variables(const Reader& reader, Id pass);

}  // namespace wg::capture
