// Built as libtorch_cpu.so: a PyTorch that has the callbacks, but nothing from which its layout could be found.
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace at {

struct RecordFunction {
  const char* text;
  const char* name() const;
};
const char* RecordFunction::name() const { return text; }

struct RecordFunctionCallback {
  std::unique_ptr<int> (*start)(const RecordFunction&);
  void (*end)(const RecordFunction&, int*);
  double probability;
  std::array<bool, 16> flags;
};
std::vector<RecordFunctionCallback> operator_callbacks;

// NOLINTNEXTLINE(readability-identifier-naming)
uint64_t addGlobalCallback(RecordFunctionCallback callback) {
  if (callback.flags[0]) operator_callbacks.push_back(callback);
  return operator_callbacks.size();
}

extern "C" void run_operator(const char* name) {
  const RecordFunction record{name};
  for (const RecordFunctionCallback& callback : operator_callbacks) callback.start(record);
  for (const RecordFunctionCallback& callback : operator_callbacks) {
    if (callback.end != nullptr) callback.end(record, nullptr);
  }
}

}  // namespace at
