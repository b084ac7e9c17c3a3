// The Code view on captures and on kernel files.
#include <gmock/gmock.h>

#include <QComboBox>
#include <QDropEvent>
#include <QMimeData>
#include <QTextBlock>

#include "capture/code/tool.h"
#include "capture/store/source_files.h"
#include "capture/store/stalls.h"
#include "capture/store/writer.h"
#include "engine/base/file.h"
#include "tests/app/desktop/window.h"
#include "views/code/code_editor.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kCuda = R"(#ifdef __CUDA_ARCH__
int device;
#else
int host;
#endif
)";

constexpr const char* kShader = R"(#version 450
layout(binding = 0) buffer B { float x[]; };
void main() {
  x[0] = sqrt(x[1]);
}
)";

class Workbench : public Window {
 protected:
  void open_file(const std::string& name, std::string_view text) {
    write_file(folder / name, as_bytes(text));
    window.open(qs(folder / name));
    settle();
    bench = named(window, "Kernel file");
  }

  void open_cuda_capture() {
    capture::Writer writer(folder / "k.wgcap");
    const Id kernel = writer.add_kernel({.name = "k", .api = "cuda"});
    writer.add_code(kernel, {"cuda", kCuda});
    const Id launch = writer.add_launch({.group = writer.add_group({}), .kernel = kernel});
    writer.add_pass({.run = writer.add_run(capture::RunKind::Timed, 1000), .launch = launch, .duration_ns = 1000});
    writer.finish();
    window.open(qs(folder / "k.wgcap"));
    settle();
    click_tab("Code");
    bench = named(window, "Code");
  }

  CodeEditor& editor(const QString& side) {
    return dynamic_cast<CodeEditor&>(*named(*bench, side + " pane")->findChild<QPlainTextEdit*>());
  }
  std::string label(const QString& side, const QString& name) {
    auto* found = named<QLabel>(*named(*bench, side + " pane"), name);
    return found->isVisible() ? found->text().toStdString() : "";
  }
  void choose(const QString& name, const QString& value) {
    auto* box = named<QComboBox>(*bench, name);
    ASSERT_TRUE(box->isVisible() && box->findData(value) >= 0) << value.toStdString();
    box->setCurrentIndex(box->findData(value));
    emit box->activated(box->currentIndex());
  }
  std::vector<std::string> marked(const QString& side) {
    std::vector<std::string> lines;
    for (const auto& mark : editor(side).extraSelections()) lines.push_back(mark.cursor.block().text().toStdString());
    return lines;
  }
  // The lines that are of one colour from end to end.
  std::vector<std::string> dimmed() {
    std::vector<std::string> lines;
    for (QTextBlock block = editor("left").document()->begin(); block.isValid(); block = block.next()) {
      const auto formats = block.layout()->formats();
      if (block.text().endsWith(';') && formats.size() == 1 && formats[0].length == block.text().size())
        lines.push_back(block.text().toStdString());
    }
    return lines;
  }

  QWidget* bench = nullptr;
};

// Stands in for one of the user's tools while a test runs.
class FakeTool {
 public:
  FakeTool(const char* variable, const std::string& path, const std::string& script) : variable_(variable) {
    write_file(path, as_bytes("#!/bin/sh\n" + script));
    QFile::setPermissions(qs(path), QFile::ReadOwner | QFile::ExeOwner);
    qputenv(variable, path.c_str());
  }
  FakeTool(const FakeTool&) = delete;
  FakeTool& operator=(const FakeTool&) = delete;
  ~FakeTool() { qunsetenv(variable_); }

 private:
  const char* variable_;
};

TEST_F(Workbench, StallsStandBesideTheSourceAndLeadToTheirLines) {
  capture::Writer writer(folder / "k.wgcap");
  const Id kernel = writer.add_kernel({.name = "k", .api = "cuda"});
  writer.add_code(kernel, {"source", "def k(a):\n    x = tl.load(a)\n    tl.store(a, x)\n"});
  writer.add_code(kernel, {"cubin", "machine code", true});
  capture::set_source_path(writer.next_record(), kernel, "/k.py");
  const Id load = writer.add_stack({{"/k.py", 2}});
  const Id store = writer.add_stack({{"/triton/standard.py", 9}, {"/k.py", 3}});
  capture::add_stall(writer.next_record(), kernel, {16, "long_scoreboard", 3, load});
  capture::add_stall(writer.next_record(), kernel, {32, "drain", 1, store});
  const Id launch = writer.add_launch({.group = writer.add_group({}), .kernel = kernel});
  writer.add_pass({.run = writer.add_run(capture::RunKind::Timed, 1000), .launch = launch, .duration_ns = 1000});
  writer.finish();
  window.open(qs(folder / "k.wgcap"));
  settle();
  click_tab("Code");
  bench = named(window, "Code");
  ASSERT_NE(editor("left").note_at(2), nullptr);
  EXPECT_EQ(editor("left").note_at(2)->cells, QStringList({"75.0%", "long_scoreboard"}));
  EXPECT_EQ(editor("left").current_line(), 2);

  click(named(*bench, "Stalls"));
  auto* panel = named<QTreeView>(*bench, "code details");
  click(panel->viewport(), panel->visualRect(panel->model()->index(1, 0, panel->model()->index(0, 0))).center());
  EXPECT_EQ(editor("left").current_line(), 3);
  EXPECT_THAT(label("left", "remark left"), HasSubstr("drain 100%"));
}

TEST_F(Workbench, ADroppedShaderIsCompiledAndItsLinesAreLinked) {
  write_file(folder / "k.comp", as_bytes(kShader));
  QMimeData data;
  data.setUrls({QUrl::fromLocalFile(qs(folder / "k.comp"))});
  QDragEnterEvent enter({9, 9}, Qt::CopyAction, &data, Qt::LeftButton, {});
  QDropEvent drop({9, 9}, Qt::CopyAction, &data, Qt::LeftButton, {});
  QCoreApplication::sendEvent(&window, &enter);
  QCoreApplication::sendEvent(&window, &drop);
  settle();
  bench = named(window, "Kernel file");
  EXPECT_EQ(window.windowTitle(), "k.comp — Warpglass");
  editor("left").go_to_line(4);
  EXPECT_THAT(marked("right"), testing::Contains(HasSubstr("Sqrt")));

  click(named(*bench, "Instruction mix"));
  const QAbstractItemModel& mix = *named<QTreeView>(*bench, "code details")->model();
  EXPECT_EQ(mix.index(0, 0).data().toString(), "SPIR-V");
  EXPECT_EQ(mix.match(mix.index(0, 0), Qt::DisplayRole, "OpStore", 1, Qt::MatchRecursive).size(), 1);
}

TEST_F(Workbench, ACompileErrorIsShownAtItsLine) {
  open_file("k.comp", QString(kShader).replace("sqrt", "squirt").toStdString());
  EXPECT_THAT(label("right", "remark right"), AllOf(HasSubstr("line 4"), HasSubstr("squirt")));
  EXPECT_THAT(marked("left"), ElementsAre(HasSubstr("squirt")));
  editor("left").go_to_line(1);
  EXPECT_THAT(marked("left"), ElementsAre("#version 450", HasSubstr("squirt")));
  EXPECT_FALSE(named(*bench, "save right")->isEnabled());

  open_file("empty.cu", "");
  EXPECT_THAT(named<QLabel>(window, "problem")->text().toStdString(), HasSubstr("empty"));
}

TEST_F(Workbench, PtxShowsItsNeedsAndLeadsToWhatDecidesThem) {
  const FakeTool ptxas("WARPGLASS_PTXAS", folder / "ptxas", "kill -KILL $$");
  open_file("k.ptx", as_text(map_file(WG_FIXTURES "/triton_matmul_sm90.ptx").span));
  EXPECT_EQ(label("right", "reason"), "SASS cannot be made.");
  EXPECT_THAT(label("left", "remark left"), HasSubstr("Needs CUDA 12.0 (PTX 8.0) and sm_90a (Hopper) only"));

  click(named(*bench, "PTX needs"));
  auto* panel = named<QTreeView>(*bench, "code details");
  const QAbstractItemModel& rows = *panel->model();
  const QModelIndex row =
      rows.match(rows.index(0, 0), Qt::DisplayRole, "wgmma.mma", 1, Qt::MatchRecursive | Qt::MatchStartsWith).value(0);
  click(panel->viewport(), panel->visualRect(row).center());
  EXPECT_THAT(marked("left"), ElementsAre(HasSubstr("wgmma.mma_async")));
  const LineNote* note = editor("left").note_at(editor("left").current_line());
  ASSERT_NE(note, nullptr);
  EXPECT_EQ(note->cells, QStringList({"8.0", "12.0", "90a"}));
}

TEST_F(Workbench, ACapturesSourceIsCompiledAndPreprocessedOnlyOnRequest) {
  const std::optional<std::string> cpp = capture::find_tool("cpp");
  if (!cpp) GTEST_SKIP() << "cpp is not installed";
  const FakeTool watched("WARPGLASS_CPP", folder / "cpp", "touch '" + folder / "ran" + "'; exec " + *cpp + " \"$@\"");
  open_cuda_capture();
  EXPECT_EQ(label("right", "reason"), "PTX is not in the capture.");
  EXPECT_FALSE(QFile::exists(qs(folder / "ran")));
  EXPECT_THAT(dimmed(), testing::IsEmpty());

  choose("pass left", "sm_80");
  settle();
  EXPECT_TRUE(QFile::exists(qs(folder / "ran")));
  EXPECT_THAT(dimmed(), ElementsAre("int host;"));
  choose("pass left", "host");
  settle();
  EXPECT_THAT(dimmed(), ElementsAre("int device;"));
  EXPECT_THAT(label("left", "remark left"), HasSubstr("1 line left out"));
}

TEST_F(Workbench, InANarrowViewThePanelTakesAPanesPlace) {
  open_small();
  click_tab("Code");
  bench = named(window, "Code");
  click(named(*bench, "Statistics"));
  EXPECT_FALSE(named(*bench, "left pane")->isVisible());
  EXPECT_GT(named(*bench, "right pane")->width(), 400);
  click(named(*bench, "Statistics"));
  EXPECT_TRUE(named(*bench, "left pane")->isVisible());
}

TEST_F(Workbench, AHungCompilerCanBeStoppedAndTheTargetReachesIt) {
  const FakeTool ptxas("WARPGLASS_PTXAS", folder / "ptxas", "echo \"$@\" > '" + folder / "flags" + "'; exit 1");
  open_file("k.ptx", ".version 7.0\n.target sm_80\n.address_size 64\n.entry k() { ret; }\n");
  choose("target right", "sm_89");
  settle();
  EXPECT_THAT(as_text(map_file(folder / "flags").span), HasSubstr("sm_89"));

  const FakeTool hung("WARPGLASS_PTXAS", folder / "hung", "sleep 600");
  choose("stage right", "cubin");
  ASSERT_TRUE(eventually([&] { return label("right", "reason") == "Making Cubin."; }));
  click_link("Kernel file", "Stop");
  EXPECT_EQ(label("right", "reason"), "Cubin was not made.");
}

}  // namespace
}  // namespace wg
