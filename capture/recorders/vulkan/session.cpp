#include "capture/recorders/vulkan/session.h"

#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace wg::layer {
namespace {

constexpr size_t kMostRememberedCode = 1 << 16;

// A record_function range chooses a part, and counts iterations, as a label does.
bool take_torch_range(std::string_view name, bool is_opening) {
  if (Session* session = Session::of_process())
    is_opening ? session->gate.open_range(name) : session->gate.close_range(name);
  return false;
}

}  // namespace

uint64_t hash_of(const void* bytes, size_t size, uint64_t seed) { return XXH3_64bits_withSeed(bytes, size, seed); }

Session* Session::of_process() {
  static std::mutex mutex;
  static Session* session = nullptr;
  const std::scoped_lock lock(mutex);
  if (session == nullptr || !session->is_this_process()) {
    std::optional<spool::Request> request = spool::request_from_environment();
    session = request ? new Session(std::move(*request)) : nullptr;
  }
  return session;
}

Session::Session(spool::Request asked) : request(std::move(asked)), spool(request), process_(getpid()) {
  origins.follow_pytorch({.on_range = take_torch_range});
}

bool Session::is_this_process() const { return process_ == getpid(); }

void Session::fail(const char* cause) noexcept {
  if (has_failed_.exchange(true)) return;
  try {
    spool.add(spool::Loss{"recording", 1, std::string("The Vulkan layer failed and stopped recording: ") + cause});
    spool.flush();
  } catch (const std::exception&) {
    // There is no memory left to say so with.
  }
}

Id Session::add_code(const std::string& stage, std::string_view content, bool binary) {
  const uint64_t hash = hash_of(content.data(), content.size(), hash_of(stage.data(), stage.size()));
  const std::scoped_lock lock(code_mutex_);
  if (code_.size() >= kMostRememberedCode) code_.clear();
  Id& id = code_[hash];
  if (id == 0) id = add_numbered(spool::Code{.stage = stage, .content = std::string(content), .binary = binary});
  return id;
}

int64_t Session::admit(const spool::LaunchKey& key) {
  if (!gate.is_open() && !gate.needs_launches()) return 0;
  const std::scoped_lock lock(admit_mutex_);
  return gate.admit(key, submitted_passes + 1) ? ++submitted_passes : 0;
}

void Session::add_losses(const Losses& losses) {
  for (const auto& [gap, count] : losses.counts()) spool.add(spool::Loss{gap->kind, count, gap->detail});
}

void Session::add_host_call(const char* kind, const char* name, int64_t start_ns, int64_t correlation) {
  if (!gate.is_open()) return;
  const int64_t end_ns = spool::now_ns();
  thread_local const Session* owner = nullptr;
  thread_local Id lane = 0;
  if (owner != this) {
    lane = add_numbered(spool::Lane{.name = "Thread " + std::to_string(gettid()), .is_host = true});
    owner = this;
  }
  spool.add(spool::Event{kind, name, lane, start_ns, end_ns - start_ns, 0, correlation});
}

}  // namespace wg::layer
