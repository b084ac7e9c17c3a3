// Puts off the destruction of a program's object while copies that the layer has recorded still read it.
// A valid program may destroy a buffer that a kernel could reach but does not read, even while that kernel runs.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

namespace wg::layer {

class Lifetime {
 public:
  // The driver's object lasts as long as any of these.
  using Hold = std::shared_ptr<const void>;

  // Null once the program has destroyed it.
  Hold hold() {
    const std::scoped_lock lock(mutex_);
    if (!last_act_ && !is_ended_) last_act_ = std::make_shared<LastAct>();
    return last_act_;
  }

  // The program destroys it. `destroy` is called now, or by whoever lets go of it last.
  void end(std::function<void()> destroy) {
    std::unique_lock lock(mutex_);
    is_ended_ = true;
    const std::shared_ptr<LastAct> last_act = std::move(last_act_);
    lock.unlock();
    last_act ? void(last_act->destroy = std::move(destroy)) : destroy();
  }

  bool is_ended() const { return is_ended_; }

 private:
  struct LastAct {
    ~LastAct() {
      if (destroy) destroy();
    }
    std::function<void()> destroy;
  };

  std::mutex mutex_;
  std::shared_ptr<LastAct> last_act_;
  std::atomic<bool> is_ended_ = false;
};

}  // namespace wg::layer
