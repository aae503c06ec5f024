#include "app/gui/panels/axes_bar.h"

#include <QCheckBox>
#include <QSlider>
#include <QSpinBox>

#include "app/gui/shell/controls.h"

namespace etscope {
namespace {

constexpr std::array roleFields = {&SliceSpec::sheet, &SliceSpec::rows, &SliceSpec::columns};

}  // namespace

AxesBar::AxesBar(QWidget* parent)
    : QWidget(parent),
      roles_{makeCombo(tr("The axis with a tile for each index")), makeCombo(tr("The axis of the rows")),
             makeCombo(tr("The axis of the columns"))},
      sliders_(new QHBoxLayout) {
    QHBoxLayout* row = makeRow({makeCaption(tr("Tiles")), roles_[0], makeCaption(tr("Rows")), roles_[1],
                                makeCaption(tr("Columns")), roles_[2]});
    row->addLayout(sliders_, 100);
    row->addStretch(1);
    row->setContentsMargins(6, 0, 6, 3);
    setLayout(row);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    for (std::size_t i = 0; i < roles_.size(); ++i)
        connect(roles_[i], &QComboBox::activated, this,
                [this, i] { assign(roleFields[i], roles_[i]->currentData().toInt()); });
}

void AxesBar::setSlice(const Shape& shape, const SliceSpec& spec) {
    const bool same = shape == shape_ && spec == spec_;
    shape_ = shape;
    spec_ = spec;
    if (same) return;  // a slider that is being dragged must live on
    // Sliders need the room that the word "axis" would take.
    bool slides = false;
    for (int axis = 0; axis < std::ssize(shape); ++axis) slides = slides || (shape[axis] > 1 && !spec.isShown(axis));
    const QString form = slides ? QString("%1 (%2)") : tr("axis %1 (%2)");
    for (std::size_t i = 0; i < roles_.size(); ++i) {
        roles_[i]->clear();
        if (roleFields[i] != &SliceSpec::columns) roles_[i]->addItem(tr("none"), -1);
        for (int axis = 0; axis < std::ssize(shape); ++axis) {
            if (shape[axis] > 1) roles_[i]->addItem(form.arg(axis).arg(shape[axis]), axis);
        }
        roles_[i]->setCurrentIndex(roles_[i]->findData(spec.*roleFields[i]));
    }
    while (const std::unique_ptr<QLayoutItem> item{sliders_->takeAt(0)}) {
        item->widget()->hide();
        item->widget()->deleteLater();
    }
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] > 1 && !spec.isShown(axis)) addSlider(axis);
    }
}

bool AxesBar::hasChoice() const {
    return std::ranges::count_if(shape_, [](std::int64_t size) { return size > 1; }) > 1;
}

void AxesBar::addSlider(int axis) {
    auto* slider = new QSlider(Qt::Horizontal);
    auto* number = new QSpinBox;
    auto* worst = new QCheckBox(tr("worst"));
    const int last = static_cast<int>(std::min<std::int64_t>(shape_[axis] - 1, INT32_MAX));
    slider->setRange(0, last);
    number->setRange(0, last);
    slider->setValue(static_cast<int>(spec_.index[axis]));
    number->setValue(slider->value());
    slider->setAccessibleName(tr("Index along axis %1").arg(axis));
    number->setAccessibleName(slider->accessibleName());
    worst->setToolTip(tr("Show the worst element along axis %1").arg(axis));
    worst->setAccessibleName(worst->toolTip());
    worst->setChecked(spec_.index[axis] == SliceSpec::worstOf);
    const auto changeIndex = [=, this] {
        spec_.index[axis] = worst->isChecked() ? SliceSpec::worstOf : slider->value();
        Q_EMIT changed(spec_);
    };
    connect(number, &QSpinBox::valueChanged, slider, &QSlider::setValue);
    connect(slider, &QSlider::valueChanged, this, [=](int index) {
        number->setValue(index);
        worst->setChecked(false);
        changeIndex();
    });
    connect(worst, &QCheckBox::clicked, this, changeIndex);
    for (QWidget* widget :
         std::initializer_list<QWidget*>{makeCaption(tr(" Axis %1").arg(axis)), slider, number, worst})
        sliders_->addWidget(widget);
}

void AxesBar::assign(int SliceSpec::*role, int axis) {
    SliceSpec spec = spec_;
    // The role that had this axis gets the one that is set free.
    for (const auto other : roleFields) {
        if (axis >= 0 && spec.*other == axis) spec.*other = spec_.*role;
    }
    spec.*role = axis;
    for (int spare = static_cast<int>(shape_.size()) - 1; spec.columns < 0 && spare >= 0; --spare) {
        if (shape_[spare] > 1 && !spec.isShown(spare)) spec.columns = spare;
    }
    if (spec.columns < 0) std::swap(spec.columns, spec.rows);
    const SliceSpec chosen = spec.fits(shape_) ? spec : spec_;
    spec_ = {};
    setSlice(shape_, chosen);
    Q_EMIT changed(chosen);
}

QString describe(const SliceSpec& spec, const Shape& shape, bool paired) {
    QStringList parts;
    if (spec.sheet >= 0)
        parts << AxesBar::tr("a tile for each index of axis %1%2")
                     .arg(spec.sheet)
                     .arg(paired ? AxesBar::tr(", worst first") : QString());
    if (spec.rows >= 0) parts << AxesBar::tr("rows are axis %1").arg(spec.rows);
    if (spec.columns >= 0)
        parts << (spec.rows >= 0 ? AxesBar::tr("columns are axis %1") : AxesBar::tr("axis %1 runs along the lines"))
                     .arg(spec.columns);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] > 1 && !spec.isShown(axis))
            parts << (spec.index[axis] < 0 ? AxesBar::tr("the worst along axis %1").arg(axis)
                                           : AxesBar::tr("axis %1 at %2").arg(axis).arg(spec.index[axis]));
    }
    return parts.join("; ");
}

}  // namespace etscope
