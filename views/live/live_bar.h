// Follows a capture while it is being written: reads it again and again, shows its figures, and hands it to the views.
#pragma once

#include <QElapsedTimer>
#include <QTimer>

#include "views/common/jobs.h"
#include "views/live/live_figures.h"

class QLabel;
class QPushButton;

namespace wg {

class Sparkline;

class LiveBar : public QWidget {
 public:
  struct Events {
    std::function<void(std::shared_ptr<const OpenCapture> capture, bool is_first)> grown;
    // The writer has gone. The capture may have been given another name.
    std::function<void(const QString& path)> ended;
    std::function<void()> findings_wanted;
    // A click, a key or the wheel in a view pauses them all, so that nothing moves under the user's hand.
    std::function<bool(const QWidget& widget)> is_view;
  };

  explicit LiveBar(Events events);

  // The bar appears once the capture has anything to show.
  void follow(const QString& path);
  void stop();
  const QString& path() const { return path_; }

 protected:
  bool eventFilter(QObject* target, QEvent* event) override;

 private:
  void look();
  void look_later();
  void await_end();
  void show_figures(const LiveFigures& figures);
  void set_paused(bool is_paused);

  Events events_;
  QString path_;
  QString stamp_;                              // Of the files, when they were last read.
  std::shared_ptr<const OpenCapture> latest_;  // While the views are paused.
  bool is_paused_ = false;
  bool has_shown_ = false;
  bool was_free_ = false;
  int looks_since_end_ = 0;
  QTimer timer_;
  QElapsedTimer reading_;
  Jobs jobs_;

  QLabel* state_;
  QLabel* passes_;
  Sparkline* iterations_;
  QLabel* iteration_;
  Sparkline* memory_;
  QLabel* bytes_;
  QLabel* trouble_;
  QPushButton* show_;
  QPushButton* pause_;
};

}  // namespace wg
