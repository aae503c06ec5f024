#pragma once

#include <QDialog>
#include "core/session/document.h"

class QComboBox;
class QFormLayout;
class QLabel;
class QLineEdit;

namespace etscope {

/// Adds a known exception for one op of the target to a rules file.
class RuleDialog : public QDialog {
    Q_OBJECT

public:
    RuleDialog(const Document& document, const OpRow& row, QWidget* parent);

    Path file() const;
    Rule rule() const;
    /// Writes the rule, or stays open and says why it cannot.
    void accept() override;

private:
    QLineEdit* addField(QFormLayout* form, const QString& name, const std::string& text, const QString& hint = {});
    void refresh();

    QComboBox* action_;
    QLineEdit* model_;
    QLineEdit* device_;
    QLineEdit* op_;
    QLineEdit* module_;
    QLineEdit* atol_;
    QLineEdit* reason_;
    QLineEdit* link_;
    QLineEdit* file_;
    QLabel* note_;
    QPushButton* add_;
};

}  // namespace etscope
