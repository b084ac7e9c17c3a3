// What an untrusted database must pass before any table is read. Private to the store.
#pragma once

#include "capture/store/database.h"

namespace wg::capture {

// Refuses a schema that runs code, and a small file with any damaged page. In a large one, damage shows when it is
// read.
const Database& vetted(const Database& database);

}  // namespace wg::capture
