#include "capture/analysis/neighbours.h"

#include <map>

namespace wg::capture {
namespace {

bool overlap(const Binding& one, const Binding& other) {
  return one.buffer != 0 && one.buffer == other.buffer && one.offset < other.offset + other.size &&
         other.offset < one.offset + one.size;
}

std::optional<PassSlot> nearest_use(const Reader& reader, const Timeline& timeline, const PassSlot& from,
                                    int direction) {
  int64_t work_left = 250'000;
  const std::vector<TimelinePass>& passes = timeline.passes();
  for (int64_t i = from.pass - passes.data() + direction; i >= 0 && i < std::ssize(passes) && work_left > 0;
       i += direction) {
    const std::vector<Binding>& bindings = reader.launch(passes[i].launch).bindings;
    work_left -= std::ssize(bindings) + 1;
    for (const Binding& binding : bindings) {
      if (overlap(binding, *from.binding) && (direction < 0 ? binding.written : binding.role != "output"))
        return PassSlot{&passes[i], &binding};
    }
  }
  return std::nullopt;
}

// By kernel id.
std::vector<bool> namesakes_of(const Reader& reader, Id kernel) {
  std::vector<bool> is_namesake(reader.kernels().size() + 1);
  for (const Kernel& other : reader.kernels()) is_namesake[other.id] = other.name == reader.kernel(kernel).name;
  return is_namesake;
}

}  // namespace

std::optional<PassSlot> last_writer(const Reader& reader, const Timeline& timeline, const PassSlot& from) {
  return nearest_use(reader, timeline, from, -1);
}

std::optional<PassSlot> next_reader(const Reader& reader, const Timeline& timeline, const PassSlot& from) {
  return nearest_use(reader, timeline, from, 1);
}

const TimelinePass* next_of_kernel(const Reader& reader, const Timeline& timeline, const TimelinePass& from,
                                   int direction) {
  const std::vector<bool> is_namesake = namesakes_of(reader, reader.launch(from.launch).kernel);
  const std::vector<TimelinePass>& passes = timeline.passes();
  for (int64_t i = &from - passes.data() + direction; i >= 0 && i < std::ssize(passes); i += direction) {
    if (is_namesake[reader.launch(passes[i].launch).kernel]) return &passes[i];
  }
  return nullptr;
}

std::vector<int64_t> kernel_samples_ns(const Reader& reader, const Timeline& timeline, Id kernel) {
  const std::vector<bool> is_namesake = namesakes_of(reader, kernel);
  std::vector<int64_t> samples_ns;
  for (const TimelinePass& pass : timeline.passes()) {
    if (!pass.disturbed && is_namesake[reader.launch(pass.launch).kernel]) samples_ns.push_back(pass.duration_ns);
  }
  return samples_ns;
}

std::vector<BoundBuffer> bound_buffers(const Reader& reader, std::span<const TimelinePass> passes) {
  std::map<Id, size_t> places;
  std::vector<BoundBuffer> buffers;
  for (const TimelinePass& pass : passes) {
    for (const Binding& binding : reader.launch(pass.launch).bindings) {
      if (binding.buffer == 0) continue;
      const auto [place, is_new] = places.try_emplace(binding.buffer, buffers.size());
      if (is_new) buffers.push_back({binding.buffer});
      buffers[place->second].uses.push_back({&pass, &binding});
    }
  }
  return buffers;
}

}  // namespace wg::capture
