// Reads events: those with rows of their own, and the host's calls that passes hold. Private to the store.
#pragma once

#include <functional>

#include "capture/store/database.h"
#include "capture/store/records.h"

namespace wg::capture {

// The run's passes lie from one id to the other.
void read_events(const Database& database, Id run, Id first_pass, Id last_pass,
                 const std::function<void(const Event&)>& visit);

}  // namespace wg::capture
