#include "capture/recorders/vulkan/device.h"

#include <cstdlib>

namespace wg::layer {
namespace {

// Entries are reused and never freed, so the list can be read while it changes.
struct Entry {
  std::atomic<const void*> key = nullptr;
  Device* device = nullptr;
  Entry* next = nullptr;
};

std::atomic<Entry*> first_entry = nullptr;
std::mutex entries_mutex;
std::atomic<Session*> unsettled_session = nullptr;

Entry* find_entry(const void* key) {
  Entry* entry = first_entry;
  while (entry != nullptr && entry->key != key) entry = entry->next;
  return entry;
}

// Many programs exit without destroying their device.
void finish_at_exit() {
  // A forked child may have inherited the lock, held.
  const std::unique_lock lock(entries_mutex, std::try_to_lock);
  for (Entry* entry = first_entry; lock && entry != nullptr; entry = entry->next) {
    Device* device = entry->device;
    if (device == nullptr || device->session == nullptr || !device->session->is_this_process()) continue;
    guarded(*device->session, [&] { device->collector.finish(); });
  }
  // Not when a device is destroyed, since the program's main loop may come on its next one.
  Session* session = unsettled_session.exchange(nullptr);
  if (session == nullptr || !session->is_this_process()) return;
  guarded(*session, [&] {
    session->gate.settle();
    session->spool.flush();
  });
}

}  // namespace

void add_device(std::unique_ptr<Device> device) {
  const std::scoped_lock lock(entries_mutex);
  Entry* entry = find_entry(nullptr);
  if (entry == nullptr) first_entry = entry = new Entry{.next = first_entry};
  // Handlers run last to first, so this one runs before those of the driver that has just been loaded.
  if (device->session != nullptr) {
    unsettled_session = device->session;
    std::atexit(finish_at_exit);
  }
  entry->device = device.release();
  entry->key = key_of(entry->device->handle);
}

// Opens or ends a block, as the request in the environment now says.
extern "C" __attribute__((visibility("default"))) void warpglass_follow_request() {
  constexpr int64_t kPatienceNs = 60'000'000'000;
  const std::optional<spool::Request> request = spool::request_from_environment();
  Session* session = Session::of_process();
  if (!request || session == nullptr) return;
  guarded(*session, [&] {
    const bool is_in_block = request->part.first != 0;
    if (is_in_block) session->request.first_pass = request->first_pass;
    session->gate.set_in_block(is_in_block);
    const std::scoped_lock lock(entries_mutex);
    for (Entry* entry = first_entry; !is_in_block && entry != nullptr; entry = entry->next) {
      if (Device* device = entry->device; device != nullptr && device->session == session)
        device->collector.wait(kPatienceNs);
    }
    session->spool.flush();
  });
}

Device& device_of(const void* dispatchable) { return *find_entry(key_of(dispatchable))->device; }

std::unique_ptr<Device> take_device(VkDevice handle) {
  const std::scoped_lock lock(entries_mutex);
  Entry* entry = find_entry(key_of(handle));
  entry->key = nullptr;
  return std::unique_ptr<Device>(std::exchange(entry->device, nullptr));
}

}  // namespace wg::layer
