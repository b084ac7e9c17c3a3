#include "views/common/tab_strip.h"

#include <QMenu>
#include <QPainter>
#include <QToolButton>

#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {

TabStrip::TabStrip(bool is_heading) : is_heading_(is_heading) {
  setDrawBase(false);
  setExpanding(false);
  QFont own = font();
  own.setBold(is_heading);
  setFont(own);
}

void TabStrip::dim(int tab, const QString& reason) {
  setTabToolTip(tab, plain_tooltip(reason));
  update();
}

QSize TabStrip::tabSizeHint(int tab) const { return minimumTabSizeHint(tab) + QSize(is_heading_ ? 8 : 18, 0); }

QSize TabStrip::minimumTabSizeHint(int tab) const {
  return {fontMetrics().horizontalAdvance(tabText(tab)) + 8, fontMetrics().height() + (is_heading_ ? 9 : 12)};
}

void TabStrip::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  for (int tab = 0; tab < count(); ++tab) {
    if (!isTabVisible(tab)) continue;
    const QRect area = tabRect(tab);
    const bool is_current = tab == currentIndex();
    const QColor live = is_current ? theme().text : blend(theme().text, theme().muted, 0.6);
    painter.setPen(is_dimmed(tab) ? blend(theme().muted, theme().window, is_current ? 0 : 0.5) : live);
    painter.drawText(area.adjusted(0, 0, 0, -1), Qt::AlignCenter, tabText(tab));
    if (is_current) painter.fillRect(area.adjusted(3, area.height() - 2, -3, 0), theme().accent);
  }
}

StripTabs::StripTabs() : strip_(new TabStrip(false)), more_(new QToolButton(this)) {
  setTabBar(strip_);
  more_->hide();
  more_->setProperty("look", "small");
  more_->setObjectName("more tabs");
  more_->setIcon(icon("chevron"));
  more_->setToolTip("The other views");
  connect(more_, &QToolButton::clicked, this, [this] {
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    for (int tab = 0; tab < count(); ++tab) {
      if (!isTabVisible(tab)) menu->addAction(tabText(tab), this, [this, tab] { setCurrentIndex(tab); });
    }
    menu->popup(more_->mapToGlobal(more_->rect().bottomLeft()));
  });
  connect(this, &QTabWidget::currentChanged, this, &StripTabs::fit_tabs);
}

void StripTabs::fit_tabs() {
  int needed = 0;
  for (int tab = 0; tab < count(); ++tab) needed += strip_->minimumTabSizeHint(tab).width();
  const bool overflows = needed > width();
  if (overflows) needed += more_->sizeHint().width() + 4;
  std::vector<bool> is_shown(count(), true);
  for (const bool hides_live_ones : {false, true}) {
    for (int tab = count() - 1; tab >= 0 && needed > width(); --tab) {
      if (!is_shown[tab] || tab == currentIndex() || !(hides_live_ones || strip_->is_dimmed(tab))) continue;
      is_shown[tab] = false;
      needed -= strip_->minimumTabSizeHint(tab).width();
    }
  }
  // Even a hidden corner takes room.
  if (overflows != (cornerWidget() != nullptr)) setCornerWidget(overflows ? more_ : nullptr);
  more_->setVisible(overflows);
  for (int tab = 0; tab < count(); ++tab) {
    // A view that is not in front needs no room.
    const QSizePolicy::Policy policy = tab == currentIndex() ? QSizePolicy::Preferred : QSizePolicy::Ignored;
    widget(tab)->setSizePolicy(policy, policy);
    if (isTabVisible(tab) != is_shown[tab]) setTabVisible(tab, is_shown[tab]);
  }
}

void StripTabs::resizeEvent(QResizeEvent* event) {
  fit_tabs();
  QTabWidget::resizeEvent(event);
}

}  // namespace wg
