// Where in the user's program a pass came from.
#pragma once

#include <unordered_map>

#include "capture/store/reader.h"

namespace wg::capture {

// The outermost first.
std::vector<Scope> scopes_around(const Reader& reader, const Pass& pass);

// "encoder › layers.3 › MatMul". A long list loses its middle.
std::string describe_scopes(const std::vector<Scope>& scopes);

// "model.py:41 in forward".
std::string describe(const Frame& frame);

// The line that a user would change: the innermost frame outside frameworks, generated code and system libraries.
class SourceLines {
 public:
  explicit SourceLines(const Reader& reader) : reader_(reader) {}

  // As describe() gives it, or empty. It lives as long as this object.
  const std::string& of(Id stack);

 private:
  const Reader& reader_;
  std::unordered_map<Id, std::string> lines_;
};

}  // namespace wg::capture
