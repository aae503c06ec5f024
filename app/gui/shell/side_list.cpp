#include "app/gui/shell/side_list.h"

#include <QApplication>
#include <QClipboard>
#include <QKeyEvent>
#include <QListWidget>
#include <QMenu>
#include <QPainter>
#include <QStyledItemDelegate>

#include "app/gui/shell/controls.h"
#include "core/gate/history_report.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

enum CaptureRole : std::uint16_t { RemarkRole = Qt::UserRole, SideRole, VerdictRole };

/// A capture's name over a remark, between a bar in its side's colour and a sign for its verdict.
class CaptureDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& /*index*/) const override {
        return {0, 2 * option.fontMetrics.height() + 2 * padding};
    }

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        constexpr int barWidth = 3;
        constexpr int signWidth = 14;
        const QVariant side = index.data(SideRole);
        const QVariant verdict = index.data(VerdictRole);
        const QRect text = option.rect.adjusted(barWidth + padding, padding, -padding, -padding);
        painter->save();
        if (side.isValid()) {
            painter->fillRect(option.rect, theme().surface);
            painter->fillRect(QRect(option.rect.topLeft(), QSize(barWidth, option.rect.height())),
                              theme().ofSide(side.toInt()));
        }
        painter->setPen(withAlpha(theme().accent, 130));
        if (option.state.testFlag(QStyle::State_HasFocus)) painter->drawRect(option.rect.adjusted(0, 0, -1, -1));
        painter->setPen(theme().text);
        painter->drawText(text, Qt::AlignTop,
                          shortened(option.fontMetrics, index.data().toString(), text.width() - signWidth));
        painter->setPen(side.isValid() ? theme().ofSide(side.toInt()) : theme().faint);
        painter->drawText(
            text, Qt::AlignBottom,
            option.fontMetrics.elidedText(index.data(RemarkRole).toString(), Qt::ElideRight, text.width()));
        if (verdict.isValid()) {
            // In the order of Verdict.
            const std::array signs = {std::pair("✓", theme().pass), std::pair("✗", theme().fail),
                                      std::pair("–", theme().faint)};
            painter->setPen(signs.at(verdict.toInt()).second);
            painter->drawText(text, Qt::AlignTop | Qt::AlignRight, signs.at(verdict.toInt()).first);
        }
        painter->restore();
    }

private:
    static constexpr int padding = 5;
};

QString remarkOn(const CaptureList::Entry& entry) {
    if (!entry.problem.isEmpty()) return QObject::tr("cannot be compared");
    if (!entry.result) return "…";
    const ModelResult& result = *entry.result;
    QStringList figures = {toQt(snrText(result)),
                           result.mainTime() ? toQt(timeText(result.mainTime()->time, result.unit)) : ""};
    figures.removeAll(QString());
    return figures.join(", ");
}

}  // namespace

SideList::SideList(CaptureList& captures) : captures_(captures), list_(new QListWidget), commands_(new QVBoxLayout) {
    list_->setAccessibleName(tr("Captures"));
    list_->setItemDelegate(new CaptureDelegate(list_));
    list_->setFrameShape(QFrame::NoFrame);
    list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    list_->setContextMenuPolicy(Qt::CustomContextMenu);
    list_->viewport()->setAutoFillBackground(false);
    list_->installEventFilter(this);
    commands_->setContentsMargins(4, 4, 4, 4);
    commands_->setSpacing(3);
    QVBoxLayout* column = makeColumn(this);
    setBackgroundRole(QPalette::Window);
    column->addLayout(makeRow({makeCaption(tr("Captures"))}));
    column->addWidget(list_, 1);
    column->addLayout(commands_);
    connect(&captures, &CaptureList::changed, this, &SideList::showEntries);
    connect(list_, &QWidget::customContextMenuRequested, this, &SideList::showMenu);
    connect(list_, &QListWidget::clicked, this, [this](const QModelIndex& index) {
        Q_EMIT chosen(QApplication::keyboardModifiers().testFlag(Qt::ControlModifier) ? Reference : Target,
                      index.row());
    });
}

void SideList::addCommand(QAction* action, const QString& text) {
    action->setIconText(text);
    QToolButton* button = buttonFor(action);
    button->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    commands_->addWidget(button);
}

bool SideList::eventFilter(QObject* /*watched*/, QEvent* event) {
    if (event->type() != QEvent::KeyPress || list_->currentRow() < 0) return false;
    switch (static_cast<QKeyEvent*>(event)->key()) {
    case Qt::Key_Return:
    case Qt::Key_Enter: Q_EMIT chosen(Target, list_->currentRow()); return true;
    case Qt::Key_R: Q_EMIT chosen(Reference, list_->currentRow()); return true;
    case Qt::Key_Delete: captures_.remove(list_->currentRow()); return true;
    default: return false;
    }
}

void SideList::showEntries() {
    const int current = list_->currentRow();
    list_->clear();
    for (const CaptureList::Entry& entry : captures_.entries()) {
        const int place = list_->count();
        auto* item = new QListWidgetItem(entry.name, list_);
        item->setData(RemarkRole, remarkOn(entry));
        if (entry.verdict) item->setData(VerdictRole, static_cast<int>(*entry.verdict));
        for (const Side side : bothSides) {
            if (place != captures_.placeOf(side)) continue;
            item->setData(SideRole, static_cast<int>(side));
            item->setData(RemarkRole, side == Reference ? tr("reference") : tr("target"));
        }
        QStringList tip = {pathText(entry.request.path), entry.problem,
                           entry.result ? toQt(adviceOf(entry.result->summary).text) : QString(),
                           tr("A click makes it the target, and Ctrl+click the reference.")};
        tip.removeAll(QString());
        item->setToolTip(plainTip(tip.join('\n')));
    }
    list_->setCurrentRow(std::min(current, list_->count() - 1));
}

void SideList::showMenu(QPoint point) {
    const int place = list_->indexAt(point).row();
    if (place < 0) return;
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->addAction(tr("Make it the &target"), this, [this, place] { Q_EMIT chosen(Target, place); })
        ->setEnabled(place != captures_.placeOf(Target));
    menu->addAction(tr("Make it the &reference"), this, [this, place] { Q_EMIT chosen(Reference, place); })
        ->setEnabled(place != captures_.placeOf(Reference));
    menu->addAction(tr("&Copy its path"), this, [path = captures_.entries()[place].request.path] {
        QApplication::clipboard()->setText(pathText(path));
    });
    menu->addAction(tr("Take it &off the list"), this, [this, place] { captures_.remove(place); })
        ->setEnabled(place != captures_.placeOf(Target) && place != captures_.placeOf(Reference));
    menu->popup(list_->viewport()->mapToGlobal(point));
}

}  // namespace etscope
