#include "tests/views/support.h"

#include <QApplication>
#include <QSettings>
#include <QTest>
#include <array>

#include "capture/store/writer.h"
#include "views/common/jobs.h"
#include "views/common/theme.h"

namespace wg {
namespace {

class Application : public testing::Environment {
  void SetUp() override {
    qputenv("QT_QPA_PLATFORM", "offscreen");
    application_ = std::make_unique<QApplication>(argc_, argv_.data());
    QApplication::setOrganizationName("warpglass-tests");
    apply_theme(false);
  }
  void TearDown() override { application_.reset(); }

  int argc_ = 1;
  std::string name_ = "desktop_tests";
  std::array<char*, 2> argv_{name_.data(), nullptr};
  std::unique_ptr<QApplication> application_;
};

const testing::Environment* const kApplication = testing::AddGlobalTestEnvironment(new Application);

}  // namespace

bool eventually(const std::function<bool()>& condition) { return QTest::qWaitFor(condition, 120'000); }

void settle() {
  ASSERT_TRUE(eventually([] {
    QCoreApplication::processEvents();
    return Jobs::all_idle();
  }));
}

WindowTest::WindowTest() {
  QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, QString::fromStdString(folder.path()));
  // Qt reports a broken item model as a warning.
  qInstallMessageHandler([](QtMsgType type, const QMessageLogContext& context, const QString& message) {
    if (type != QtDebugMsg && std::string_view(context.category) == "qt.modeltest")
      ADD_FAILURE() << message.toStdString();
  });
}

WindowTest::~WindowTest() { settle(); }

void write_small_capture(const std::string& path, bool keep_bytes) {
  using namespace capture;
  Writer writer(path);
  writer.set_info("source", "model");
  writer.set_info("device", "Test device");
  const Id buffer = writer.add_buffer({.name = "arena", .size = 192});
  std::vector<Id> tensors;
  std::vector<Id> values;
  for (const char* name : {"x", "a", "b", "c", "y"}) {
    const int64_t n = std::ssize(tensors);
    tensors.push_back(writer.add_tensor({.name = name,
                                         .kind = "activation",
                                         .shape = {2, 3, 4},
                                         .buffer = buffer,
                                         .offset = n % 2 * 96,
                                         .size = 96,
                                         .first_step = std::max<int64_t>(n - 1, 0),
                                         .last_step = std::min<int64_t>(n, 3)}));
    std::vector<double> elements;
    for (int64_t i = 0; i < 24; ++i) elements.push_back(n == 4 && i == 21 ? NAN : double(100 * n + i));
    values.push_back(writer.add_value(tensor_from_reals(DType::F32, {2, 3, 4}, elements), keep_bytes));
  }

  const Id embed = writer.add_group({.name = "embed", .kind = "gather"});
  const Id softmax = writer.add_group({.name = "softmax", .kind = "softmax"});
  const Id head = writer.add_group(
      {.name = "<b>head</b>", .kind = "gather", .nodes = {writer.add_node({.name = "Logits", .op = "Gather"})}});
  std::vector<Id> launches;
  for (const auto& [group, name] :
       {std::pair{embed, "embed"}, {softmax, "softmax 1"}, {softmax, "softmax 2"}, {head, "<b>head</b>"}}) {
    const int64_t n = std::ssize(launches);
    const Id kernel = writer.add_kernel({.name = "kernel" + std::to_string(n), .api = "vulkan"});
    writer.add_code(kernel, {"glsl", "// " + std::string(name) + "\nvoid main() {}\n"});
    launches.push_back(writer.add_launch(
        {.group = group,
         .kernel = kernel,
         .name = name,
         .bindings = writer.add_bindings({{0, "input", buffer, n % 2 * 96, 96, tensors[n]},
                                          {1, "output", buffer, (n + 1) % 2 * 96, 96, tensors[n + 1]}})}));
  }
  for (RunKind kind : {RunKind::Timed, RunKind::Values}) {
    const Id run = writer.add_run(kind, 100'000);
    for (int64_t n = 0; n < 4; ++n) {
      const Id pass = writer.add_pass({.run = run,
                                       .step = n,
                                       .launch = launches[n],
                                       .start_ns = 5000 * n * (n + 1),
                                       .duration_ns = 10'000 * (n + 1)});
      if (kind != RunKind::Values) continue;
      writer.add_snapshot(pass, 0, Moment::Before, values[n]);
      writer.add_snapshot(pass, 1, Moment::After, values[n + 1]);
      if (n == 3) writer.add_fault({.kind = "nan", .pass = pass, .slot = 1, .element = 21, .tensor = "y", .count = 1});
    }
  }
  writer.set_info("examined", "values");
  writer.finish();
}

}  // namespace wg
