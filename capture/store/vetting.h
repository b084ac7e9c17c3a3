// What an untrusted database must pass before any table is read.
#pragma once

#include "capture/store/database.h"

namespace wg::capture {

// Refuses a schema that runs code, and a small file with any damaged page. In a large one, damage shows when it is
// read.
const Database& vetted(const Database& database);

// This process has just written the capture, so its pages are not checked each time it is opened here.
void note_own_capture(const std::string& path);

}  // namespace wg::capture
