// Reads a list of arguments back.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;

Arguments read_arguments(const Database& database, Id list);
// Quicker, for the one thread that writes.
Arguments read_arguments(Database& database, Id list);

}  // namespace wg::capture
