#include "widgets/theme.h"
#include "core/session/outline.h"

#include <QApplication>
#include <QFontDatabase>
#include <QLabel>
#include <QPainter>
#include <QPalette>
#include <QPlainTextEdit>
#include <QProxyStyle>
#include <QStyleOption>
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>

namespace etscope {
namespace {

Theme makeTheme(bool dark) {
    if (dark) {
        return {true,     0x1b1e23, 0x23272e, 0x2e333c, 0x3c424d, 0xe4e7ec, 0x9aa3b1,
                0x6aa9ff, 0x62b0ee, 0xf2a04c, 0x4cc38a, 0xff6f6f, 0xe5b94e, 0x4a515d};
    }
    return {false,    0xf1f3f6, 0xffffff, 0xe8ebf0, 0xd3d8e0, 0x1d2330, 0x626c7d,
            0x1f66d6, 0x1a6fb5, 0xc2610a, 0x17794a, 0xc62b36, 0x946300, 0xccd2dc};
}

/// QLabel lays out its text anew for every question about its height, and each change to the layout asks several.
class Label : public QLabel {
public:
    using QLabel::QLabel;

    int heightForWidth(int width) const override {
        if (auto now = std::tuple(text(), font(), margin(), wordWrap()); now != measured_) {
            measured_ = std::move(now);
            heights_.clear();
        }
        const auto [entry, isNew] = heights_.try_emplace(width);
        if (isNew) entry->second = QLabel::heightForWidth(width);
        return entry->second;
    }

private:
    mutable std::tuple<QString, QFont, int, bool> measured_;
    mutable std::map<int, int> heights_;
};

/// Fusion, with tabs that fit a narrow column and check boxes that show on a dark ground.
class Style : public QProxyStyle {
public:
    Style() : QProxyStyle("Fusion") {}

    int pixelMetric(PixelMetric metric, const QStyleOption* option, const QWidget* widget) const override {
        return metric == PM_TabBarTabHSpace   ? 12
               : metric == PM_TabBarTabVSpace ? 8
                                              : QProxyStyle::pixelMetric(metric, option, widget);
    }

    int styleHint(StyleHint hint, const QStyleOption* option, const QWidget* widget,
                  QStyleHintReturn* more) const override {
        return hint == SH_DialogButtonBox_ButtonsHaveIcons ? 0 : QProxyStyle::styleHint(hint, option, widget, more);
    }

    void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                       const QWidget* widget) const override {
        QProxyStyle::drawPrimitive(element, option, painter, widget);
        if (element != PE_IndicatorCheckBox || !theme().dark || option->state.testFlag(State_HasFocus)) return;
        painter->save();
        painter->setPen(theme().faint);
        painter->drawRect(option->rect.adjusted(0, 0, -1, -1));
        painter->restore();
    }
};

Theme& current() {
    static Theme theme = makeTheme(/*dark=*/false);
    return theme;
}

}  // namespace

const Theme& theme() {
    return current();
}

void applyTheme(bool dark) {
    current() = makeTheme(dark);
    const Theme& colours = current();
    if (!qApp->property("styled").toBool()) {
        qApp->setProperty("styled", true);
        QApplication::setStyle(new Style);
        // DejaVu is what is left when nobody has chosen a font, and it is too wide for dense tables.
        if (QFontInfo(QApplication::font()).family() == "DejaVu Sans" && QFontDatabase::hasFamily("Inter"))
            QApplication::setFont(QFont("Inter", 9));
        // Ligatures would turn the "3x3" of a name into "3×3".
        QFont plain = QApplication::font();
        plain.setStyleStrategy(QFont::PreferNoShaping);
        QApplication::setFont(plain);
    }
    QPalette palette(colours.surface, colours.window);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText}) {
        palette.setColor(role, colours.text);
        palette.setColor(QPalette::Disabled, role, blend(colours.faint, colours.window, 0.35));
    }
    palette.setColor(QPalette::Base, colours.surface);
    palette.setColor(QPalette::Button, dark ? colours.raised : colours.surface);
    palette.setColor(QPalette::AlternateBase, blend(colours.surface, colours.window, 0.5));
    palette.setColor(QPalette::ToolTipBase, colours.surface);
    palette.setColor(QPalette::PlaceholderText, colours.faint);
    palette.setColor(QPalette::Highlight, blend(colours.surface, colours.accent, dark ? 0.32 : 0.2));
    palette.setColor(QPalette::HighlightedText, colours.text);
    palette.setColor(QPalette::Link, colours.accent);
    palette.setColor(QPalette::Mid, colours.border);
    QApplication::setPalette(palette);
}

QColor inkOn(const QColor& background) {
    return qGray(background.rgb()) * 0.4 + background.green() * 0.6 > 135 ? QColor(0x14181f) : QColor(Qt::white);
}

QColor withAlpha(QColor colour, int alpha) {
    colour.setAlpha(alpha);
    return colour;
}

QColor blend(const QColor& a, const QColor& b, double share) {
    const auto mix = [&](int x, int y) { return qRound(x + (y - x) * share); };
    return {mix(a.red(), b.red()), mix(a.green(), b.green()), mix(a.blue(), b.blue())};
}

QColor errorColour(double snrDb) {
    using Stops = std::array<QRgb, 5>;
    const Stops stops = theme().dark ? Stops{0x3f6470, 0x5c7168, 0xc79c42, 0xe8763a, 0xc76bd0}
                                     : Stops{0xbfdfe0, 0xe6ecc8, 0xf8cf6b, 0xee8d55, 0x7d3a78};
    constexpr int snrOfFirstStop = 80;
    constexpr int decibelsPerStop = 20;
    constexpr double justBeforeLastStop = 3.999;
    const double at = std::clamp((snrOfFirstStop - snrDb) / decibelsPerStop, 0.0, justBeforeLastStop);
    const auto below = static_cast<std::size_t>(at);
    return blend(stops[below], stops[below + 1], at - std::floor(at));
}

QString shortened(const QFontMetrics& metrics, const QString& name, int width, const QString& other) {
    if (metrics.horizontalAdvance(name) <= width) return name;
    // The ending of a file of tensors says least.
    if (const QString ending = ".safetensors"; name.endsWith(ending))
        return shortened(metrics, name.chopped(ending.size()), width, other);
    QString form;
    for (const std::string& each : shortenings(name.toStdString(), other.toStdString())) {
        // A number alone says less than a word that is cut, if there is room for one.
        if (std::ranges::none_of(each, [](char letter) { return std::isalpha(static_cast<unsigned char>(letter)); }) &&
            !form.isEmpty() && width > metrics.horizontalAdvance("000000"))
            break;
        form = toQt(each);
        if (metrics.horizontalAdvance(form) <= width) return form;
    }
    return metrics.elidedText(form.remove(u'…'), Qt::ElideMiddle, width);
}

QLabel* plainLabel(const QString& text, QWidget* parent) {
    auto* label = new Label(parent);
    label->setTextFormat(Qt::PlainText);
    label->setText(text);
    return label;
}

QLabel* lineLabel() {
    class Line : public QLabel {
        void paintEvent(QPaintEvent* /*event*/) override {
            QPainter(this).drawText(contentsRect(), Qt::AlignVCenter,
                                    fontMetrics().elidedText(text(), Qt::ElideRight, contentsRect().width()));
        }
    };
    auto* label = new Line;
    label->setTextFormat(Qt::PlainText);
    label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    return label;
}

QString plainTip(const QString& text) {
    return "<p style='white-space:pre-wrap'>" + text.toHtmlEscaped() + "</p>";
}

QLabel* noteLabel() {
    QLabel* label = plainLabel();
    label->setWordWrap(true);
    label->setMargin(6);
    label->setMinimumWidth(1);
    label->setForegroundRole(QPalette::PlaceholderText);
    return label;
}

QPlainTextEdit* codeView(const QString& name) {
    auto* view = new QPlainTextEdit;
    view->setAccessibleName(name);
    view->setReadOnly(true);
    view->setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
    view->setFrameShape(QFrame::NoFrame);
    view->setLineWrapMode(QPlainTextEdit::NoWrap);
    QFont fixed("monospace");
    fixed.setStyleHint(QFont::Monospace, QFont::PreferNoShaping);
    fixed.setPointSizeF(view->font().pointSizeF() * 0.92);
    view->setFont(fixed);
    return view;
}

}  // namespace etscope
