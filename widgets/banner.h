#pragma once

#include <QFrame>

#include "core/session/summary.h"

class QHBoxLayout;
class QLabel;

namespace etscope {

/// A verdict: its word, a headline, the cause under that, the chain of stages, and buttons.
class Banner : public QFrame {
    Q_OBJECT

public:
    explicit Banner(QWidget* parent = nullptr);

    /// `word` is "PASS" and the like; `verdict` gives the colour. It removes the buttons.
    void show(Verdict verdict, const QString& word, const Answer& answer, const std::vector<StageCheck>& stages = {});
    void addButton(const QString& text, const std::function<void()>& press);
    /// The word, the headline and the cause.
    QString text() const;
    /// "input ok, export ok, quantisation FAULT", and so on.
    QString stagesText() const;

Q_SIGNALS:
    /// The user wants the reasons of the stages.
    void stagesClicked();

protected:
    void paintEvent(QPaintEvent* event) override;
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    QColor colour() const;
    void showStages();
    void fitCause();

    Verdict verdict_ = Verdict::NothingCompared;
    QString word_;
    QString wholeCause_;
    std::vector<StageCheck> stages_;
    QLabel* headline_;
    QLabel* cause_;
    QLabel* chain_;
    QHBoxLayout* buttons_;
};

}  // namespace etscope
