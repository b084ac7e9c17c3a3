// The stand-in libcuda's modules and launches.
#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string>

#include "tests/fakes/cuda/objects.h"

using namespace wg::fake;

namespace {

constexpr int kRegisters = 16;

// Of a cubin, or of a fat binary that holds one uncompressed.
std::string cubin_in(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  // PTX starts with a comment. Only the recorder loads that.
  if (*bytes == '/') return {};
  while (std::memcmp(bytes, ELFMAG, SELFMAG) != 0) ++bytes;
  Elf64_Ehdr header{};
  std::memcpy(&header, bytes, sizeof header);
  return {bytes, std::max(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize,
                          header.e_phoff + size_t{header.e_phnum} * header.e_phentsize)};
}

// They are in the program, or for one that has none, in the library that FAKE_CUDA_KERNELS names.
void* host_kernels() {
  const char* path = std::getenv("FAKE_CUDA_KERNELS");
  return path != nullptr && dlsym(RTLD_DEFAULT, "find_host_kernel") == nullptr ? dlopen(path, RTLD_NOW) : RTLD_DEFAULT;
}

void report_module(CUpti_CallbackId id, CUmodule module) {
  CUpti_ModuleResourceData data{module->id, module->cubin.size(), module->cubin.data()};
  report_resource(id, current_context, &data);
}

void load(CUmodule module) {
  static std::atomic<uint32_t> count = 0;
  if (module->id != 0) return;
  module->id = ++count;
  report_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, module);
}

CUresult prepare(CUgraphNode_st& launch, void** parameters, void** extra) {
  const CUlaunchConfig& config = launch.config;
  if (config.blockDimX * config.blockDimY * config.blockDimZ > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (static_cast<int>(config.sharedMemBytes) > launch.function->most_dynamic_shared_bytes)
    return CUDA_ERROR_INVALID_VALUE;
  for (const CUlaunchAttribute* each = config.attrs; each != config.attrs + config.numAttrs; ++each) {
    const auto& cluster = each->value.clusterDim;
    if (each->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) launch.cluster = {cluster.x, cluster.y, cluster.z};
  }
  if (extra != nullptr) {
    launch.arguments.assign(static_cast<const char*>(extra[1]), *static_cast<const size_t*>(extra[3]));
    return CUDA_SUCCESS;
  }
  for (const HostKernel::Parameter& parameter : launch.function->host->parameters) {
    launch.arguments.resize(parameter.offset);
    launch.arguments.append(static_cast<const char*>(*parameters++), parameter.size);
  }
  return CUDA_SUCCESS;
}

CUresult start(CUgraphNode_st launch, void** parameters, void** extra) {
  load(launch.function->module);
  if (const CUresult result = prepare(launch, parameters, extra); result != CUDA_SUCCESS) return result;
  if (CUgraph capture = resolve(launch.config.hStream)->capture) {
    add_node(capture, std::move(launch));
  } else {
    run_kernel(launch, launch.config.hStream);
  }
  return CUDA_SUCCESS;
}

}  // namespace

void wg::fake::run_kernel(const CUgraphNode_st& launch, CUstream stream) {
  const CUlaunchConfig& config = launch.config;
  ThreadPlace place{config.blockDimX, 0, 0, config.gridDimX, config.gridDimY};
  const HostKernel& host = *launch.function->host;
  const bool runs = !resolve(stream)->is_stuck;
  uint64_t start_ns = runs ? now_ns() : 0;
  try {
    if (runs && host.runs_whole_grid) host.run_thread(place, launch.arguments.data());
    for (; runs && !host.runs_whole_grid && place.block_index < config.gridDimX; ++place.block_index) {
      for (place.thread_index = 0; place.thread_index < config.blockDimX; ++place.thread_index)
        host.run_thread(place, launch.arguments.data());
    }
  } catch (const Trap& trap) {
    unnoticed_error = trap.error;
    resolve(stream)->is_stuck = true;
    start_ns = 0;
  } catch (const Endless&) {
    is_any_stream_stuck = resolve(stream)->is_stuck = true;
    start_ns = 0;
  }
  if (tracer.sample != nullptr) tracer.sample(launch.function->module->cubin, launch.function->symbol);
  if (tracer.count != nullptr) tracer.count(launch.function->symbol);
  CUpti_ActivityKernel9 record{};
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.name = launch.function->symbol;
  record.graphNodeId = launch.id;
  record.registersPerThread = kRegisters;
  record.gridX = static_cast<int32_t>(config.gridDimX);
  record.gridY = static_cast<int32_t>(config.gridDimY);
  record.gridZ = static_cast<int32_t>(config.gridDimZ);
  record.blockX = static_cast<int32_t>(config.blockDimX);
  record.blockY = static_cast<int32_t>(config.blockDimY);
  record.blockZ = static_cast<int32_t>(config.blockDimZ);
  record.clusterX = launch.cluster[0];
  record.clusterY = launch.cluster[1];
  record.clusterZ = launch.cluster[2];
  record.dynamicSharedMemory = static_cast<int32_t>(config.sharedMemBytes);
  if (launch.is_cooperative) record.launchType = CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE;
  report_activity(record, stream, start_ns);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return TRACED(cuModuleLoadData, module, image)([&] {
    load(*module = new CUmod_st{cubin_in(image)});
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  report_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, module);
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* symbol) {
  static const auto find = reinterpret_cast<decltype(&find_host_kernel)>(dlsym(host_kernels(), "find_host_kernel"));
  const HostKernel* host = module->cubin.empty() ? find_recorder_kernel(symbol) : find(symbol, module->cubin);
  if (host == nullptr) return CUDA_ERROR_NOT_FOUND;
  // CUPTI's records point at the name for good.
  *function = new CUfunc_st{module, strdup(symbol), host};
  return CUDA_SUCCESS;
}

// Its module is loaded when it is first needed.
CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* jit_options, void** jit_values,
                           unsigned jit_count, CUlibraryOption* options, void** values, unsigned count) {
  return TRACED(cuLibraryLoadData, library, image, jit_options, jit_values, jit_count, options, values, count)([&] {
    *library = reinterpret_cast<CUlibrary>(new CUmod_st{cubin_in(image)});
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* symbol) {
  CUfunction function = nullptr;
  const CUresult result = cuModuleGetFunction(&function, reinterpret_cast<CUmodule>(library), symbol);
  if (result == CUDA_SUCCESS)
    *kernel = reinterpret_cast<CUkernel>(new CUfunc_st{function->module, function->symbol, function->host, function});
  return result;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  *function = reinterpret_cast<CUfunction>(kernel)->function_of_kernel;
  load((*function)->module);
  return CUDA_SUCCESS;
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  *library = reinterpret_cast<CUlibrary>(reinterpret_cast<CUfunction>(kernel)->module);
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return TRACED(cuLibraryGetModule, module, library)([&] {
    load(*module = reinterpret_cast<CUmodule>(library));
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule /*module*/, const char* symbol) {
  std::span<std::byte> found;
  if (void* find = dlsym(host_kernels(), "find_host_variable"))
    reinterpret_cast<decltype(&find_host_variable)>(find)(symbol, &found);
  if (found.empty()) return CUDA_ERROR_NOT_FOUND;
  *address = reinterpret_cast<CUdeviceptr>(found.data());
  if (size != nullptr) *size = found.size();
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** symbol, CUfunction function) {
  *symbol = function->symbol;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) function->most_dynamic_shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (function->function_of_kernel != nullptr) return CUDA_ERROR_INVALID_HANDLE;
  *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? kRegisters : 0;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  *module = function->module;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  if (index >= function->host->parameters.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = function->host->parameters[index].offset;
  *size = function->host->parameters[index].size;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
  const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
  return TRACED(cuLaunchKernel, function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream,
                parameters, extra)(
      [&] {
        return start({function, config}, parameters, extra);
      },
      function->symbol);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   CUstream stream, void** parameters) {
  const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
  const auto body = [&] { return start({function, config, {}, true}, parameters, nullptr); };
  return TRACED(cuLaunchCooperativeKernel, function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                stream, parameters)(body, function->symbol);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void** extra) {
  const auto body = [&] { return start({function, *config}, parameters, extra); };
  return TRACED(cuLaunchKernelEx, config, function, parameters, extra)(body, function->symbol);
}
