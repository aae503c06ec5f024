#include "widgets/source_view.h"

#include <QHBoxLayout>
#include <QPainter>
#include <QPlainTextEdit>
#include <QTextBlock>

#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int gutterMargin = 5;

}  // namespace

SourceView::SourceView(const QString& name) : text_(codeView(name)) {
    text_->setLineWrapMode(QPlainTextEdit::WidgetWidth);
    text_->setWordWrapMode(QTextOption::WrapAtWordBoundaryOrAnywhere);
    text_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    text_->viewport()->installEventFilter(this);
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins({});
    row->addWidget(text_);
    setFocusProxy(text_);
    connect(text_, &QPlainTextEdit::updateRequest, this, qOverload<>(&QWidget::update));
}

void SourceView::setLines(const QStringList& lines, std::optional<int> firstNumber, int marked) {
    firstNumber_ = firstNumber;
    marked_ = marked < lines.size() ? marked : -1;
    const int digitsWidth =
        text_->fontMetrics().horizontalAdvance(QString::number(firstNumber.value_or(0) + lines.size()));
    layout()->setContentsMargins(firstNumber ? digitsWidth + 2 * gutterMargin : 0, 0, 0, 0);
    text_->setPlainText(lines.join('\n'));
    QList<QTextEdit::ExtraSelection> highlights;
    if (marked_ >= 0) {
        QTextEdit::ExtraSelection line{QTextCursor(text_->document()->findBlockByNumber(marked_))};
        // With the line's end selected too, every row of a wrapped line is marked.
        line.cursor.movePosition(QTextCursor::EndOfBlock, QTextCursor::KeepAnchor);
        line.cursor.movePosition(QTextCursor::NextCharacter, QTextCursor::KeepAnchor);
        line.format.setBackground(palette().highlight());
        line.format.setProperty(QTextFormat::FullWidthSelection, true);
        highlights << line;
    }
    text_->setExtraSelections(highlights);
    revealMarked();
    update();
}

void SourceView::revealMarked() {
    if (marked_ < 0) return;
    text_->setTextCursor(QTextCursor(text_->document()->findBlockByNumber(marked_)));
    text_->centerCursor();
}

std::vector<std::pair<int, QRect>> SourceView::numbers() const {
    std::vector<std::pair<int, QRect>> shown;
    if (!firstNumber_) return shown;
    for (QTextBlock block = text_->cursorForPosition({0, 0}).block(); block.isValid(); block = block.next()) {
        const QRect start = text_->cursorRect(QTextCursor(block));
        if (start.top() >= text_->viewport()->height()) break;
        if (start.bottom() > 0)
            shown.emplace_back(*firstNumber_ + block.blockNumber(),
                               QRect(0, start.top(), text_->x() - gutterMargin, start.height()));
    }
    return shown;
}

void SourceView::paintEvent(QPaintEvent* /*event*/) {
    QPainter painter(this);
    painter.fillRect(0, 0, text_->x(), height(), theme().window);
    for (const auto& [number, place] : numbers()) {
        const bool isMarked = number == *firstNumber_ + marked_;
        QFont face = text_->font();
        face.setBold(isMarked);
        painter.setFont(face);
        painter.setPen(isMarked ? theme().accent : theme().faint);
        painter.drawText(place, Qt::AlignRight | Qt::AlignVCenter, QString::number(number));
    }
}

bool SourceView::eventFilter(QObject* watched, QEvent* event) {
    // The lines wrap anew once the text has had this event.
    if (event->type() == QEvent::Resize)
        QMetaObject::invokeMethod(this, &SourceView::revealMarked, Qt::QueuedConnection);
    return QWidget::eventFilter(watched, event);
}

}  // namespace etscope
