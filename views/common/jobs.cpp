#include "views/common/jobs.h"

#include <QCoreApplication>
#include <QThreadPool>

#include "engine/base/error.h"

namespace wg {
namespace {

int undelivered_jobs = 0;  // touched by the interface thread alone

}  // namespace

void Jobs::cancel() {
  if (cancelled_) *cancelled_ = true;
}

bool Jobs::all_idle() { return undelivered_jobs == 0; }

void Jobs::submit(std::function<Delivery(const Progress&)> work) {
  cancel();
  cancelled_ = std::make_shared<std::atomic<bool>>(false);
  ++undelivered_jobs;
  QThreadPool::globalInstance()->start([work = std::move(work), cancelled = cancelled_, failed = failed_] {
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
