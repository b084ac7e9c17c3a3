// Where in the user's program a pass came from.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// The outermost first.
std::vector<Scope> scopes_around(const Reader& reader, const Pass& pass);

// "encoder › layers.3 › MatMul". A long list loses its middle.
std::string describe_scopes(const std::vector<Scope>& scopes);

// "model.py:41 in forward".
std::string describe(const Frame& frame);

}  // namespace wg::capture
