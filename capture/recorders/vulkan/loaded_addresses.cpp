#include "capture/recorders/vulkan/loaded_addresses.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace wg::layer {
namespace {

constexpr size_t kMostFound = 256;
constexpr int64_t kMostWordsSearched = int64_t{1} << 22;
// Each found slot runs to the end of its buffer, so many in one large buffer would be read over and over.
constexpr int64_t kMostFoundBytes = 2 * spool::Request::kMostPassBytes;

bool is_loaded(const spirv::Port& port) { return port.kind == spirv::Port::Kind::LoadedAddress; }

class Search {
 public:
  Search(const FinishedPass& pass, std::vector<CopiedSlot>& slots)
      : pass_(pass), slots_(slots), first_found_(slots.size()) {
    for (size_t slot = 0; slot < slots.size(); ++slot) todo_.emplace_back(slot, slots[slot].ports.front());
    for (size_t port = 0; port < pass.reflection.ports.size(); ++port) {
      if (is_loaded(pass.reflection.ports[port])) sources_[port] = pass.code.sources_of(port);
    }
  }

  const Gap* run() {
    for (size_t next = 0; next < todo_.size(); ++next) search_slot(todo_[next].first, todo_[next].second);
    for (const auto& [port, sources] : sources_) {
      const bool is_untraced = pass_.reflection.ports[port].binding == 0;
      if (is_untraced && !resolved_.contains(port)) gap_ = &kLoadedAddresses;
    }
    for (const ReachableCopy& reachable : pass_.detail.reachable) add_if_changed(reachable);
    return gap_;
  }

 private:
  void search_slot(size_t slot, size_t through) {
    for (const auto& [port, sources] : sources_) {
      // Where the code does not say where an address came from, any word that the pass reads may be it.
      const bool is_untraced = pass_.reflection.ports[port].binding == 0 || !pass_.code.is_traced();
      if (is_untraced && pass_.reflection.ports[through].is_read) search_bytes(slot, {0, INT64_MAX, 4}, port, false);
      for (const spirv::AddressSource& source : sources) {
        if (source.port == through) search_bytes(slot, source.offsets, port, true);
      }
    }
  }

  void search_bytes(size_t slot, const spirv::Range& offsets, size_t port, bool is_sure) {
    const std::span<const std::byte> bytes = slots_[slot].before;
    if (slots_[slot].gap != nullptr && offsets.high >= std::ssize(bytes)) gap_ = &kLoadedAddresses;
    const int64_t last = std::min<int64_t>(offsets.high, std::ssize(bytes) - int64_t{sizeof(uint64_t)});
    for (int64_t offset = offsets.low; offset <= last; offset += std::max<int64_t>(offsets.step, 1)) {
      if (--words_left_ < 0) return void(gap_ = &kManyAddresses);
      uint64_t address = 0;
      std::memcpy(&address, &bytes[offset], sizeof address);
      if (address != 0) add_address(address, port, is_sure);
    }
  }

  void add_address(uint64_t address, size_t port, bool is_sure) {
    const std::vector<ReachableCopy>& all = pass_.detail.reachable;
    auto reachable = std::ranges::upper_bound(all, address, {}, [](const auto& one) { return one.buffer->address; });
    if (reachable != all.begin() && address - (--reachable)->buffer->address < uint64_t(reachable->buffer->size) &&
        !reachable->buffer->is_gone())
      return add(reachable->buffer, static_cast<int64_t>(address - reachable->buffer->address), port, is_sure);
    if (const Range range = pass_.addresses.find(address); range.resource)
      return add(range.resource, range.offset, port, is_sure);
  }

  void add(const std::shared_ptr<Resource>& buffer, int64_t offset, size_t port, bool is_sure) {
    const auto [entry, is_new] = found_.try_emplace({buffer.get(), offset}, slots_.size());
    if (is_new && slots_.size() - first_found_ >= kMostFound) {
      found_.erase(entry);
      gap_ = &kManyAddresses;
      return;
    }
    if (is_new) slots_.push_back(make_slot(buffer, offset));
    CopiedSlot& copied = slots_[entry->second];
    if (std::ranges::count(copied.ports, port) > 0) return;
    const spirv::Port& added = pass_.reflection.ports[port];
    copied.ports.push_back(port);
    copied.is_sure &= is_sure;
    copied.slot.is_read |= added.is_read;
    if (is_new || (added.is_written && !copied.slot.port->is_written)) copied.slot.port = &added;
    if (added.is_written) copied.after = bytes_of(buffer, &Copy::after, offset, std::ssize(copied.before));
    resolved_.insert(port);
    todo_.emplace_back(entry->second, port);
  }

  const Copy* copy_of(const std::shared_ptr<Resource>& buffer) const {
    const auto found = std::ranges::find(pass_.detail.reachable, buffer, &ReachableCopy::buffer);
    return found == pass_.detail.reachable.end() ? nullptr : &found->copy;
  }

  std::span<const std::byte> bytes_of(const std::shared_ptr<Resource>& buffer, std::optional<Place> Copy::*moment,
                                      int64_t offset, int64_t most) const {
    const Copy* copy = copy_of(buffer);
    if (copy == nullptr || !(copy->*moment) || offset >= (copy->*moment)->size) return {};
    const std::span<const std::byte> rest = pass_.results.bytes(*(copy->*moment)).subspan(offset);
    return rest.first(std::min(std::ssize(rest), most));
  }

  CopiedSlot make_slot(const std::shared_ptr<Resource>& buffer, int64_t offset) {
    CopiedSlot copied;
    copied.slot.element = slots_.size() - first_found_;
    copied.slot.range = {.resource = buffer, .offset = offset, .size = buffer->size - offset};
    copied.before = bytes_of(buffer, &Copy::before, offset, bytes_left_);
    bytes_left_ -= std::ssize(copied.before);
    const Copy* copy = copy_of(buffer);
    if (std::ssize(copied.before) < copied.slot.range.size)
      copied.gap = copy == nullptr ? &kBoundLate : copy->gap != nullptr ? copy->gap : &kCut;
    return copied;
  }

  // An address can also be worked out, or lead backwards.
  void add_if_changed(const ReachableCopy& reachable) {
    const Resource& buffer = *reachable.buffer;
    if (!reachable.copy.after || buffer.is_gone()) return;
    const std::span<const std::byte> before = pass_.results.bytes(*reachable.copy.before);
    const std::span<const std::byte> after = pass_.results.bytes(*reachable.copy.after);
    if (std::memcmp(before.data(), after.data(), before.size()) == 0) return;
    const int64_t changed = buffer.memory_offset + (std::ranges::mismatch(before, after).in1 - before.begin());
    const bool is_explained = std::ranges::any_of(slots_, [&](const CopiedSlot& copied) {
      const Range& range = copied.slot.range;
      const int64_t into = changed - range.resource->memory_offset - range.offset;
      return copied.slot.port->is_written && range.resource->memory == buffer.memory && into >= 0 && into < range.size;
    });
    for (const auto& [port, sources] : sources_) {
      if (!is_explained && pass_.reflection.ports[port].is_written) add(reachable.buffer, 0, port, false);
    }
  }

  const FinishedPass& pass_;
  std::vector<CopiedSlot>& slots_;
  const size_t first_found_;
  std::map<size_t, std::vector<spirv::AddressSource>> sources_;  // by the port of each loaded address
  std::vector<std::pair<size_t, size_t>> todo_;                  // slots, each with a port that leads to it
  std::map<std::pair<const Resource*, int64_t>, size_t> found_;  // slots by buffer and offset
  std::set<size_t> resolved_;                                    // ports
  int64_t words_left_ = kMostWordsSearched;
  int64_t bytes_left_ = kMostFoundBytes;
  const Gap* gap_ = nullptr;
};

}  // namespace

const Gap* follow_addresses(const FinishedPass& pass, std::vector<CopiedSlot>& slots) {
  return Search(pass, slots).run();
}

}  // namespace wg::layer
