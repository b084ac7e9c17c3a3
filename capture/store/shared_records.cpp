#include "capture/store/shared_records.h"

#include <xxhash.h>

namespace wg::capture {
namespace {

void put(std::string& key, int64_t number) { key.append(reinterpret_cast<const char*>(&number), sizeof number); }

void put(std::string& key, std::string_view text) {
  put(key, std::ssize(text));
  key += text;
}

template <typename... Fields>
std::string key_of(const Fields&... fields) {
  std::string key;
  (put(key, fields), ...);
  return key;
}

}  // namespace

Id& SharedRecords::RecentIds::operator[](std::string_view fields) {
  constexpr size_t kGenerationSize = 32768;
  const XXH128_hash_t bits = XXH3_128bits(fields.data(), fields.size());
  const Hash hash{bits.low64, bits.high64};
  if (const auto found = newer_.find(hash); found != newer_.end()) return found->second;
  const auto old = older_.find(hash);
  const Id id = old == older_.end() ? 0 : old->second;
  if (newer_.size() == kGenerationSize) {
    newer_.swap(older_);
    newer_.clear();
  }
  return newer_[hash] = id;
}

Id SharedRecords::add(Database& database, const Scope& scope) {
  Id& id = scopes_[key_of(scope.parent, name_of(scope.kind), scope.name, scope.path, scope.forward, scope.node)];
  if (id != 0) return id;
  return id = database.write("INSERT INTO scope VALUES (NULL, ?, ?, ?, ?, ?, ?)", scope.parent, name_of(scope.kind),
                             scope.name, scope.path, scope.forward, scope.node);
}

Id SharedRecords::add(Database& database, const Frame& frame) {
  Id& id = frames_[key_of(frame.file, frame.line, frame.function)];
  if (id != 0) return id;
  return id = database.write("INSERT INTO frame VALUES (NULL, ?, ?, ?)", frame.file, frame.line, frame.function);
}

Id SharedRecords::add(Database& database, const Stack& stack) {
  if (stack.empty()) return 0;
  std::string key;
  for (const Frame& frame : stack) key += key_of(frame.file, frame.line, frame.function);
  Id& id = stacks_[key];
  if (id != 0) return id;
  id = ++last_stack_;
  for (int64_t depth = 0; const Frame& frame : stack)
    database.write("INSERT INTO stack VALUES (?, ?, ?)", id, depth++, add(database, frame));
  return id;
}

Id SharedRecords::add(Database& database, const Arguments& arguments) {
  if (arguments.bytes.empty() && arguments.values.empty() && arguments.attributes.empty()) return 0;
  std::string key = key_of(arguments.bytes, std::ssize(arguments.values));
  for (const auto& [name, value] : arguments.values) key += key_of(name, value);
  for (const auto& [name, value] : arguments.attributes) key += key_of(name, value);
  Id& id = arguments_[key];
  if (id != 0) return id;
  id = database.write("INSERT INTO argument_list VALUES (NULL, ?)", as_bytes(arguments.bytes));
  for (int64_t position = 0; const auto& [name, value] : arguments.values)
    database.write("INSERT INTO argument VALUES (?, ?, ?, ?)", id, position++, name, value);
  for (const auto& [name, value] : arguments.attributes)
    database.write("INSERT INTO attribute VALUES (?, ?, ?)", id, name, value);
  return id;
}

Id SharedRecords::add(Database& database, const std::vector<Binding>& bindings) {
  if (bindings.empty()) return 0;
  std::string key;
  for (const Binding& binding : bindings) {
    const Location& at = binding.location;
    key +=
        key_of(binding.slot, binding.role, binding.buffer, binding.offset, binding.size, binding.tensor,
               binding.written, binding.name, static_cast<int64_t>(at.kind), at.set, at.number, at.element, at.offset);
  }
  Id& id = bindings_[key];
  if (id != 0) return id;
  id = ++last_bindings_;
  for (const Binding& binding : bindings) {
    const Location& at = binding.location;
    database.write("INSERT INTO binding VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", id, binding.slot,
                   binding.role, binding.buffer, binding.offset, binding.size, binding.tensor,
                   binding.written || binding.role == "output", describe(at), binding.name,
                   static_cast<int64_t>(at.kind), at.set, at.number, at.element, at.offset);
  }
  return id;
}

Id SharedRecords::add(Database& database, const PassContext& context) {
  if (context == PassContext()) return 0;
  Id& id = contexts_[{reinterpret_cast<const char*>(&context), sizeof context}];
  if (id != 0) return id;
  return id = database.write("INSERT INTO context VALUES (NULL, ?, ?, ?, ?, ?)", context.scope, context.stack,
                             context.arguments, context.bindings, context.call);
}

Id SharedRecords::add_type(Database& database, const Event& event) {
  Id& id = event_types_[key_of(event.kind, event.name, event.queue, event.scope, event.stack, event.is_pageable)];
  if (id != 0) return id;
  return id = database.write("INSERT INTO event_type VALUES (NULL, ?, ?, ?, ?, ?, ?)", event.kind, event.name,
                             event.queue, event.scope, event.stack, event.is_pageable);
}

}  // namespace wg::capture
