#include "capture/recorders/frameworks/modules.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "capture/recorders/frameworks/torch_pool.h"

namespace wg::frameworks {
namespace {

using cpython::api;
using cpython::Object;
using cpython::Reference;

// The attribute in which torch.compile's wrapper holds the module. It is left out, so that paths match eager ones.
constexpr const char* kCompiledModule = "_orig_mod";

// A thread may take this lock while it holds the GIL, but never the other way round.
struct Table {
  struct Entry {
    Object weak_reference = nullptr;
    std::unordered_map<Hash, ModulePtr> by_caller;
    ModulePtr first;
  };
  std::mutex mutex;
  std::unordered_map<Object, Entry> modules;
};
Table* table = new Table;
std::atomic<uint64_t> freed_count = 0;

// The next module may take this one's address.
Object on_module_freed(Object address, Object /*arguments*/) {
  Object weak_reference = nullptr;
  ++freed_count;
  {
    const std::scoped_lock lock(table->mutex);
    if (const auto entry = table->modules.extract(api().PyLong_AsVoidPtr(address)))
      weak_reference = entry.mapped().weak_reference;
  }
  api().Py_DecRef(weak_reference);
  return cpython::new_none();
}

Object watch(Object module) {
  static cpython::Method method{"warpglass_on_module_freed", on_module_freed};
  const Reference address(api().PyLong_FromVoidPtr(module));
  if (address.get() == nullptr) return nullptr;
  const Reference callback(api().PyCFunction_NewEx(&method, address.get(), nullptr));
  return callback.get() == nullptr ? nullptr : api().PyWeakref_NewRef(module, callback.get());
}

ModulePtr known_name(Object module, const ModulePtr& caller) {
  const std::scoped_lock lock(table->mutex);
  const auto entry = table->modules.find(module);
  if (entry == table->modules.end()) return nullptr;
  // A checkpoint calls a layer again in the backward pass, from outside its model.
  if (!caller) return entry->second.first;
  const auto found = entry->second.by_caller.find(caller->hash);
  return found == entry->second.by_caller.end() ? nullptr : found->second;
}

void remember(Object module, const ModulePtr& caller, const ModulePtr& name) {
  Object weak_reference = watch(module);
  if (weak_reference == nullptr) return;
  {
    const std::scoped_lock lock(table->mutex);
    Table::Entry& entry = table->modules[module];
    entry.by_caller[hash_of(caller)] = name;
    if (!entry.first) entry.first = name;
    std::swap(entry.weak_reference, weak_reference);
  }
  api().Py_DecRef(weak_reference);
}

// The module's own dictionary of children, which it keeps alive. Null where it has none.
Object children_of(Object module) {
  const Reference attributes(api().PyObject_GenericGetDict(module, nullptr));
  return attributes.get() == nullptr ? nullptr : api().PyDict_GetItemString(attributes.get(), "_modules");
}

Object without_wrapper(Object module) {
  Object children = children_of(module);
  Object inner = children == nullptr ? nullptr : api().PyDict_GetItemString(children, kCompiledModule);
  return inner != nullptr ? inner : module;
}

// Breadth first, since a module nearly always calls its own children. The path is empty for a wrapper's module.
std::optional<std::string> path_within(Object owner, Object module) {
  std::deque<std::pair<Object, std::string>> waiting{{owner, ""}};
  std::unordered_set<Object> seen{owner};
  for (; !waiting.empty(); waiting.pop_front()) {
    const auto& [parent, path] = waiting.front();
    if (parent == module) return path;
    Object children = children_of(parent);
    Object key = nullptr;
    Object child = nullptr;
    for (ssize_t place = 0; children != nullptr && api().PyDict_Next(children, &place, &key, &child) != 0;) {
      if (!seen.insert(child).second) continue;
      const std::string name = cpython::text_of(key);
      waiting.emplace_back(child, name == kCompiledModule ? path : (path.empty() ? name : path + '.' + name));
    }
  }
  return std::nullopt;
}

ModulePtr make_module(const ModulePtr& caller, const std::string& path, std::string prefix) {
  const bool is_inside_caller = caller && path.starts_with(caller->prefix);
  const Hash hash = mix(mix(hash_of(caller), path), prefix);
  return std::make_shared<const Module>(
      Module{caller, is_inside_caller ? path.substr(caller->prefix.size()) : path, path, std::move(prefix), hash});
}

struct NamedModule {
  Object object;
  ModulePtr name;
};

// `outer` are the modules whose methods are running, the outermost first.
ModulePtr name_module(Object module, std::span<const NamedModule> outer) {
  const ModulePtr caller = outer.empty() ? nullptr : outer.back().name;
  for (auto owner = outer.rbegin(); owner != outer.rend(); ++owner) {
    const std::optional<std::string> within = path_within(owner->object, module);
    if (!within) continue;
    if (within->empty()) return owner->name;
    const std::string path = owner->name->prefix + *within;
    return make_module(caller, path, path + '.');
  }
  const std::string class_name = cpython::class_name_of(without_wrapper(module));
  if (!caller) return make_module(nullptr, class_name, "");
  return make_module(caller, caller->prefix + class_name, caller->prefix + class_name + '.');
}

// Any method of a module counts as its caller, so that model.forward() and model.generate() give whole paths too.
ModulePtr name_innermost_module(std::span<const cpython::Frame> frames) {
  Object module_class = cpython::global_of("torch.nn.modules.module", "Module");
  if (module_class == nullptr) return nullptr;
  std::vector<NamedModule> running;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    Object module = cpython::first_argument(*frame);
    if (module == nullptr || api().PyType_IsSubtype(cpython::type_of(module), module_class) == 0) continue;
    if (!running.empty() && running.back().object == module) continue;
    ModulePtr name = running.empty() ? known_name(module, nullptr) : nullptr;
    running.push_back({module, name ? std::move(name) : name_module(module, running)});
  }
  return running.empty() ? nullptr : running.back().name;
}

}  // namespace

bool is_module_call(const spool::CallSite& site) {
  return site.function == "_wrapped_call_impl" && site.file.ends_with("module.py");
}

uint64_t freed_module_count() { return freed_count.load(std::memory_order_relaxed); }

FoundModule find_module(std::span<const cpython::Frame> frames, std::span<const uint16_t> calls, bool may_take_gil) {
  ModulePtr caller;
  for (const uint16_t depth : calls) {
    const auto up_to_call = frames.last(depth + 1);
    Object module = cpython::first_argument(up_to_call.front());
    if (module == nullptr) continue;
    ModulePtr name = known_name(module, caller);
    if (!name && may_take_gil) {
      const cpython::Gil gil;
      name = name_innermost_module(up_to_call);
      if (name) remember(module, caller, name);
      if (name) note_parameters(module, *name);
    }
    if (!name) return {caller, false};
    caller = std::move(name);
  }
  return {caller};
}

void forget_modules_after_fork() { table = new Table; }

}  // namespace wg::frameworks
