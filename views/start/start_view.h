// The first page: profile a model, record a program, open a capture, the samples and recent files.
#pragma once

#include <QWidget>
#include <functional>

class QVBoxLayout;

namespace wg {

class StartView : public QWidget {
 public:
  struct Actions {
    std::function<void()> choose_model;
    std::function<void()> record_program;
    std::function<void()> choose_capture;
    std::function<void(const QString& path)> open;
    std::function<void(const QString& path, const QStringList& flags)> open_sample;
  };

  StartView(const QString& samples_folder, Actions actions);
  void set_recent_files(const QStringList& paths);

 private:
  Actions actions_;
  QVBoxLayout* recent_;
};

}  // namespace wg
