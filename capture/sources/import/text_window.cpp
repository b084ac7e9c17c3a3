#include "capture/sources/import/text_window.h"

#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace wg::capture {

TextWindow::TextWindow(const std::string& path, const Progress& progress)
    : file_(path), path_(path), progress_(progress) {
  read_piece();
  detect_encoding();
  transcode();
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text_.starts_with(kByteOrderMark)) position_ = kByteOrderMark.size();
}

int TextWindow::load(size_t ahead) {
  constexpr size_t kLongestValue = size_t{64} << 20;
  if (ahead > kLongestValue) throw bad_input("{} holds a value of over 64 MiB, from byte {}", path_, offset());
  text_.erase(0, position_);
  dropped_ += std::exchange(position_, 0);
  while (ahead >= text_.size() && read_piece()) transcode();
  return ahead < text_.size() ? static_cast<unsigned char>(text_[ahead]) : kEnd;
}

bool TextWindow::read_piece() {
  constexpr size_t kPieceBytes = size_t{1} << 16;
  const size_t kept = undecoded_.size();
  undecoded_.resize(kept + kPieceBytes);
  const size_t count = file_.read(std::span(undecoded_).subspan(kept));
  undecoded_.resize(kept + count);
  if (count > 0) progress_("Reading the trace", file_.position(), file_.size());
  return count > 0;
}

// JSON starts with an ASCII character or a byte-order mark, so only the right encoding gives one.
void TextWindow::detect_encoding() {
  for (const size_t unit_bytes : {4, 2}) {
    for (const bool is_big_endian : {false, true}) {
      unit_bytes_ = unit_bytes;
      is_big_endian_ = is_big_endian;
      const char32_t first = undecoded_.size() >= unit_bytes ? unit_at(0) : 0;
      if (first == 0xFEFF || (first > 0 && first < 0x80)) return;
    }
  }
  unit_bytes_ = 1;
}

char32_t TextWindow::unit_at(size_t at) const {
  char32_t unit = 0;
  for (size_t i = 0; i < unit_bytes_; ++i)
    unit = unit << 8U | static_cast<unsigned char>(undecoded_[at + (is_big_endian_ ? i : unit_bytes_ - 1 - i)]);
  return unit;
}

void TextWindow::transcode() {
  if (unit_bytes_ == 1) {
    text_ += undecoded_;
    undecoded_.clear();
    return;
  }
  size_t at = 0;
  for (; at + unit_bytes_ <= undecoded_.size(); at += unit_bytes_) {
    char32_t code = unit_at(at);
    if (is_high_surrogate(code)) {
      if (at + 2 * unit_bytes_ > undecoded_.size()) break;
      if (const char32_t low = unit_at(at + unit_bytes_); is_low_surrogate(low)) {
        code = from_surrogates(code, low);
        at += unit_bytes_;
      }
    }
    append_utf8(text_, code);
  }
  undecoded_.erase(0, at);
}

}  // namespace wg::capture
