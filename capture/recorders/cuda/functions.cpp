#include "capture/recorders/cuda/functions.h"

#include <algorithm>
#include <stdexcept>

#include "capture/recorders/cuda/values/pointers.h"
#include "capture/recorders/spool/encoding.h"

namespace wg::cuda_recorder {
namespace {

// Structs run to thousands of bytes, which nobody reads as words.
constexpr size_t kMostBytesOfParameter = 48;
constexpr size_t kMostKeptParameters = 64;

void copy_arguments(const KernelLaunch& launch, const std::vector<ParameterSpan>& kept, std::string& bytes) {
  bytes.clear();
  const std::string_view packed = packed_arguments(launch);
  for (size_t index = 0; index < kept.size(); ++index) {
    const auto [offset, size] = kept[index];
    if (offset + size <= packed.size()) {
      bytes += packed.substr(offset, size);
    } else if (packed.empty() && launch.parameters != nullptr && launch.parameters[index] != nullptr) {
      bytes.append(static_cast<const char*>(launch.parameters[index]), size);
    } else {
      return;
    }
  }
}

}  // namespace

Functions::Known Functions::learn(const KernelLaunch& launch, const char* symbol) {
  const Signature& signature = catalog_.signature(symbol);
  spool::Kernel kernel{.name = signature.name, .short_name = signature.short_name, .api = "cuda"};
  kernel.entry = signature.symbol;
  Known known;
  KernelShape shape;
  try {
    if (launch.function == nullptr) throw std::runtime_error("the driver does not name a node's kernel");
    // This comes first, since it notes the module that asking for the function may load.
    const KernelCode code = describe_call(launch, signature, modules_).code;
    kernel.code = {catalog_.code(code.ptx), catalog_.code(code.cubin)};
    std::erase(kernel.code, 0);
    CUfunction function = function_of(launch);
    shape = shape_of(function, {});
    // As CUPTI counts them, so that the capture has the kernel once.
    shape.registers = std::max<int64_t>(shape.registers, 16);
    known.kept = parameter_spans(function);
  } catch (const std::runtime_error&) {
    // It is still known by name.
  }
  kernel.properties = properties_of(shape);
  kernel.parameters = describe_parameters(signature, known.kept);
  known.kept.resize(std::min(known.kept.size(), kMostKeptParameters));
  kernel.parameters.resize(known.kept.size());
  for (size_t index = 0, offset = 0; index < known.kept.size(); offset += known.kept[index++].size) {
    spool::Parameter& parameter = kernel.parameters[index];
    size_t& size = known.kept[index].size;
    if (size > kMostBytesOfParameter) parameter.name += " (the start of " + std::to_string(size) + " bytes)";
    size = std::min(size, kMostBytesOfParameter);
    parameter.offset = static_cast<int64_t>(offset);
    parameter.size = static_cast<int64_t>(size);
  }
  std::string key;
  spool::encode(key, kernel);
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = ids_.try_emplace(frameworks::mix(0, key), std::ssize(ids_) + 1);
  known.id = kernel.id = entry->second;
  if (is_new) spool_.add(spool::Function{std::move(kernel)});
  return known;
}

void Functions::describe(const KernelLaunch& launch, const char* symbol, spool::KernelStart& start) {
  const frameworks::Hash key = frameworks::mix(reinterpret_cast<uintptr_t>(symbol), launch.function);
  std::unique_lock lock(mutex_);
  const Known* known = known_.find(key);
  if (known == nullptr) {
    lock.unlock();
    Known learnt = learn(launch, symbol);
    lock.lock();
    known = &known_.put(key, std::move(learnt));
  }
  start.function = known->id;
  start.grid = launch.grid;
  start.block = launch.block;
  start.dynamic_shared_bytes = launch.dynamic_shared_bytes;
  copy_arguments(launch, known->kept, start.arguments);
}

void Functions::forget_handles() {
  const std::scoped_lock lock(mutex_);
  known_ = {};
}

}  // namespace wg::cuda_recorder
