// Numbers and text as the bytes of an index, in which small integers take little room.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <string>

#include "engine/base/error.h"

namespace wg::capture {

// Both are called with a record's fields, so one template can list them for both ways.
class Packer {
 public:
  template <typename... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  void put(int64_t number) {
    uint64_t rest = (static_cast<uint64_t>(number) << 1) ^ static_cast<uint64_t>(number >> 63);
    for (; rest >= 0x80; rest >>= 7) bytes_ += static_cast<char>(rest | 0x80);
    bytes_ += static_cast<char>(rest);
  }
  void put(double number) { put(std::bit_cast<int64_t>(number)); }
  void put(bool truth) { put(int64_t{truth ? 1 : 0}); }
  void put(const std::string& text) {
    put(int64_t{std::ssize(text)});
    bytes_ += text;
  }

  std::string bytes_;
};

// The bytes may be untrusted, so all that it gives is far from overflow, or else it throws.
class Unpacker {
 public:
  explicit Unpacker(std::string bytes) : bytes_(std::move(bytes)) {}

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (take(fields), ...);
  }
  [[gnu::always_inline]] int64_t word() {
    uint64_t bits = 0;
    for (int shift = 0;; shift += 7) {
      require(at_ < bytes_.size() && shift < 64);
      const auto byte = static_cast<uint8_t>(bytes_[at_++]);
      bits |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return static_cast<int64_t>((bits >> 1) ^ (0 - (bits & 1)));
    }
  }
  int64_t number(int64_t least, int64_t most) {
    const int64_t taken = word();
    require(taken >= least && taken <= most);
    return taken;
  }
  // Of the records that follow, each of at least that many fields.
  int64_t count(int64_t fields = 1) { return number(0, static_cast<int64_t>(bytes_.size() - at_) / fields); }
  bool is_at_end() const { return at_ == bytes_.size(); }

  static constexpr int64_t kLargest = int64_t{1} << 62;
  static void require(bool holds) {
    if (!holds) refuse();
  }

 private:
  // Apart, so that the checks are small enough to inline.
  [[noreturn, gnu::noinline]] static void refuse() {
    throw bad_input("the capture is damaged: its index is malformed");
  }

  void take(int64_t& field) { field = number(1 - kLargest, kLargest - 1); }
  void take(double& field) {
    field = std::bit_cast<double>(word());
    require(std::isfinite(field));
  }
  void take(bool& field) { field = word() != 0; }
  void take(std::string& field) {
    const auto size = static_cast<size_t>(count());
    require(size <= bytes_.size() - at_);
    field = bytes_.substr(at_, size);
    at_ += size;
  }

  std::string bytes_;
  size_t at_ = 0;
};

}  // namespace wg::capture
