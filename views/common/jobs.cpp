#include "views/common/jobs.h"

#include <sys/resource.h>
#include <unistd.h>

#include <QCoreApplication>
#include <QThreadPool>

#include "engine/base/error.h"

namespace wg {
namespace {

int undelivered_jobs = 0;  // touched by the interface thread alone

// Qt paints large pictures on its global pool, so a long job there would freeze the window.
QThreadPool& pool() {
  // More than there may be cores, so that a short job never waits for a long one.
  constexpr int kMostThreads = 16;
  static QThreadPool threads;
  threads.setMaxThreadCount(kMostThreads);
  return threads;
}

}  // namespace

void Jobs::wait_for_all() { pool().waitForDone(); }

void Jobs::cancel() {
  if (cancelled_) *cancelled_ = true;
}

bool Jobs::all_idle() { return undelivered_jobs == 0; }

void Jobs::submit(std::function<Delivery(const Progress&)> work) {
  cancel();
  cancelled_ = std::make_shared<std::atomic<bool>>(false);
  ++undelivered_jobs;
  pool().start([work = std::move(work), cancelled = cancelled_, failed = failed_] {
    // Several jobs on few cores must not hold up the interface. On Linux, this sets the thread's own priority.
    constexpr int kNiceness = 5;
    setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kNiceness);
    const Progress progress = [&cancelled](std::string_view /*stage*/, int64_t /*done*/, int64_t /*total*/) {
      if (*cancelled) throw Error(Cause::Interrupted, "cancelled");
    };
    Delivery delivery;
    try {
      if (!*cancelled) delivery = work(progress);
    } catch (const std::exception& error) {
      delivery = [failed, message = QString::fromUtf8(error.what())] { failed(message); };
    }
    QMetaObject::invokeMethod(QCoreApplication::instance(), [delivery, cancelled] {
      --undelivered_jobs;
      if (!*cancelled) delivery();
    });
  });
}

}  // namespace wg
