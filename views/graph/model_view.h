// A model's graph before it is run, or when it cannot be: each node with its attributes and its weights' shapes.
#pragma once

#include "views/common/jobs.h"
#include "views/common/table.h"
#include "views/graph/canvas.h"
#include "views/graph/model_graph.h"
#include "views/setup/child.h"

class QLabel;
class QLineEdit;

namespace wg {

class ContentOrReason;

class ModelCanvas : public BoxCanvas {
 public:
  explicit ModelCanvas(std::function<void()> selection_changed);

  void set_graph(std::shared_ptr<const ModelGraph> graph);
  const ModelGraph* graph() const { return graph_.get(); }
  // Also brings it into sight.
  void choose(size_t box) override;

 protected:
  const BoxGraph* boxes() const override { return graph_ ? &graph_->boxes() : nullptr; }
  BoxGraph::Look look() const override;
  QString describe(size_t box) const override;

 private:
  std::function<void()> selection_changed_;
  std::shared_ptr<const ModelGraph> graph_;
};

class ModelView : public QWidget {
 public:
  // `program` is the path of `warpglass`, which reads the model.
  explicit ModelView(const QString& program);

  // It is read once the view is on screen.
  void set_model(const QString& path);
  bool has_model() const { return !path_.isEmpty(); }
  void take_search_focus();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void read_model();
  void show_graph(const std::shared_ptr<const ModelGraph>& graph);
  void show_node();
  // From the selected node on, and then from the first.
  void choose_next(const std::function<bool(const ModelGraph::Node&)>& is_wanted);

  QString path_;
  bool is_read_ = false;
  ModelCanvas* canvas_;
  TableModel* details_;
  QLineEdit* search_ = nullptr;
  QLabel* size_ = nullptr;
  QLabel* refusal_ = nullptr;
  QWidget* next_unsupported_ = nullptr;
  ContentOrReason* body_ = nullptr;
  Child reading_;
  Jobs jobs_;
};

}  // namespace wg
