#include "widgets/banner.h"

#include <QEvent>
#include <QHBoxLayout>
#include <QLabel>
#include <QPainter>
#include <QPushButton>
#include <QTextLayout>

#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int bannerPadding = 6;
constexpr int chipMargin = 10;
constexpr int chipPadding = 9;

QString linkText(const StageCheck& check) {
    const std::array words = {QObject::tr("ok"), QObject::tr("FAULT"), QObject::tr("not checked")};
    return toQt(nameOf(check.stage)) + " " + words[static_cast<std::size_t>(check.status)];
}

QFont chipFont(QFont font) {
    font.setWeight(QFont::Bold);
    return font;
}

/// The start of a text that fills that many lines, with an ellipsis if there is more.
QString withinLines(const QString& text, const QFont& font, int width, int lines) {
    QTextLayout layout(text, font);
    layout.beginLayout();
    for (int number = 1; number <= lines; ++number) {
        QTextLine line = layout.createLine();
        if (!line.isValid()) break;
        line.setLineWidth(width);
        if (number == lines)
            return text.left(line.textStart()) +
                   QFontMetrics(font).elidedText(text.mid(line.textStart()), Qt::ElideRight, width);
    }
    return text;
}

}  // namespace

Banner::Banner(QWidget* parent)
    : QFrame(parent), headline_(plainLabel()), cause_(plainLabel()), chain_(new QLabel), buttons_(new QHBoxLayout) {
    constexpr double headlineScale = 1.2;
    QFont larger = font();
    larger.setPointSizeF(larger.pointSizeF() * headlineScale);
    larger.setWeight(QFont::DemiBold);
    headline_->setFont(larger);
    for (QLabel* label : {headline_, cause_}) {
        label->setWordWrap(true);
        label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    }
    for (QLabel* label : {headline_, cause_, chain_}) label->setMinimumWidth(1);
    chain_->setTextFormat(Qt::RichText);
    chain_->setAccessibleName(tr("Stages"));
    auto* top = new QHBoxLayout;
    top->setSpacing(chipMargin);
    top->addWidget(headline_, 1);
    top->addLayout(buttons_);
    buttons_->setSpacing(bannerPadding);
    auto* column = new QVBoxLayout(this);
    column->setSpacing(1);
    column->addLayout(top);
    column->addWidget(cause_);
    column->addWidget(chain_);
    setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Maximum);
    setAccessibleName(tr("Verdict"));
    connect(chain_, &QLabel::linkActivated, this, &Banner::stagesClicked);
    connect(chain_, &QLabel::linkHovered, this, [this](const QString& stage) {
        chain_->setToolTip(stage.isEmpty() ? QString() : plainTip(toQt(stages_.at(stage.toInt()).reason)));
    });
}

void Banner::show(Verdict verdict, const QString& word, const Answer& answer, const std::vector<StageCheck>& stages) {
    verdict_ = verdict;
    word_ = word;
    stages_ = stages;
    wholeCause_ = toQt(answer.cause);
    headline_->setText(toQt(answer.headline));
    cause_->setVisible(!wholeCause_.isEmpty());
    // One of them may be the button whose press led here.
    while (const auto item = std::unique_ptr<QLayoutItem>(buttons_->takeAt(0))) {
        item->widget()->hide();
        item->widget()->deleteLater();
    }
    const int chipWidth = QFontMetrics(chipFont(font())).horizontalAdvance(word) + 2 * chipPadding;
    layout()->setContentsMargins(chipWidth + 2 * chipMargin, bannerPadding, chipMargin, bannerPadding);
    showStages();
    fitCause();
    setAccessibleDescription(text());
    QFrame::show();
    update();
}

void Banner::addButton(const QString& text, const std::function<void()>& press) {
    auto* button = new QPushButton(text);
    connect(button, &QPushButton::clicked, this, press);
    buttons_->addWidget(button, 0, Qt::AlignTop);
}

QString Banner::text() const {
    return (word_ + " " + headline_->text() + " " + wholeCause_).trimmed();
}

QString Banner::stagesText() const {
    QStringList links;
    for (const StageCheck& check : stages_) links << linkText(check);
    return links.join(", ");
}

QColor Banner::colour() const {
    if (verdict_ == Verdict::NothingCompared) return theme().faint;
    return verdict_ == Verdict::Pass ? theme().pass : theme().fail;
}

void Banner::showStages() {
    const std::array colours = {theme().text, theme().fail, theme().faint};
    QStringList links;
    for (const StageCheck& check : stages_) {
        const bool atFault = check.status == StageCheck::Status::Fault;
        links << QString("<a href='%1' style='text-decoration:none;color:%2;font-weight:%3'>%4</a>")
                     .arg(links.size())
                     .arg(colours[static_cast<std::size_t>(check.status)].name(), atFault ? "bold" : "normal",
                          linkText(check));
    }
    chain_->setText(links.join(QString("<span style='color:%1'> &nbsp;›&nbsp; </span>").arg(theme().faint.name())));
    chain_->setVisible(!stages_.empty());
}

void Banner::fitCause() {
    // The views need the room more than a long cause does, whose rest is in its tip.
    constexpr int tallWindow = 700;
    const int lines = window()->height() < tallWindow ? 2 : 3;
    const QMargins margins = layout()->contentsMargins();
    // A token often starts with a space, where no line must end.
    const QString cause = QString(wholeCause_).replace(" \" ", " \"\u00a0");
    const QString shown = withinLines(cause, font(), width() - margins.left() - margins.right() - 2, lines);
    cause_->setText(shown);
    cause_->setToolTip(shown == cause ? QString() : plainTip(wholeCause_));
}

void Banner::resizeEvent(QResizeEvent* /*event*/) {
    fitCause();
}

void Banner::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) showStages();
    QFrame::changeEvent(event);
}

void Banner::paintEvent(QPaintEvent* /*event*/) {
    constexpr int chipRadius = 4;
    QPainter painter(this);
    painter.fillRect(rect(), blend(theme().surface, colour(), theme().dark ? 0.16 : 0.09));
    QRect chip(chipMargin, 0, layout()->contentsMargins().left() - 2 * chipMargin,
               fontMetrics().height() + bannerPadding);
    chip.moveCenter({chip.center().x(), headline_->geometry().center().y()});
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(colour());
    painter.drawRoundedRect(chip, chipRadius, chipRadius);
    painter.setPen(theme().dark ? theme().window : theme().surface);
    painter.setFont(chipFont(font()));
    painter.drawText(chip, Qt::AlignCenter, word_);
}

}  // namespace etscope
