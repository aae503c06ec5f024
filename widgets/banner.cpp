#include "widgets/banner.h"

#include <QApplication>
#include <QHBoxLayout>
#include <QLabel>
#include <QPainter>

#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int bannerPadding = 9;

QString linkText(const StageCheck& check) {
    const std::array words = {QObject::tr("ok"), QObject::tr("FAULT"), QObject::tr("not checked")};
    return toQt(nameOf(check.stage)) + " " + words[static_cast<std::size_t>(check.status)];
}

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

void Banner::show(Verdict verdict, const QString& word, const QString& sentence,
                  const std::vector<StageCheck>& stages) {
    verdict_ = verdict;
    word_ = word;
    stages_ = stages;
    const int chainHeight = stages.empty() ? 0 : fontMetrics().height();
    sentence_->setText(sentence);
    layout()->setContentsMargins(QFontMetrics(chipFont(font())).horizontalAdvance(word) + 42, bannerPadding, 12,
                                 bannerPadding + chainHeight);
    setAccessibleDescription(text());
    QFrame::show();
    update();
}

QString Banner::text() const {
    return word_ + " " + sentence_->text();
}

QString Banner::stagesText() const {
    QStringList links;
    for (const StageCheck& check : stages_) links << linkText(check);
    return links.join(", ");
}

void Banner::paintStages(QPainter& painter) const {
    const std::array colours = {theme().text, theme().fail, theme().faint};
    const QFont plain = QApplication::font();
    QPoint pen(layout()->contentsMargins().left(), height() - bannerPadding);
    const auto write = [&](const QString& words, const QColor& colour, const QFont& font) {
        painter.setPen(colour);
        painter.setFont(font);
        painter.drawText(pen, words);
        pen.rx() += painter.fontMetrics().horizontalAdvance(words);
    };
    for (const StageCheck& check : stages_) {
        if (&check != stages_.data()) write("   ›   ", theme().faint, plain);
        const bool atFault = check.status == StageCheck::Status::Fault;
        write(linkText(check), colours[static_cast<std::size_t>(check.status)], atFault ? chipFont(plain) : plain);
    }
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
    paintStages(painter);
}

}  // namespace etscope
