// A place in the user's program, and values that may be unknown or not finite, as JSON.
#pragma once

#include <cmath>

#include "app/cli/output.h"
#include "capture/analysis/values/site.h"

namespace wg::cli {

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// JSON has no word for these, and null would not tell them apart.
inline Json number_or_name(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf");
}

inline Json with_site(const Json& object, const capture::PassSite& site) {
  return object.with({{"scope", text_or_null(site.scope)},
                      {"source", text_or_null(site.source)},
                      {"iteration", site.iteration ? Json(*site.iteration) : Json()},
                      {"backward", site.is_backward}});
}

}  // namespace wg::cli
