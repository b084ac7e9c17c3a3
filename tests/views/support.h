// What the tests of the views and of the window share: the application, waiting, and a small capture.
#pragma once

#include <gtest/gtest.h>

#include <QWidget>
#include <functional>
#include <stdexcept>

#include "tests/support/temp_dir.h"

namespace wg {

// Runs the event loop until the condition holds. The limit is only there to end a test that has failed.
bool eventually(const std::function<bool()>& condition);
// Until no job is left.
void settle();

template <typename Widget = QWidget>
Widget* named(const QObject& parent, const QString& name) {
  auto* widget = parent.findChild<Widget*>(name);
  if (widget == nullptr) throw std::runtime_error("no widget named " + name.toStdString());
  return widget;
}

// Four passes of 10, 20, 30 and 40 µs in a chain, x -> a -> b -> c -> y: "embed", the two of the group "softmax", and
// "<b>head</b>". Every tensor is f32 2x3x4, and element i of the nth holds 100 n + i, but y[1, 2, 1] is NaN, a fault.
void write_small_capture(const std::string& path, bool keep_bytes = true);

// Gives each test an application with no display, empty settings and a folder.
class WindowTest : public testing::Test {
 protected:
  WindowTest();
  ~WindowTest() override;

  TempDir folder;
};

}  // namespace wg
