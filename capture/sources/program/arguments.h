// A launch's argument bytes, as named values.
#pragma once

#include "capture/recorders/spool/records.h"
#include "capture/store/records.h"

namespace wg::capture {

// Parameters that lie past the bytes are left out. With none, the bytes are shown as they are.
Arguments decode_arguments(const std::vector<spool::Parameter>& parameters, const std::string& bytes);

}  // namespace wg::capture
