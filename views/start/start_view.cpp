#include "views/start/start_view.h"

#include <QDir>
#include <QFileInfo>
#include <QScrollArea>
#include <QToolButton>

#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

QWidget* make_picture(const QIcon& picture, int size) {
  auto* holder = new QToolButton;
  holder->setIcon(picture);
  holder->setIconSize({size, size});
  holder->setFocusPolicy(Qt::NoFocus);
  holder->setAttribute(Qt::WA_TransparentForMouseEvents);
  return holder;
}

QPushButton* make_choice(std::string_view icon_name, const QString& title, const QString& detail,
                         const std::function<void()>& clicked) {
  auto* button = new QPushButton;
  button->setProperty("look", "card");
  button->setObjectName(title);
  button->setAccessibleName(title);
  button->setCursor(Qt::PointingHandCursor);
  auto* row = new QHBoxLayout(button);
  row->setContentsMargins(10, 7, 12, 7);
  row->addWidget(make_picture(icon(icon_name, &Theme::accent), 22));
  auto* words = make_column(nullptr, 2);
  words->addWidget(make_label(title, "strong"));
  words->addWidget(make_label(detail, "muted"));
  row->addLayout(words, 1);
  button->setMinimumSize(row->sizeHint());
  QObject::connect(button, &QPushButton::clicked, button, clicked);
  return button;
}

}  // namespace

StartView::StartView(const QString& samples_folder, Actions actions) : actions_(std::move(actions)) {
  auto* page = new QWidget;
  page->setMaximumWidth(880);
  auto* column = make_column(page, 18);

  auto* masthead = new QHBoxLayout;
  masthead->setSpacing(8);
  masthead->addWidget(make_picture(icon("warpglass"), 52));
  auto* words = make_column(nullptr, 2);
  words->addStretch();
  words->addWidget(make_label("Warpglass", "title"));
  words->addWidget(
      make_label("Where the time went on the GPU, what was in the buffers, and which pass first went wrong.", "muted"));
  words->addStretch();
  masthead->addLayout(words, 1);
  column->addLayout(masthead);

  auto* choices = make_column(nullptr, 8);
  choices->addWidget(make_label("Start", "heading"));
  choices->addWidget(
      make_choice("record", "Record a program…", "PyTorch, JAX, CUDA or Vulkan, unmodified", actions_.record_program));
  choices->addWidget(
      make_choice("model", "Profile a model…", "Run an ONNX file and capture it", actions_.choose_model));
  choices->addWidget(
      make_choice("open", "Open a capture…", "A .wgcap file or a trace; needs no GPU", actions_.choose_capture));

  struct Sample {
    const char* file;
    const char* title;
    const char* detail;
    QStringList flags;
  };
  bool has_samples = false;
  for (const Sample& sample : {Sample{"transformer.onnx", "Transformer", "Attention, norms and matmuls"},
                               Sample{"cnn.onnx", "Convolutional network", "Convolutions and pooling"},
                               Sample{"overflow.onnx",
                                      "Hidden overflow",
                                      "An fp16 fault that the output does not show",
                                      {"--precision", "fp16", "--check"}}}) {
    const QString path = QDir(samples_folder).filePath(sample.file);
    if (!QFileInfo::exists(path)) continue;
    if (!std::exchange(has_samples, true)) {
      choices->addSpacing(12);
      choices->addWidget(make_label("Samples", "heading"));
    }
    choices->addWidget(make_choice("run", sample.title, sample.detail,
                                   [this, path, flags = sample.flags] { actions_.open_sample(path, flags); }));
  }
  choices->addStretch();

  auto* history = make_column(nullptr, 8);
  history->addWidget(make_label("Recent", "heading"));
  recent_ = add_card(history, 1);

  auto* panes = new QHBoxLayout;
  panes->setSpacing(24);
  panes->addLayout(choices, 2);
  panes->addLayout(history, 3);
  column->addLayout(panes);
  column->addWidget(
      make_label("Or drop a model, a program, a capture, a trace or a kernel file anywhere on this window.", "muted"),
      0, Qt::AlignCenter);

  auto* centred = new QHBoxLayout;
  centred->addStretch();
  centred->addWidget(page, 10);
  centred->addStretch();
  auto* scroll = new QScrollArea;
  scroll->setWidgetResizable(true);
  scroll->setWidget(new QWidget);
  make_column(this)->addWidget(scroll);
  auto* outer = new QVBoxLayout(scroll->widget());
  outer->addStretch(2);
  outer->addLayout(centred);
  outer->addStretch(3);
}

void StartView::set_recent_files(const QStringList& paths) {
  clear_layout(recent_);
  for (const QString& path : paths) {
    const QFileInfo file(path);
    auto* row = new QHBoxLayout;
    row->addWidget(make_picture(icon(file.suffix() == "onnx" ? "model" : "capture", &Theme::muted), 14));
    row->addWidget(make_link(file.fileName(), [this, path] { actions_.open(path); }));
    auto* folder = new ElidedLabel(file.path(), "muted");
    folder->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    row->addWidget(folder, 1);
    recent_->addLayout(row);
  }
  if (paths.isEmpty()) {
    recent_->addWidget(make_label("Models and captures that you open appear here.", "muted"), 1, Qt::AlignCenter);
  } else {
    recent_->addStretch();
  }
}

}  // namespace wg
