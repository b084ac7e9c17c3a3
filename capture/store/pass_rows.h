// Reads passes with their contexts. Private to the store.
#pragma once

#include "capture/store/catalog.h"

namespace wg::capture {

// From one id to another, both included, in order.
void read_passes(const Database& database, const Catalog& catalog, Id first, Id last,
                 const std::function<void(const Pass&)>& visit);

}  // namespace wg::capture
