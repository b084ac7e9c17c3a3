#include "capture/recorders/cuda/catalog.h"

#include "capture/recorders/spool/encoding.h"

namespace wg::cuda_recorder {

std::vector<spool::Property> properties_of(const KernelShape& shape) {
  return {{"registers", shape.registers}, {"shared_bytes", shape.shared_bytes}, {"local_bytes", shape.local_bytes}};
}

template <typename Record>
bool Catalog::RecentIds::identify(Record& record, const std::string& key) {
  constexpr size_t kMostKeyBytes = size_t{2} << 20;
  if (key_bytes_ > kMostKeyBytes) {
    ids_.clear();
    key_bytes_ = 0;
  }
  const auto [entry, is_new] = ids_.try_emplace(key, count_ + 1);
  if (is_new) {
    ++count_;
    key_bytes_ += key.size();
  }
  record.id = entry->second;
  return is_new;
}

const Signature& Catalog::signature(const char* symbol) {
  const std::string_view name = symbol != nullptr ? symbol : "unnamed kernel";
  const std::scoped_lock lock(mutex_);
  if (const auto found = signatures_.find(name); found != signatures_.end()) return found->second;
  return signatures_[std::string(name)] = read_signature(std::string(name));
}

// A module reaches the spool with the first of its kernels that runs.
spool::Id Catalog::code_id(const std::shared_ptr<Code>& code) {
  if (!code) return 0;
  if (code->id == 0) {
    code->id = ++code_count_;
    spool_.add(spool::Code{code->id, code->is_cubin ? "cubin" : "ptx", code->content, code->is_cubin});
  }
  return code->id;
}

spool::Id Catalog::code(const std::shared_ptr<Code>& code) {
  const std::scoped_lock lock(mutex_);
  return code_id(code);
}

spool::Id Catalog::kernel(const Signature& signature, const KernelShape& shape, const KernelCode& code,
                          const std::vector<spool::Parameter>& parameters) {
  const std::scoped_lock lock(mutex_);
  const spool::Id ptx = code_id(code.ptx);
  const spool::Id cubin = code_id(code.cubin);
  // Names run to thousands of letters, so the signature's address stands for one.
  std::string key;
  for (const int64_t part : {reinterpret_cast<int64_t>(&signature), shape.block.x, shape.block.y, shape.block.z,
                             shape.registers, shape.shared_bytes, ptx, cubin, std::ssize(parameters)})
    spool::encode(key, part);
  spool::Kernel kernel;
  if (!kernels_.identify(kernel, key)) return kernel.id;
  kernel.name = signature.name;
  kernel.short_name = signature.short_name;
  kernel.entry = signature.symbol;
  kernel.api = "cuda";
  kernel.workgroup = shape.block;
  kernel.properties = properties_of(shape);
  kernel.code = {ptx, cubin};
  std::erase(kernel.code, 0);
  kernel.parameters = parameters;
  spool_.add(kernel);
  return kernel.id;
}

spool::Id Catalog::launch(spool::Launch launch) {
  std::string key;
  spool::encode(key, launch);
  const std::scoped_lock lock(mutex_);
  if (launches_.identify(launch, key)) spool_.add(launch);
  return launch.id;
}

bool Catalog::has_device(uint32_t ordinal) {
  const std::scoped_lock lock(mutex_);
  return devices_.contains(ordinal);
}

void Catalog::add_device(uint32_t ordinal, spool::Device device) {
  const std::scoped_lock lock(mutex_);
  device.id = std::ssize(devices_) + 1;
  if (devices_.emplace(ordinal, device.id).second) spool_.add(device);
}

spool::Id Catalog::device_id(uint32_t ordinal) {
  const std::scoped_lock lock(mutex_);
  const auto described = devices_.find(ordinal);
  return described != devices_.end() ? described->second : 0;
}

spool::Id Catalog::stream_lane(uint32_t device, uint32_t stream) {
  const std::scoped_lock lock(mutex_);
  spool::Id& id = stream_lanes_[{device, stream}];
  if (id != 0) return id;
  id = ++lane_count_;
  const std::string prefix = device == 0 ? "" : "device " + std::to_string(device) + ", ";
  const auto described = devices_.find(device);
  spool_.add(spool::Lane{.id = id,
                         .name = prefix + "stream " + std::to_string(stream),
                         .device = described != devices_.end() ? described->second : 0});
  return id;
}

spool::Id Catalog::add_thread_lane(int64_t thread) {
  const std::scoped_lock lock(mutex_);
  spool_.add(spool::Lane{++lane_count_, "thread " + std::to_string(thread), true});
  return lane_count_;
}

spool::Id Catalog::add_scope(spool::Id parent, const std::string& name) {
  const std::scoped_lock lock(mutex_);
  spool_.add(spool::Scope{++scope_count_, parent, name});
  return scope_count_;
}

}  // namespace wg::cuda_recorder
