#pragma once

#include <QFrame>

#include "core/gate/rules.h"

class QLabel;

namespace etscope {

/// A known exception is neither green nor red.
inline Verdict colourOf(CellVerdict verdict) {
    return verdict == CellVerdict::Pass ? Verdict::Pass
           : isAccepted(verdict)        ? Verdict::NothingCompared
                                        : Verdict::Fail;
}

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
