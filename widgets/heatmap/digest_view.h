#pragma once

#include <QImage>

#include "core/image/digest.h"
#include "widgets/figure.h"

namespace etscope {

/// One side's tensor as a colour picture, or else as its best scores.
struct Digest {
    QString title;  ///< empty for a side that is not there
    QColor ink;     ///< of its side
    bool atFault = false;
    QImage picture;
    std::vector<ChoiceScore> scores;
    QStringList names;  ///< of those scores
};

/// The digests of one or two sides, next to each other.
class DigestView : public Figure {
public:
    explicit DigestView(QWidget* parent = nullptr);

    void setDigests(std::array<Digest, 2> digests);
    const Digest& digest(int side) const { return digests_[side]; }

protected:
    void draw(QPainter& painter) override;

private:
    void drawScores(QPainter& painter, int side, const QRectF& area) const;

    std::array<Digest, 2> digests_;
};

}  // namespace etscope
