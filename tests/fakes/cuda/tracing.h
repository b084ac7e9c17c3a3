// How the stand-in libcuda reports to the stand-in libcupti.
#pragma once

#include <cupti.h>

#include <cstdint>
#include <string_view>

namespace wg::fake {

// Each is null until libcupti is loaded.
struct Tracer {
  void (*callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) = nullptr;
  void (*activity)(const void* record, size_t size) = nullptr;
  void (*sample)(std::string_view cubin, const char* symbol) = nullptr;
  void (*count)(const char* symbol) = nullptr;
};
extern Tracer tracer;

uint64_t now_ns();
uint32_t stream_id(CUstream stream);
uint64_t node_id(CUgraphNode node);

}  // namespace wg::fake
