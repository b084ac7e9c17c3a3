#include "capture/sources/import/numbered_texts.h"

#include "capture/sources/import/trace_reader.h"
#include "engine/base/utf8.h"

namespace wg::capture {

NumberedTexts::NumberedTexts() {
  database_.execute("CREATE TABLE text (number INTEGER PRIMARY KEY, value)");
  query_.emplace(database_, "SELECT value FROM text WHERE number = ?");
}

void NumberedTexts::add(int64_t number, std::string_view text) {
  database_.write("INSERT OR REPLACE INTO text VALUES (?, ?)", number, utf8_prefix(text, TraceEvent::kLongestText));
  recent_.erase(number);
}

const std::string& NumberedTexts::operator[](int64_t number) {
  constexpr size_t kMostRecentBytes = size_t{8} << 20;
  constexpr size_t kBytesPerEntry = 64;
  if (const auto found = recent_.find(number); found != recent_.end()) return found->second;
  if (recent_bytes_ > kMostRecentBytes) {
    recent_.clear();
    recent_bytes_ = 0;
  }
  std::string& text = recent_[number];
  if (query_->with(number).step()) text = query_->text(0);
  query_->reset();
  recent_bytes_ += kBytesPerEntry + text.size();
  return text;
}

}  // namespace wg::capture
