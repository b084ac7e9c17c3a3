// Saves a whole database as a capture. Private to the store.
#pragma once

#include "capture/store/database.h"

namespace wg::capture {

// With `force` it takes the place and the permissions of an older capture, but only once it is whole.
void save_copy(const Database& database, const std::string& path, bool force);

}  // namespace wg::capture
