// The job's own numbers for the iterations in which a partial recording begins or resumes.
#pragma once

#include <map>

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

// It takes a Writer's next_record(), and replaces an earlier number for that pass.
void state_iteration(Database& database, Id process, Id pass, int64_t number);

// By pass.
std::map<Id, int64_t> read_stated_iterations(const Reader& reader, Id process);

}  // namespace wg::capture
