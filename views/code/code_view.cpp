#include "views/code/code_view.h"

#include "capture/code/editing.h"
#include "engine/base/text.h"
#include "views/code/code_bench.h"
#include "views/common/widgets.h"

namespace wg {

CodeView::CodeView(Session& shared)
    : View(shared, "Code"),
      bench_(new CodeBench),
      edit_(make_link("Edit", [this] { session().reveal("Replay"); })),
      body_(new ContentOrReason(bench_)),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  make_column(this)->addWidget(body_);
  edit_->setToolTip("Change this kernel, and replay it beside the original  (Ctrl+E)");
  bench_->add_control(edit_);
}

void CodeView::capture_changed() {
  kernel_ = 0;
  bench_->reset();
  body_->show_reason({});
}

void CodeView::selection_changed() {
  const Id launch = session().selection().launch;
  if (launch == 0) {
    jobs_.cancel();
    return body_->show_reason("This capture has no passes.", "Summary says why.");
  }
  const Id kernel = shown()->reader.launch(launch).kernel;
  if (std::exchange(kernel_, kernel) == kernel) return;
  jobs_.start(
      [capture = shown(), launch, kernel](const Progress&) {
        const capture::Reader& reader = capture->reader;
        std::vector<std::string> parts = capture::describe_resources(reader.kernel(kernel));
        parts.insert(parts.begin(), capture::short_kernel_name(reader, reader.launch(launch)));
        const auto unit = std::make_shared<const capture::CodeUnit>(capture::unit_of_kernel(reader, kernel));
        const auto& properties = reader.kernel(kernel).properties;
        return BenchKernel{unit, capture::stages_in(*unit), qs(join(parts, "  ·  ")),
                           Statistics(properties.begin(), properties.end())};
      },
      [this](BenchKernel found) { show_kernel(std::move(found)); });
}

void CodeView::show_kernel(BenchKernel kernel) {
  if (kernel.stages.empty()) {
    const bool is_cuda = shown()->reader.kernel(kernel_).api == "cuda";
    body_->show_reason("The capture holds no code for this kernel.",
                       is_cuda ? "Record its program with --code to get the PTX." : "");
    if (is_cuda && shown()->has_program())
      body_->offer("Set up a recording with --code", [this] { session().rerun({"--code"}); });
    return;
  }
  edit_->setVisible(capture::has_editable_stage(*kernel.unit));
  bench_->show_kernel(std::move(kernel));
  body_->show_content();
}

}  // namespace wg
