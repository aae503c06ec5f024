#pragma once

#include <QFrame>

#include "core/session/summary.h"

class QLabel;

namespace etscope {

/// The verdict and its sentence.
class Banner : public QFrame {
public:
    explicit Banner(QWidget* parent = nullptr);

    /// `word` is "PASS" and the like; `verdict` gives the colour.
    void show(Verdict verdict, const QString& word, const QString& sentence);
    QString text() const;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    Verdict verdict_ = Verdict::NothingCompared;
    QString word_;
    QLabel* sentence_;
};

}  // namespace etscope
