// Which views have nothing to show of a capture, as far as can be told before they are opened.
#pragma once

#include "views/common/session.h"

namespace wg {

// A sentence on why, or nothing for a view that has something to show.
QString why_empty(const QString& view, const OpenCapture& capture);

}  // namespace wg
