#include "capture/sources/replay/bench.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "capture/sources/replay/fixed_lengths.h"
#include "engine/base/error.h"
#include "engine/gpu/cuda/cuda.h"

namespace wg::capture {
namespace {

using namespace std::chrono_literals;

// The stretches of bytes that differ, as visit(first, end).
void for_each_difference(ByteSpan before, ByteSpan after, const std::function<void(int64_t, int64_t)>& visit) {
  constexpr size_t kStride = 4096;
  for (size_t block = 0; block < before.size(); block += kStride) {
    const size_t end = std::min(block + kStride, before.size());
    if (std::memcmp(&before[block], &after[block], end - block) == 0) continue;
    for (size_t at = block; at < end; ++at) {
      const size_t first = at;
      while (at < end && before[at] != after[at]) ++at;
      if (at > first) visit(static_cast<int64_t>(first), static_cast<int64_t>(at));
    }
  }
}

std::vector<std::byte> read_all(Device& device, const BufferRange& range) {
  std::vector<std::byte> bytes;
  bytes.reserve(range.size);
  device.read(range, [&](ByteSpan piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
  return bytes;
}

int64_t distance(const Scene::Slot& slot, int64_t byte) {
  return std::max({slot.offset - byte, byte + 1 - slot.offset - slot.binding.size, int64_t{0}});
}

// `touched` is by byte of the region.
void sort_out(const Scene& scene, size_t region, std::vector<bool> touched, Outcome& outcome) {
  std::vector<const Scene::Slot*> slots;
  for (const Scene::Slot& slot : scene.slots) {
    if (slot.region != region) continue;
    slots.push_back(&slot);
    if (!slot.binding.written || slot.is_scratch) continue;
    const int64_t bits = bits_of(slot.layout.dtype);
    std::vector<bool>& written = outcome.written[&slot - scene.slots.data()];
    written.resize(element_count(slot.layout.shape));
    for (int64_t element = 0; element < std::ssize(written); ++element) {
      const auto first = touched.begin() + slot.offset + slot.place_of(element) * bits / 8;
      written[element] = std::find(first, first + divide_up(bits, 8), true) != first + divide_up(bits, 8);
    }
  }
  for (const Scene::Slot* slot : slots) {
    if (slot->binding.written) std::fill_n(touched.begin() + slot->offset, slot->binding.size, false);
  }
  std::map<int64_t, Overrun> overruns;
  for (int64_t byte = 0; byte < std::ssize(touched); ++byte) {
    if (!touched[byte]) continue;
    const Scene::Slot& slot = **std::ranges::min_element(
        slots, {}, [&](const Scene::Slot* one) { return std::pair(!one->binding.written, distance(*one, byte)); });
    ++overruns.try_emplace(slot.binding.slot, Overrun{slot.binding.slot, 0, byte - slot.offset}).first->second.bytes;
  }
  for (const auto& entry : overruns) outcome.overruns.push_back(entry.second);
}

}  // namespace

Bench::Bench(Device& device, const Scene& scene) : device_(device), scene_(scene) {
  if (device.info().api == "cuda") printed_.emplace();
  if (scene.takes_addresses()) {
    std::vector<cuda::AddressRange> ranges;
    for (const Scene::Region& region : scene.regions) ranges.push_back({region.address, region.bytes.size()});
    buffers_ = cuda::allocate_at(device, ranges).value_or(buffers_);
    has_moved_memory_ = buffers_.empty();
  }
  const auto lies_in_memory = [](const Scene::Slot& slot) {
    return slot.binding.location.kind == Location::Kind::Memory;
  };
  if (has_moved_memory_ && std::ranges::any_of(scene.slots, lies_in_memory)) {
    throw system_failure(
        "the pass's buffers hold device addresses, and those are taken in this process; another try may find them "
        "free");
  }
  while (buffers_.size() < scene.regions.size())
    buffers_.push_back(device.allocate(std::ssize(scene.regions[buffers_.size()].bytes)));
}

// A pointer may lie anywhere in a struct, and just past its tensor.
void Bench::move_addresses(std::string& arguments) const {
  for (size_t at = 0; at + sizeof(uint64_t) <= arguments.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &arguments[at], sizeof word);
    for (size_t index = 0; index < scene_.regions.size(); ++index) {
      const uint64_t offset = word - scene_.regions[index].address;
      if (offset >= scene_.regions[index].bytes.size()) continue;
      const uint64_t moved = cuda::address_of(device_, buffers_[index]) + offset;
      std::memcpy(&arguments[at], &moved, sizeof moved);
    }
  }
}

// A device may drop a write past a binding, so to catch one the binding takes in the guard behind it.
ForeignLaunch Bench::launch_of(const BoundBuffers& kernel, bool binds_guards) const {
  ForeignLaunch launch = kernel.launch;
  if (binds_guards && kernel.measures_bindings) {
    std::optional<std::string> code = with_fixed_lengths(launch);
    binds_guards = code.has_value();
    if (code) launch.code = std::move(*code);
  }
  for (ForeignBinding& binding : launch.bindings) {
    BufferRange& range = binding.range;
    if (binds_guards && range.offset + range.size == scene_.regions[range.buffer].end)
      range.size = std::max(range.size, std::min(range.size + Scene::kGuardBytes, device_.target().limits.page_bytes));
    range.buffer = buffers_[range.buffer];
  }
  if (has_moved_memory_ && launch.argument_bytes) move_addresses(*launch.argument_bytes);
  return launch;
}

std::string Bench::run_printing_shader(const BoundBuffers& kernel, const ShaderPrints& prints) {
  const BufferRange messages{device_.allocate(prints.buffer_bytes()), 0, prints.buffer_bytes()};
  device_.write(messages.buffer, 0, std::vector<std::byte>(sizeof(uint32_t)));
  for (size_t region = 0; region < buffers_.size(); ++region)
    device_.write(buffers_[region], 0, scene_.regions[region].bytes);
  ForeignLaunch launch = launch_of(kernel, false);
  launch.code = prints.printing;
  launch.bindings.push_back({messages, 0, prints.binding});
  device_.record_foreign(launch)->run();
  return prints.read(read_all(device_, messages));
}

std::vector<std::byte> Bench::poisoned(size_t region, std::optional<std::byte> poison) const {
  const Scene::Region& memory = scene_.regions[region];
  std::vector<std::byte> bytes = memory.bytes;
  if (!poison) return bytes;
  bool is_written = false;
  for (const Scene::Slot& slot : scene_.slots) {
    if (slot.region != region) continue;
    is_written |= slot.binding.written;
    if (slot.is_write_only) std::fill_n(&bytes[slot.offset], slot.binding.size, *poison);
  }
  // Past an input's end stay zeros, as robust access gives them: poison there could send an index anywhere.
  if (!is_written) return bytes;
  std::fill_n(bytes.begin(), memory.first, *poison);
  std::fill(bytes.begin() + memory.end, bytes.end(), *poison);
  return bytes;
}

Outcome Bench::try_out(const BoundBuffers& kernel, const Progress& progress) {
  const size_t count = scene_.regions.size();
  Outcome outcome{std::vector<Tensor>(scene_.slots.size()), std::vector<std::vector<bool>>(scene_.slots.size())};
  std::vector<std::vector<bool>> touched(count);
  const std::unique_ptr<Sequence> exact = device_.record_foreign(launch_of(kernel, false));
  const std::unique_ptr<Sequence> guarded = device_.record_foreign(launch_of(kernel, true));
  // No element is written with both poisons.
  for (const std::optional<std::byte> poison : {std::optional<std::byte>(), {std::byte{0x5a}}, {std::byte{0xa5}}}) {
    progress("Running the kernel", 0, 0);
    std::vector<std::vector<std::byte>> before;
    for (size_t region = 0; region < count; ++region)
      device_.write(buffers_[region], 0, before.emplace_back(poisoned(region, poison)));
    (poison ? guarded : exact)->run();
    if (std::string text = printed_ ? printed_->take() : ""; !poison) outcome.printed = std::move(text);
    for (size_t region = 0; region < count; ++region) {
      progress("Running the kernel", 0, 0);
      const std::vector<std::byte> after = read_all(device_, {buffers_[region], 0, std::ssize(before[region])});
      for_each_difference(before[region], after, [&](int64_t first, int64_t end) {
        touched[region].resize(after.size());
        std::fill(touched[region].begin() + first, touched[region].begin() + end, true);
      });
      for (size_t index = 0; !poison && index < scene_.slots.size(); ++index) {
        const Scene::Slot& slot = scene_.slots[index];
        if (slot.region != region || !slot.binding.written) continue;
        touched[region].resize(after.size());
        outcome.values[index] = slot.value_in(after);
      }
    }
  }
  for (size_t region = 0; region < count; ++region) sort_out(scene_, region, std::move(touched[region]), outcome);
  if (kernel.prints) outcome.printed = run_printing_shader(kernel, *kernel.prints);
  return outcome;
}

std::vector<std::vector<int64_t>> Bench::time(const std::vector<BoundBuffers>& kernels, const Progress& progress) {
  constexpr size_t kLeastRuns = 3;
  constexpr size_t kMostRuns = 50;
  std::vector<std::unique_ptr<Sequence>> sequences;
  for (size_t region = 0; region < buffers_.size(); ++region)
    device_.write(buffers_[region], 0, scene_.regions[region].bytes);
  for (const BoundBuffers& kernel : kernels)
    sequences.emplace_back(device_.record_foreign(launch_of(kernel, false)))->run();
  std::vector<std::vector<int64_t>> times_ns(kernels.size());
  const auto end = std::chrono::steady_clock::now() + 200ms;
  for (size_t run = 0; run < kLeastRuns || (run < kMostRuns && std::chrono::steady_clock::now() < end); ++run) {
    for (size_t index = 0; index < kernels.size(); ++index) {
      progress("Timing", 0, 0);
      for (size_t region = 0; region < buffers_.size(); ++region) {
        if (scene_.regions[region].is_read_and_written)
          device_.write(buffers_[region], 0, scene_.regions[region].bytes);
      }
      times_ns[index].push_back(sequences[index]->run().passes.at(0).duration_ns);
      if (printed_) printed_->take();
    }
  }
  return times_ns;
}

}  // namespace wg::capture
