#pragma once

#include <QWidget>

#include "core/image/slice.h"

class QComboBox;
class QHBoxLayout;

namespace etscope {

/// Chooses which axes of a tensor are drawn, and where the others stand.
class AxesBar : public QWidget {
    Q_OBJECT

public:
    explicit AxesBar(QWidget* parent = nullptr);

    void setSlice(const Shape& shape, const SliceSpec& spec);
    /// Whether more than one axis is longer than 1.
    bool hasChoice() const;

Q_SIGNALS:
    void changed(const etscope::SliceSpec& spec);

private:
    void assign(int SliceSpec::*role, int axis);
    void addSlider(int axis);

    Shape shape_;
    SliceSpec spec_;
    std::array<QComboBox*, 3> roles_;
    QHBoxLayout* sliders_;
};

/// Words a slice: "a tile for each index of axis 1, worst first; rows are axis 2; columns are axis 3".
QString describe(const SliceSpec& spec, const Shape& shape, bool paired);

}  // namespace etscope
