// Sorts any number of small records in a fixed amount of memory. What does not fit goes to a temporary file.
#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "engine/base/descriptor.h"

namespace wg::capture {

// Texts and plain values as bytes, for this process alone to read back.
class RecordBytes {
 public:
  template <typename... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }
  std::string_view text() const { return {bytes_.data(), used_}; }
  void clear() { used_ = 0; }

 private:
  void append(const void* bytes, size_t size) {
    if (used_ + size >= bytes_.size()) bytes_.resize(used_ + size + (size_t{1} << 16));
    std::memcpy(bytes_.data() + used_, bytes, size);
    used_ += size;
  }
  template <typename Field>
  void put(const Field& field) {
    static_assert(std::is_trivially_copyable_v<Field>);
    append(&field, sizeof field);
  }
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    append(text.data(), text.size());
  }

  std::vector<char> bytes_;
  size_t used_ = 0;
};

// Takes them in the order in which they were added.
class RecordFields {
 public:
  explicit RecordFields(const char* bytes) : next_(bytes) {}

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (take(fields), ...);
  }

 private:
  template <typename Field>
  void take(Field& field) {
    std::memcpy(&field, next_, sizeof field);
    next_ += sizeof field;
  }
  void take(std::string& text) {
    uint32_t size = 0;
    take(size);
    text.clear();
    text.append(next_, size);
    next_ += size;
  }

  const char* next_;
};

class RecordSorter {
 public:
  using Key = std::array<int64_t, 2>;
  static constexpr size_t kUsualBytes = size_t{8} << 20;

  explicit RecordSorter(size_t memory_bytes = kUsualBytes) : memory_bytes_(memory_bytes) {}

  // Starts a record, whose fields are then added to the result.
  RecordBytes& add(const Key& key);

  // In order of key, and of adding where keys are equal. Nothing may be added meanwhile.
  void for_each(const std::function<void(const Key&, RecordFields)>& visit);

 private:
  struct Entry {
    Key key;
    uint32_t offset = 0;
    uint32_t size = 0;
  };
  class RunCursor;

  void close_last();
  void sort();
  void spill();

  size_t memory_bytes_;
  std::vector<Entry> entries_;
  RecordBytes bytes_;
  bool is_last_open_ = false;  // Whether the last entry still lacks its size.
  Descriptor file_;
  std::vector<int64_t> run_ends_;  // In the file, which holds sorted runs one after another.
};

}  // namespace wg::capture
