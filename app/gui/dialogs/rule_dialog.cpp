#include "app/gui/dialogs/rule_dialog.h"

#include <QDialogButtonBox>
#include <QFileInfo>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include "app/gui/shell/controls.h"
#include "app/gui/shell/session.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {

RuleDialog::RuleDialog(const Document& document, const OpRow& row, QWidget* parent)
    : QDialog(parent),
      action_(makeCombo(tr("Action"), {tr("Skip"), tr("Expect a failure"), tr("Set a tolerance")})),
      note_(noteLabel()) {
    constexpr int leastWidth = 600;
    setWindowTitle(tr("Add a rule for %1").arg(toQt(row.label())));
    setMinimumWidth(leastWidth);
    const Rule start = ruleFor(document.diagnosis, row.ops[Target], document.subject());
    // The suggested atol is enough for the op and for every output, since all are judged by it.
    double atol = row.tensors ? row.tensors->diff.passingAtol : NAN;
    for (const RunPair& pair : document.diagnosis.runs) {
        for (const OutputPair& output : pair.outputs) atol = std::fmax(atol, output.tensors.diff.passingAtol);
    }
    auto* form = new QFormLayout(this);
    action_->setCurrentIndex(static_cast<int>(start.action));
    form->addRow(tr("Action"), action_);
    atol_ = addField(form, "atol", std::isfinite(atol) ? formatTolerance(atol) : "");
    model_ = addField(form, tr("Model"), start.model, tr("any"));
    device_ = addField(form, tr("Device"), start.device, tr("any"));
    op_ = addField(form, tr("Op"), start.op, tr("any"));
    module_ = addField(form, tr("Module"), start.module, tr("any"));
    reason_ = addField(form, tr("Reason"), "", tr("so that others know when the rule can go"));
    link_ = addField(form, tr("Link"), "", tr("optional"));
    file_ = addField(form, tr("Rules file"), "");
    file_->setText(QFileInfo(pathText(document.setup.rules.empty() ? "etscope-rules.yaml" : document.setup.rules))
                       .absoluteFilePath());
    form->addRow(note_);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    add_ = buttons->addButton(tr("Add"), QDialogButtonBox::AcceptRole);
    form->addRow(buttons);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(action_, &QComboBox::currentIndexChanged, this, &RuleDialog::refresh);
    for (QLineEdit* edit : findChildren<QLineEdit*>())
        connect(edit, &QLineEdit::textChanged, this, &RuleDialog::refresh);
    reason_->setFocus();
    refresh();
}

QLineEdit* RuleDialog::addField(QFormLayout* form, const QString& name, const std::string& text, const QString& hint) {
    auto* edit = new QLineEdit(toQt(text));
    edit->setAccessibleName(name);
    edit->setPlaceholderText(hint);
    form->addRow(name, edit);
    return edit;
}

Path RuleDialog::file() const {
    return pathOf(file_->text());
}

Rule RuleDialog::rule() const {
    const auto text = [](const QLineEdit* edit) { return edit->text().trimmed().toStdString(); };
    Rule result{static_cast<Rule::Action>(action_->currentIndex()),
                text(reason_),
                text(link_),
                text(model_),
                text(device_),
                "",
                text(op_),
                text(module_)};
    if (result.action == Rule::Action::Tolerance)
        result.atol = parseReal(atol_->text().trimmed().replace(',', '.').toStdString());
    return result;
}

void RuleDialog::refresh() {
    const Rule current = rule();
    atol_->setEnabled(current.action == Rule::Action::Tolerance);
    add_->setEnabled(!current.reason.empty() && !file().empty() && (!atol_->isEnabled() || current.atol));
    note_->setText(toQt(ruleText(current)));
}

void RuleDialog::accept() {
    try {
        addRule(file(), rule());
        QDialog::accept();
    } catch (const Error& error) {
        note_->setText(error.what());
    }
}

}  // namespace etscope
