// What the window takes from other tools and other machines.
#include <gmock/gmock.h>

#include <QDir>
#include <QLineEdit>
#include <QPlainTextEdit>

#include "tests/app/desktop/window.h"
#include "tests/support/ssh_host.h"
#include "tests/support/traces.h"

namespace wg {
namespace {

using testing::HasSubstr;

class Elsewhere : public Window {
 protected:
  const OpenCapture& opened() {
    EXPECT_TRUE(eventually([&] { return window.session().capture() != nullptr; }));
    settle();
    return *window.session().capture();
  }
  std::string log() { return named<QPlainTextEdit>(window, "log")->toPlainText().toStdString(); }
};

TEST_F(Elsewhere, ATraceOpensDirectlyAndIsImportedOnce) {
  write_file(folder / "step.pt.trace.json", as_bytes(kTorchTrace));
  for (int time = 0; time < 2; ++time) {
    window.open(qs(folder / "step.pt.trace.json"));
    EXPECT_EQ(opened().timing.total_ns, 2500 + 1001 + 750);
  }
  EXPECT_EQ(QDir(qs(folder / "captures")).entryList(QDir::Files).size(), 1);
  EXPECT_EQ(opened().reader.launch(window.session().selection().launch).name, "gemm");
}

TEST_F(Elsewhere, AModelRunsOnAnSshHostAndItsCaptureOpens) {
  if (!SshHost::is_installed()) GTEST_SKIP() << "needs sshd, which `./dev test` unpacks";
  const SshHost host;
  window.open(WG_SAMPLES "/cnn.onnx");
  ASSERT_TRUE(eventually([&] { return !named<QLabel>(window, "status")->text().startsWith("Reading"); }));
  QTest::keyClicks(named(window, "--host"), "gpu");
  QTest::keyClicks(named(window, "--runs"), "2");
  press(Qt::Key_F5);
  EXPECT_EQ(opened().reader.info("host"), "gpu") << log();
  EXPECT_EQ(opened().timing.timed.count, 2);
}

TEST_F(Elsewhere, StopEndsARecordingOnAnSshHostAndOpensIt) {
  if (!SshHost::is_installed()) GTEST_SKIP() << "needs sshd, which `./dev test` unpacks";
  const SshHost host;
  click(named(window, "Record a program…"));
  named<QLineEdit>(window, "program")->setText("sh -c 'echo ${SSH_CONNECTION:+over} ssh; exec sleep 600'");
  QTest::keyClicks(named(window, "--host"), "gpu");
  press(Qt::Key_F5);
  ASSERT_TRUE(eventually([&] { return log().find("over ssh") != std::string::npos; })) << log();
  press(Qt::Key_F5, Qt::ShiftModifier);
  EXPECT_EQ(opened().reader.info("host"), "gpu");
  EXPECT_THAT(opened().reader.info("program"), HasSubstr("sleep 600"));
}

}  // namespace
}  // namespace wg
