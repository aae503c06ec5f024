#include "app/gui/shell/panel_group.h"

#include <QEvent>
#include <QMenu>
#include <QPainter>

#include "app/gui/shell/controls.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int cornerIconSize = 12;

/// `draw` works in a square of cornerIconSize.
QIcon cornerIcon(const std::function<void(QPainter&)>& draw) {
    constexpr int finestRatio = 2;
    QPixmap picture(QSize(cornerIconSize, cornerIconSize) * finestRatio);
    picture.setDevicePixelRatio(finestRatio);
    picture.fill(Qt::transparent);
    QPainter painter(&picture);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(theme().faint);
    painter.translate(0.5, 0.5);
    draw(painter);
    painter.end();
    return picture;
}

void drawFourCorners(QPainter& painter) {
    constexpr int last = cornerIconSize - 2;
    constexpr int arm = 3;
    for (const int x : {0, last}) {
        for (const int y : {0, last}) {
            painter.drawLine(x, y, x == 0 ? arm : last - arm, y);
            painter.drawLine(x, y, x, y == 0 ? arm : last - arm);
        }
    }
}

void drawTwoWindows(QPainter& painter) {
    constexpr int side = 7;
    constexpr int shift = 3;
    painter.drawRect(0, shift, side, side);
    painter.drawPolyline(QPolygon({{shift, shift}, {shift, 0}, {shift + side, 0}, {shift + side, side}, {side, side}}));
}

}  // namespace

PanelGroup::PanelGroup(const QString& name)
    : corner_(new QWidget(this)),
      enlarge_(makeButton({}, tr("Give this panel all the room, or take that back (Z)"))),
      float_(makeButton({}, tr("Move this panel into a window of its own"))) {
    setAccessibleName(name);
    setDocumentMode(true);
    setUsesScrollButtons(false);
    setElideMode(Qt::ElideRight);
    auto* row = new QHBoxLayout(corner_);
    row->setContentsMargins({});
    row->setSpacing(0);
    for (QToolButton* button : {float_, enlarge_}) {
        button->setAutoRaise(true);
        button->setIconSize({cornerIconSize, cornerIconSize});
        row->addWidget(button);
    }
    enlarge_->setCheckable(true);
    corner_->hide();
    drawIcons();
    tabBar()->setContextMenuPolicy(Qt::CustomContextMenu);
    connect(tabBar(), &QWidget::customContextMenuRequested, this, &PanelGroup::showTabMenu);
    connect(enlarge_, &QToolButton::clicked, this, &PanelGroup::enlargeClicked);
    connect(float_, &QToolButton::clicked, this, &PanelGroup::floatClicked);
    connect(this, &QTabWidget::tabBarDoubleClicked, this, &PanelGroup::enlargeClicked);
}

void PanelGroup::setTabs(const QList<Tab>& tabs) {
    QWidget* before = currentWidget();
    const Tab* front = nullptr;
    for (int index = 0; index < tabs.size(); ++index) {
        const Tab& tab = tabs[index];
        if (widget(index) != tab.widget) insertTab(index, tab.widget, {});
        if (tabText(index) != tab.title) setTabText(index, tab.title);
        if (isTabVisible(index) != tab.isShown) setTabVisible(index, tab.isShown);
        if (tab.isShown && (!front || tab.widget == before)) front = &tab;
    }
    if (front) setCurrentWidget(front->widget);
    fitCorner();
}

void PanelGroup::fitCorner() {
    const bool fits = tabBar()->sizeHint().width() + corner_->sizeHint().width() <= width();
    if (fits == (cornerWidget() != nullptr)) return;
    setCornerWidget(fits ? corner_ : nullptr);
    corner_->setVisible(fits);
}

void PanelGroup::resizeEvent(QResizeEvent* event) {
    fitCorner();
    QTabWidget::resizeEvent(event);
}

void PanelGroup::showTabMenu(QPoint point) {
    setCurrentIndex(tabBar()->tabAt(point));
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->addAction(enlarge_->isChecked() ? tr("Back to all panels") : tr("Enlarge this panel"), this,
                    &PanelGroup::enlargeClicked);
    menu->addAction(tr("Float this panel"), this, &PanelGroup::floatClicked);
    menu->popup(tabBar()->mapToGlobal(point));
}

void PanelGroup::setEnlarged(bool enlarged) {
    enlarge_->setChecked(enlarged);
}

QSize PanelGroup::minimumSizeHint() const {
    constexpr QSize least(180, 90);
    return least;
}

void PanelGroup::drawIcons() {
    enlarge_->setIcon(cornerIcon(drawFourCorners));
    float_->setIcon(cornerIcon(drawTwoWindows));
}

void PanelGroup::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) drawIcons();
    QTabWidget::changeEvent(event);
}

JobBar::JobBar() {
    setAccessibleName(tr("Jobs"));
    setExpanding(false);
    setUsesScrollButtons(false);
    setDrawBase(false);
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    setFont(bold);
}

QSize JobBar::tabSizeHint(int index) const {
    constexpr QSize padding(20, 18);
    return fontMetrics().size(0, tabText(index)) + padding;
}

void JobBar::paintEvent(QPaintEvent* /*event*/) {
    constexpr int underline = 3;
    constexpr int inset = 6;
    QPainter painter(this);
    for (int index = 0; index < count(); ++index) {
        const QRect place = tabRect(index);
        const QColor idle = isTabEnabled(index) ? theme().text : blend(theme().faint, theme().window, 0.5);
        painter.setPen(index == currentIndex() ? theme().accent : idle);
        painter.drawText(place, Qt::AlignCenter, tabText(index));
        if (index != currentIndex()) continue;
        painter.fillRect(place.adjusted(inset, place.height() - underline, -inset, 0), theme().accent);
        if (hasFocus()) painter.drawRect(place.adjusted(1, 1, -2, -1));
    }
}

}  // namespace etscope
