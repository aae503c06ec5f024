#pragma once

#include <QColor>
#include <QString>
#include <string_view>

class QFontMetrics;
class QLabel;
class QPlainTextEdit;
class QWidget;

namespace etscope {

/// The colours that every view shares. Reference and target are a blue and an orange that colour-blind eyes tell apart.
struct Theme {
    bool dark = false;
    QColor window, surface, raised, border, text, faint, accent;
    QColor reference, target;
    QColor pass, fail, warning;
    QColor neutral;  ///< of a slice with nothing to say

    const QColor& ofSide(int side) const { return side == 0 ? reference : target; }
};

const Theme& theme();
/// Restyles the application. Views repaint by themselves.
void applyTheme(bool dark);

/// Black or white, whichever reads better on `background`.
QColor inkOn(const QColor& background);
QColor withAlpha(QColor colour, int alpha);
/// Mixes two colours, from `a` at a share of 0 to `b` at 1.
QColor blend(const QColor& a, const QColor& b, double share);
/// The colour of an SNR, which is the same in every view.
QColor errorColour(double snrDb);

inline QString toQt(std::string_view text) {
    return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// A name cut to `width`, which keeps what tells it from others, and from `other` above all.
QString shortened(const QFontMetrics& metrics, const QString& name, int width, const QString& other = {});

/// A label that never takes its text for markup, as text from a file must not be.
QLabel* plainLabel(const QString& text = {}, QWidget* parent = nullptr);
/// A plain label of a single line, which takes what room there is and ends in an ellipsis if that is too little.
QLabel* lineLabel();
/// A plain label that wraps, for a quiet remark above or in place of a view.
QLabel* noteLabel();
/// Read-only text in a fixed font.
QPlainTextEdit* codeView(const QString& name);
/// Plain text for a tool tip.
QString plainTip(const QString& text);

}  // namespace etscope
