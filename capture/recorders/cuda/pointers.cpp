#include "capture/recorders/cuda/pointers.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace wg::cuda_recorder {
namespace {

// A signature that does not count its parameters as the driver does has been misread.
Signature::Parameter stated_type(const Signature& signature, size_t count, size_t index) {
  return signature.parameters.size() == count ? signature.parameters[index] : Signature::Parameter{};
}

}  // namespace

std::vector<spool::Parameter> describe_parameters(const Signature& signature, const std::vector<ParameterSpan>& spans) {
  std::vector<spool::Parameter> parameters;
  for (size_t index = 0; index < spans.size(); ++index) {
    const auto [offset, size] = spans[index];
    const Signature::Parameter type = stated_type(signature, spans.size(), index);
    std::string dtype = type.is_pointer ? "pointer" : type.dtype;
    if (dtype.empty() && size % 4 == 0) dtype = size % 8 == 0 ? "pointer" : "i32";
    parameters.push_back(
        {"argument " + std::to_string(index), dtype, static_cast<int64_t>(offset), static_cast<int64_t>(size)});
  }
  return parameters;
}

std::vector<Pointer> find_pointers(const Signature& signature, const std::vector<ParameterSpan>& spans,
                                   const std::string& arguments, Allocations& allocations) {
  std::vector<Pointer> pointers;
  std::set<uint64_t> addresses;
  for (size_t index = 0; index < spans.size(); ++index) {
    const auto [offset, size] = spans[index];
    const Signature::Parameter type = stated_type(signature, spans.size(), index);
    for (size_t at = (offset + 7) / 8 * 8; at + 8 <= std::min(offset + size, arguments.size()); at += 8) {
      uint64_t address = 0;
      std::memcpy(&address, &arguments[at], sizeof address);
      const std::optional<Allocations::Place> place = allocations.find(address);
      if (!place || !addresses.insert(address).second) continue;
      capture::Location where{.kind = capture::Location::Kind::Argument, .number = static_cast<int64_t>(index)};
      if (size != 8) where.offset = static_cast<int64_t>(at - offset);
      pointers.push_back({address,
                          {.location = where, .buffer = place->buffer, .offset = place->offset, .size = place->size},
                          type.is_pointer && !type.dtype.empty() ? type.dtype : signature.dtype});
    }
  }
  int64_t room = spool::Request::kMostPassBytes;
  for (int64_t left = std::ssize(pointers); Pointer & pointer : pointers) {
    constexpr int64_t kLeastShare = int64_t{1} << 20;
    int64_t& size = pointer.binding.size;
    if (const auto next = addresses.upper_bound(pointer.address); next != addresses.end())
      size = static_cast<int64_t>(std::min<uint64_t>(size, *next - pointer.address));
    size = std::min(
        {size, spool::Request::kMostBindingBytes, std::max(room / 8 * 8 - --left * kLeastShare, kLeastShare / 4)});
    room -= size;
  }
  return pointers;
}

}  // namespace wg::cuda_recorder
