#include "app/gui/shell/controls.h"

#include <QAction>
#include <QLabel>
#include <QLineEdit>

#include "widgets/theme.h"
#include "widgets/wrapping_row.h"

namespace etscope {

QComboBox* makeCombo(const QString& name, const QStringList& items) {
    auto* combo = new QComboBox;
    combo->setAccessibleName(name);
    combo->setToolTip(name);
    combo->addItems(items);
    combo->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    return combo;
}

QComboBox* makeTimeUnitCombo(const QString& name, const QString& first) {
    return makeCombo(name, {first, "ns", "µs", "ms", QObject::tr("cycles")});
}

QToolButton* makeButton(const QString& text, const QString& tip) {
    auto* button = new QToolButton;
    button->setText(text);
    button->setToolTip(tip);
    button->setAccessibleName(tip);
    button->setFocusPolicy(Qt::TabFocus);
    return button;
}

QToolButton* buttonFor(QAction* action) {
    auto* button = new QToolButton;
    button->setDefaultAction(action);
    button->setAccessibleName(action->text().remove('&'));
    button->setFocusPolicy(Qt::TabFocus);
    return button;
}

QWidget* makeCaption(const QString& text) {
    QLabel* label = plainLabel(text);
    label->setForegroundRole(QPalette::PlaceholderText);
    return label;
}

QHBoxLayout* makeRow(std::initializer_list<QWidget*> widgets) {
    auto* row = new WrappingRow;
    row->setContentsMargins(6, 3, 6, 3);
    row->setSpacing(6);
    for (QWidget* widget : widgets) {
        if (widget) {
            row->addWidget(widget);
        } else {
            row->addStretch();
        }
    }
    return row;
}

QVBoxLayout* makeColumn(QWidget* parent) {
    auto* column = new QVBoxLayout(parent);
    column->setContentsMargins({});
    column->setSpacing(0);
    parent->setBackgroundRole(QPalette::Base);
    parent->setAutoFillBackground(true);
    return column;
}

bool readNumber(QLineEdit& field, std::optional<double>& amount, double least, double most) {
    const QString text = field.text().trimmed().replace(',', '.');
    bool parsed = true;
    amount = text.isEmpty() ? std::nullopt : std::optional(text.toDouble(&parsed));
    parsed = parsed && (!amount || (std::isfinite(*amount) && *amount >= least && *amount <= most));
    QPalette colours;
    if (!parsed) colours.setColor(QPalette::Text, theme().fail);
    field.setPalette(colours);
    return parsed;
}

QString literally(QString text) {
    return text.replace('&', "&&");
}

}  // namespace etscope
