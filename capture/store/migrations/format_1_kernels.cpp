#include "capture/store/migrations/format_1_kernels.h"

#include <cstring>

#include "engine/spirv/contents.h"

namespace wg::capture::format_1 {
namespace {

bool is_at(const spirv::Port& port, const Location& location) {
  if (port.kind == spirv::Port::Kind::PushedAddress)
    return location.kind == Location::Kind::PushConstant && location.offset == port.binding;
  return port.kind == spirv::Port::Kind::Descriptor && location.kind == Location::Kind::Descriptor &&
         location.set == port.set && location.number == port.binding;
}

SlotCode slot_code(const spirv::Contents& contents) {
  SlotCode code{.use = {.reads = contents.is_read ? Access::Yes : Access::No,
                        .writes = contents.is_written ? Access::Yes : Access::No,
                        .has_traced_stores = true,
                        .stores_nan = contents.stores_nan,
                        .stores_inf = contents.stores_inf,
                        .stores_negative_inf = contents.stores_negative_inf,
                        .only_copies = contents.only_copies,
                        .written_begin = contents.written_begin,
                        .written_end = contents.written_end},
                .dtype = contents.dtype,
                .is_guess = contents.is_guess};
  for (const spirv::FloatMember& member : contents.members)
    code.members.push_back({member.dtype, member.offset, member.width, member.stride, member.count});
  return code;
}

}  // namespace

struct KernelCode::Traced {
  spirv::Reflection reflection;
  spirv::Accesses accesses;
  std::vector<uint32_t> words;
  std::optional<spirv::Module> module;
};

KernelCode::KernelCode(const Database& database) : database_(database) {}
KernelCode::~KernelCode() = default;

std::unique_ptr<KernelCode::Traced> KernelCode::trace(Id kernel) const {
  Statement code = database_.query(
      "SELECT content FROM code c JOIN listing l ON l.id = c.listing WHERE kernel = ? AND stage = 'spirv'", kernel);
  if (!code.step() || code.bytes(0).size() < sizeof(uint32_t)) return nullptr;
  auto traced = std::make_unique<Traced>();
  traced->words.resize(code.bytes(0).size() / sizeof(uint32_t));
  std::memcpy(traced->words.data(), code.bytes(0).data(), traced->words.size() * sizeof(uint32_t));

  spirv::Specialisation constants;
  for (Statement row = database_.query("SELECT number, bytes FROM constant WHERE kernel = ?", kernel); row.step();)
    constants[static_cast<uint32_t>(row.integer(0))] = row.text(1);
  const spirv::Module& module = traced->module.emplace(traced->words, std::move(constants));
  // Format 1 did not keep the entry point's name.
  const std::vector<std::string> entries = module.entry_points();
  if (entries.size() != 1) return nullptr;
  traced->reflection = spirv::reflect(module, entries[0]);
  traced->accesses = spirv::trace_accesses(module, traced->reflection);
  return traced;
}

PassCode KernelCode::of(Id kernel, const Extent& grid, std::string_view push_constants,
                        const std::vector<Binding>& bindings) {
  constexpr size_t kMostKernels = 256;
  if (kernels_.size() > kMostKernels) kernels_.clear();
  const auto [entry, is_new] = kernels_.try_emplace(kernel);
  if (is_new) entry->second = trace(kernel);
  const Traced* traced = entry->second.get();
  if (traced == nullptr) return {};

  // The grid of an indirect dispatch may be unknown, and is then 0.
  const auto extent = [](int64_t size) { return size > 0 && size <= UINT32_MAX ? size : int64_t{UINT32_MAX}; };
  const spirv::Dispatch dispatch{.grid = {extent(grid.x), extent(grid.y), extent(grid.z)},
                                 .push_constants = push_constants};
  spirv::DispatchContents contents(traced->reflection, traced->accesses, dispatch);
  PassCode code{.loads_addresses = traced->reflection.loads_addresses()};
  for (const Binding& binding : bindings) {
    std::vector<size_t> ports;
    for (size_t i = 0; i < traced->reflection.ports.size(); ++i) {
      if (is_at(traced->reflection.ports[i], binding.location)) ports.push_back(i);
    }
    if (ports.empty()) continue;
    if (const spirv::Contents found = contents.of(ports); found.is_traced) code.slots[binding.slot] = slot_code(found);
  }
  return code;
}

}  // namespace wg::capture::format_1
