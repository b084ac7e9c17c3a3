// Work off the interface thread, where the newest request cancels the older ones.
#pragma once

#include <QString>
#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "engine/base/progress.h"

namespace wg {

class Jobs {
 public:
  using Failed = std::function<void(const QString& message)>;

  explicit Jobs(Failed failed) : failed_(std::move(failed)) {}
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  ~Jobs() { cancel(); }

  // `work(progress)` runs on another thread, so it must hold copies of what it reads; `progress` throws once the job is
  // cancelled. `done(result)` runs on the interface thread, unless the job was cancelled or this object is gone.
  template <typename Work, typename Done>
  void start(Work work, Done done) {
    submit([work = std::move(work), done = std::move(done)](const Progress& progress) -> Delivery {
      auto result = std::make_shared<decltype(work(progress))>(work(progress));
      return [done, result] { done(std::move(*result)); };
    });
  }

  void cancel();

  // Whether every job of the application has been delivered or dropped.
  static bool all_idle();
  // Until none is running, for the end of the program.
  static void wait_for_all();

 private:
  using Delivery = std::function<void()>;
  void submit(std::function<Delivery(const Progress&)> work);

  Failed failed_;
  std::shared_ptr<std::atomic<bool>> cancelled_;
};

}  // namespace wg
