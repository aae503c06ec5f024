#pragma once

#include <QBoxLayout>
#include <QComboBox>
#include <QToolButton>
#include <cmath>
#include <optional>

class QLineEdit;

// Small controls, each made with the name that a screen reader gives it.
namespace etscope {

QComboBox* makeCombo(const QString& name, const QStringList& items = {});
/// `first`, then each TimeUnit in order.
QComboBox* makeTimeUnitCombo(const QString& name, const QString& first);
QToolButton* makeButton(const QString& text, const QString& tip);
/// It shows the action's icon text.
QToolButton* buttonFor(QAction* action);
/// A quiet label for the control beside it.
QWidget* makeCaption(const QString& text);
/// A row of controls, which wraps if it must. A null one takes up the slack.
QHBoxLayout* makeRow(std::initializer_list<QWidget*> widgets);
/// Gives `parent` a column with no margins.
QVBoxLayout* makeColumn(QWidget* parent);
/// Reads a number within those limits, or none from an empty field. Anything else turns red, and gives false.
bool readNumber(QLineEdit& field, std::optional<double>& amount, double least, double most = INFINITY);
inline bool readAmount(QLineEdit& field, std::optional<double>& amount, double most = INFINITY) {
    return readNumber(field, amount, 0, most);
}
/// Text for a menu or a button, where "&" would otherwise mark a shortcut.
QString literally(QString text);

}  // namespace etscope
