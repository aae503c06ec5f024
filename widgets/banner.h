#pragma once

#include <QFrame>

#include "core/session/summary.h"

class QLabel;

namespace etscope {

/// The verdict, its sentence, and under that the chain of stages.
class Banner : public QFrame {
public:
    explicit Banner(QWidget* parent = nullptr);

    /// `word` is "PASS" and the like; `verdict` gives the colour.
    void show(Verdict verdict, const QString& word, const QString& sentence,
              const std::vector<StageCheck>& stages = {});
    QString text() const;
    /// "input ok, export ok, quantisation FAULT", and so on.
    QString stagesText() const;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    void paintStages(QPainter& painter) const;

    Verdict verdict_ = Verdict::NothingCompared;
    QString word_;
    QLabel* sentence_;
    std::vector<StageCheck> stages_;
};

}  // namespace etscope
