#pragma once

#include <QWidget>
#include <optional>

class QPlainTextEdit;

namespace etscope {

/// Lines of code with their numbers in a gutter. Long lines wrap, and one line is marked and kept in sight.
class SourceView : public QWidget {
    Q_OBJECT

public:
    explicit SourceView(const QString& name);

    /// With no number for the first line there is no gutter. `marked` counts from 0, and is -1 for none.
    void setLines(const QStringList& lines, std::optional<int> firstNumber, int marked);
    QPlainTextEdit& text() const { return *text_; }
    /// The numbers that are in sight, each with the place where it is drawn.
    std::vector<std::pair<int, QRect>> numbers() const;

protected:
    void paintEvent(QPaintEvent* event) override;
    bool eventFilter(QObject* watched, QEvent* event) override;

private:
    void revealMarked();

    QPlainTextEdit* text_;
    std::optional<int> firstNumber_;
    int marked_ = -1;
};

}  // namespace etscope
