#include "widgets/banner.h"

#include <QHBoxLayout>
#include <QLabel>
#include <QPainter>

#include "widgets/theme.h"

namespace etscope {
namespace {

QFont chipFont(QFont font) {
    font.setWeight(QFont::Bold);
    return font;
}

}  // namespace

Banner::Banner(QWidget* parent) : QFrame(parent), sentence_(plainLabel()) {
    QFont larger = font();
    larger.setPointSizeF(larger.pointSizeF() * 1.15);
    setFont(larger);
    sentence_->setWordWrap(true);
    sentence_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    sentence_->setMaximumHeight(4 * fontMetrics().lineSpacing());
    sentence_->setMinimumWidth(1);
    (new QHBoxLayout(this))->addWidget(sentence_);
    setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Maximum);
    setAccessibleName(tr("Verdict"));
}

void Banner::show(Verdict verdict, const QString& word, const QString& sentence) {
    verdict_ = verdict;
    word_ = word;
    sentence_->setText(sentence);
    layout()->setContentsMargins(QFontMetrics(chipFont(font())).horizontalAdvance(word) + 42, 9, 12, 9);
    setAccessibleDescription(text());
    QFrame::show();
    update();
}

QString Banner::text() const {
    return word_ + " " + sentence_->text();
}

void Banner::paintEvent(QPaintEvent* /*event*/) {
    const QColor colour = verdict_ == Verdict::Pass   ? theme().pass
                          : verdict_ == Verdict::Fail ? theme().fail
                                                      : theme().faint;
    QPainter painter(this);
    painter.fillRect(rect(), blend(theme().surface, colour, theme().dark ? 0.16 : 0.09));
    const QRectF chip(10, (height() - fontMetrics().height() - 6) / 2.0, layout()->contentsMargins().left() - 22,
                      fontMetrics().height() + 6);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(colour);
    painter.drawRoundedRect(chip, 4, 4);
    painter.setPen(theme().dark ? theme().window : theme().surface);
    painter.setFont(chipFont(font()));
    painter.drawText(chip, Qt::AlignCenter, word_);
}

}  // namespace etscope
