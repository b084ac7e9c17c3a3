// Times "Debug this element" in the real window, on a tiled 4096³ fp32 matmul. See docs/performance.md.
// Usage: debug_benchmark FOLDER
#include <QApplication>
#include <QElapsedTimer>
#include <QLabel>
#include <QTest>
#include <QTreeView>
#include <fstream>
#include <random>

#include "app/desktop/main_window.h"
#include "capture/store/writer.h"
#include "engine/base/error.h"
#include "views/common/theme.h"

namespace wg {
namespace {

using namespace capture;

constexpr int64_t kSide = 4096;

// A workgroup makes a tile of 64 by 64, and each of its threads 4 by 4 of that.
constexpr std::string_view kShader = R"(#version 450
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
const uint N = 4096;
shared vec4 tile_a[16][16];
shared vec4 tile_b[16][16];
void main() {
  uvec2 at = gl_LocalInvocationID.xy;
  uvec2 corner = gl_GlobalInvocationID.xy * 4;
  mat4 sums = mat4(0);
  for (uint start = 0; start < N; start += 16) {
    uint i = corner.y * N + start + at.x;
    uint j = (start + at.y) * N + corner.x;
    tile_a[at.x][at.y] = vec4(a[i], a[i + N], a[i + 2 * N], a[i + 3 * N]);
    tile_b[at.y][at.x] = vec4(b[j], b[j + 1], b[j + 2], b[j + 3]);
    barrier();
    for (uint k = 0; k < 16; ++k)
      sums += outerProduct(tile_b[k][at.x], tile_a[k][at.y]);
    barrier();
  }
  for (uint row = 0; row < 4; ++row) {
    for (uint column = 0; column < 4; ++column)
      c[(corner.y + row) * N + corner.x + column] = sums[row][column];
  }
}
)";

Tensor matrix_of(const std::function<double(int64_t index)>& element) {
  std::vector<double> values(kSide * kSide);
  for (int64_t index = 0; index < std::ssize(values); ++index) values[index] = element(index);
  return tensor_from_reals(DType::F32, {kSide, kSide}, values);
}

// B reverses the columns of A, so that the output is known without computing it.
void write_matmul(const std::string& path) {
  std::ofstream(path + ".comp") << kShader;
  if (std::system(fmt::format("glslangValidator --quiet -V -g '{0}.comp' -o '{0}.spv'", path).c_str()) != 0)
    throw system_failure("glslangValidator failed");
  Writer writer(path, true);
  std::vector<Binding> bindings;
  for (int64_t slot = 0; slot < 3; ++slot) {
    const Id buffer = writer.add_buffer({.size = 4 * kSide * kSide});
    bindings.push_back({slot, slot < 2 ? "input" : "output", buffer, 0, 4 * kSide * kSide, 0, slot == 2,
                        Location{.kind = Location::Kind::Descriptor, .set = 0, .number = slot}});
  }
  const Id kernel = writer.add_kernel({.name = "matmul", .api = "vulkan", .workgroup = {16, 16, 1}, .entry = "main"});
  writer.add_code(kernel, {"spirv", std::string(as_text(map_file(path + ".spv").span)), true});
  const Id group = writer.add_group({.name = "matmul", .kind = "kernel"});
  const Id launch = writer.add_launch({0, group, kernel, "matmul", {64, 64, 1}, 0, writer.add_bindings(bindings)});
  const Id pass = writer.add_pass({.run = writer.add_run(RunKind::Recorded, 1), .launch = launch, .duration_ns = 1});

  std::mt19937 random(1);
  const Tensor a = matrix_of([&](int64_t /*index*/) { return std::uniform_real_distribution(-1.0, 1.0)(random); });
  const auto mirror = [](int64_t index) { return index - index % kSide + kSide - 1 - index % kSide; };
  const Tensor b = matrix_of([](int64_t index) { return index / kSide + index % kSide == kSide - 1 ? 1 : 0; });
  writer.add_snapshot(pass, 0, Moment::Before, writer.add_value(a));
  writer.add_snapshot(pass, 1, Moment::Before, writer.add_value(b));
  writer.add_snapshot(pass, 2, Moment::After,
                      writer.add_value(matrix_of([&](int64_t i) { return a.real(mirror(i)); })));
  writer.finish();
}

void wait_until(const std::function<bool()>& condition) {
  if (!QTest::qWaitFor(condition, 120'000)) throw system_failure("the window did not get there in two minutes");
}

void measure(const std::string& path) {
  apply_theme(false);
  MainWindow window({});
  window.resize(1920, 1080);
  window.show();
  window.open(QString::fromStdString(path));
  wait_until([&] { return window.session().capture() != nullptr; });
  const_cast<Session&>(window.session()).select({.launch = 1, .slot = 2, .element = 3000 * kSide + 1234});

  QElapsedTimer clock;
  clock.start();
  window.session().reveal("Debug");
  const auto* place = window.findChild<QLabel*>("place");
  const auto* remark = window.findChild<QLabel*>("remark");
  const auto* variables = window.findChild<QTreeView*>("variables");
  const auto report = [&](const char* stage) {
    wait_until([&] { return variables->isEnabled() && variables->model()->rowCount() > 0; });
    window.grab();
    fmt::print("{}: {:.2f} s ({})\n", stage, static_cast<double>(clock.elapsed()) / 1000, place->text().toStdString());
  };
  report("the thread's first steps, with its variables");
  wait_until([&] { return remark->text().contains("agrees with the device"); });
  report("the whole thread, at the element's store");
}

}  // namespace
}  // namespace wg

int main(int argc, char** argv) try {
  qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(argc, argv);
  QApplication::setOrganizationName("warpglass-benchmark");
  if (argc != 2) throw wg::bad_input("usage: debug_benchmark FOLDER");
  const std::string path = std::string(argv[1]) + "/matmul.wgcap";
  wg::write_matmul(path);
  wg::measure(path);
} catch (const wg::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return static_cast<int>(error.cause());
}
