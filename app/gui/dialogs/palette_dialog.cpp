#include "app/gui/dialogs/palette_dialog.h"

#include <QApplication>
#include <QHeaderView>
#include <QKeyEvent>
#include <QLineEdit>
#include <QMenu>
#include <QRegularExpression>
#include <QTreeWidget>
#include <QVBoxLayout>

#include "widgets/theme.h"

namespace etscope {

PaletteDialog::PaletteDialog(QList<Choice> choices, QWidget* parent)
    : QDialog(parent, Qt::Popup), choices_(std::move(choices)), words_(new QLineEdit), list_(new QTreeWidget) {
    constexpr QSize usualSize(560, 380);
    constexpr int belowMenus = 48;
    setAttribute(Qt::WA_DeleteOnClose);
    setAutoFillBackground(true);
    words_->setAccessibleName(tr("Command, op or capture"));
    words_->setPlaceholderText(tr("Type a command, an op or a capture"));
    list_->setAccessibleName(tr("Matches"));
    list_->setColumnCount(2);
    list_->setHeaderHidden(true);
    list_->setRootIsDecorated(false);
    list_->setFocusPolicy(Qt::NoFocus);
    list_->header()->setStretchLastSection(false);
    list_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
    list_->header()->setSectionResizeMode(1, QHeaderView::ResizeToContents);
    auto* frame = new QFrame;
    frame->setFrameShape(QFrame::StyledPanel);
    auto* column = new QVBoxLayout(frame);
    column->addWidget(words_);
    column->addWidget(list_);
    (new QVBoxLayout(this))->addWidget(frame);
    layout()->setContentsMargins({});
    resize(usualSize);
    move(parent->mapToGlobal(QPoint((parent->width() - width()) / 2, belowMenus)));
    words_->setFocus();
    connect(words_, &QLineEdit::textChanged, this, &PaletteDialog::showMatches);
    connect(words_, &QLineEdit::returnPressed, this, &PaletteDialog::takeCurrent);
    connect(list_, &QTreeWidget::itemClicked, this, &PaletteDialog::takeCurrent);
    showMatches();
}

QList<PaletteDialog::Choice> PaletteDialog::commandsOf(const QWidget& menu, const QString& path) {
    static const QRegularExpression mnemonic("&(.)");
    QList<Choice> commands;
    for (QAction* action : menu.actions()) {
        if (action->isSeparator() || !action->isEnabled() || !action->isVisible()) continue;
        const QString text = path + action->text().replace(mnemonic, "\\1");
        if (action->menu()) {
            Q_EMIT action->menu()->aboutToShow();
            commands << commandsOf(*action->menu(), text + " › ");
        } else {
            commands.push_back(
                {text, action->shortcut().toString(QKeySequence::NativeText), [action] { action->trigger(); }});
        }
    }
    return commands;
}

void PaletteDialog::showMatches() {
    constexpr int mostShown = 200;
    const QStringList words = words_->text().split(' ', Qt::SkipEmptyParts);
    list_->clear();
    for (int index = 0; index < choices_.size() && list_->topLevelItemCount() < mostShown; ++index) {
        const Choice& choice = choices_[index];
        const auto isThere = [&](const QString& word) { return choice.text.contains(word, Qt::CaseInsensitive); };
        if (!std::ranges::all_of(words, isThere)) continue;
        auto* item = new QTreeWidgetItem(list_, {choice.text, choice.remark});
        item->setData(0, Qt::UserRole, index);
        item->setForeground(1, theme().faint);
    }
    list_->setCurrentItem(list_->topLevelItem(0));
    if (!list_->currentItem()) (new QTreeWidgetItem(list_, {tr("Nothing has all those words.")}))->setDisabled(true);
}

void PaletteDialog::takeCurrent() {
    if (!list_->currentItem() || list_->currentItem()->isDisabled()) return;
    // The command may open a dialog, which must not find this one in its way.
    QMetaObject::invokeMethod(parent(), choices_[list_->currentItem()->data(0, Qt::UserRole).toInt()].take,
                              Qt::QueuedConnection);
    close();
}

void PaletteDialog::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    if (key != Qt::Key_Up && key != Qt::Key_Down) return QDialog::keyPressEvent(event);
    const int place = list_->currentIndex().row() + (key == Qt::Key_Down ? 1 : -1);
    if (QTreeWidgetItem* next = list_->topLevelItem(place)) list_->setCurrentItem(next);
}

}  // namespace etscope
