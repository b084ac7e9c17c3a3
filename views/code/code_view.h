// The selected pass's kernel, on a bench.
#pragma once

#include "views/common/jobs.h"
#include "views/common/session.h"

namespace wg {

class CodeBench;
class ContentOrReason;
struct BenchKernel;

class CodeView : public View {
 public:
  explicit CodeView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;

 private:
  void show_kernel(BenchKernel kernel);

  CodeBench* bench_;
  QWidget* edit_;
  ContentOrReason* body_;
  Id kernel_ = 0;
  Jobs jobs_;
};

}  // namespace wg
