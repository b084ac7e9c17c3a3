// Hashes, and a table by hash whose memory is bounded.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace wg::frameworks {

using Hash = uint64_t;

// The finaliser of SplitMix64.
inline Hash mix(Hash hash, uint64_t word) {
  hash = (hash ^ word) + 0x9e3779b97f4a7c15 + (hash << 6);
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  return hash ^ (hash >> 31);
}

inline Hash mix(Hash hash, const void* address) { return mix(hash, reinterpret_cast<uintptr_t>(address)); }
inline Hash mix(Hash hash, std::string_view text) { return mix(hash, std::hash<std::string_view>()(text)); }

// It keeps at least the kGeneration values that were used last, and at most twice as many.
template <typename Value, size_t kGeneration = 32768>
class Cache {
 public:
  // Null for an unknown key. The pointer is valid until the next call.
  Value* find(Hash key) {
    if (Value* found = newer_.find(key)) return found;
    Value* old = older_.find(key);
    return old != nullptr ? &put(key, std::move(*old)) : nullptr;
  }

  Value& put(Hash key, Value value) {
    if (newer_.size() >= kGeneration) older_ = std::exchange(newer_, {});
    return newer_.put(key, std::move(value));
  }

  // `make` may use the cache.
  template <typename Make>
  Value& find_or(Hash key, const Make& make) {
    Value* found = find(key);
    return found != nullptr ? *found : put(key, make());
  }

 private:
  // Open addressing. The program's work between two lookups empties the processor's cache, and std::unordered_map
  // would miss it three times for each.
  class Table {
   public:
    size_t size() const { return size_; }

    Value* find(Hash key) {
      Slot& slot = slot_for(key);
      return slot.is_used ? &slot.value : nullptr;
    }

    Value& put(Hash key, Value value) {
      if (2 * size_ >= slots_.size()) {
        for (Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
          if (slot.is_used) slot_for(slot.key) = std::move(slot);
        }
      }
      Slot& slot = slot_for(key);
      size_ += slot.is_used ? 0 : 1;
      slot = {key, true, std::move(value)};
      return slot.value;
    }

   private:
    struct Slot {
      Hash key = 0;
      bool is_used = false;
      Value value{};
    };

    Slot& slot_for(Hash key) {
      for (size_t place = mix(0, key);; ++place) {
        Slot& slot = slots_[place & (slots_.size() - 1)];
        if (!slot.is_used || slot.key == key) return slot;
      }
    }

    std::vector<Slot> slots_ = std::vector<Slot>(2);  // a power of two, and at most half full
    size_t size_ = 0;
  };

  Table newer_;
  Table older_;
};

}  // namespace wg::frameworks
