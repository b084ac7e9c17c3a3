// A model's nodes as `warpglass nodes` gives them, in order of execution and laid out.
#pragma once

#include <QHash>
#include <QStringList>

#include "views/graph/box_graph.h"

namespace wg {

class ModelGraph {
 public:
  struct Tensor {
    QString kind;
    QString layout;  // "f32 [64, 3]", as far as the file says.
  };

  // One of the model's inputs or outputs has no operator. Constants are weights, and have no box.
  struct Node {
    QString name;
    QString op;
    bool is_supported = true;
    std::vector<std::pair<QString, QString>> attributes;
    QStringList inputs;
    QStringList outputs;
  };

  // Takes a while, so it belongs in a job. Throws where the graph is too large to draw.
  ModelGraph(const QByteArray& json, const Progress& progress);

  const std::vector<Node>& nodes() const { return nodes_; }
  const BoxGraph& boxes() const { return *boxes_; }
  Tensor tensor(const QString& name) const { return tensors_.value(name); }
  std::optional<size_t> writer_of(const QString& tensor) const;
  // Why it cannot be run, or nothing.
  const QString& refusal() const { return refusal_; }
  int opset() const { return opset_; }

  void paint_node(QPainter& painter, size_t node, const QColor& colour) const;

 private:
  void sort_nodes();
  // A name and a value to each line.
  std::vector<std::pair<QString, QString>> lines_of(const Node& node) const;

  QHash<QString, Tensor> tensors_;
  std::vector<Node> nodes_;
  QHash<QString, size_t> writers_;
  std::optional<BoxGraph> boxes_;
  QString refusal_;
  int opset_ = 0;
};

}  // namespace wg
