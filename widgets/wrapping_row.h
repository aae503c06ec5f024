#pragma once

#include <QHBoxLayout>

namespace etscope {

/// A row of controls that goes on in further lines when it is too narrow for them.
class WrappingRow : public QHBoxLayout {
public:
    QSize minimumSize() const override;
    bool hasHeightForWidth() const override { return true; }
    int heightForWidth(int width) const override;
    int minimumHeightForWidth(int width) const override { return heightForWidth(width); }
    void setGeometry(const QRect& area) override;

private:
    bool fits(int width) const { return QHBoxLayout::minimumSize().width() <= width; }
    /// Each control's place in lines of that width, from the row's corner.
    std::vector<std::pair<QLayoutItem*, QRect>> wrapped(int width) const;
};

}  // namespace etscope
