// The table of texts to which a file's records refer by number. It may be of any size.
#pragma once

#include <optional>

#include "capture/store/database.h"

namespace wg::capture {

class NumberedTexts {
 public:
  NumberedTexts();

  void add(int64_t number, std::string_view text);
  // Empty for an unknown number. It is valid until the next call.
  const std::string& operator[](int64_t number);

 private:
  Database database_;
  std::optional<Statement> query_;
  std::unordered_map<int64_t, std::string> recent_;
  size_t recent_bytes_ = 0;
};

}  // namespace wg::capture
