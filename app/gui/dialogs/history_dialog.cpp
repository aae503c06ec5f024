#include "app/gui/dialogs/history_dialog.h"

#include <QDialogButtonBox>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>

#include "app/gui/shell/controls.h"
#include "core/formats/executorch/run_facts.h"
#include "widgets/theme.h"

namespace etscope {

HistoryDialog::HistoryDialog(const Document& document, const History& history, const ResultSeries* shown,
                             QWidget* parent)
    : QDialog(parent), model_(makeCombo(tr("Model"))), device_(makeCombo(tr("Device"))), commit_(new QLineEdit) {
    constexpr int leastWidth = 420;
    setWindowTitle(tr("Add %1 to the history").arg(toQt(document.target().label)));
    setMinimumWidth(leastWidth);
    for (const ResultSeries& series : history.series) {
        if (model_->findText(toQt(series.model)) < 0) model_->addItem(toQt(series.model));
        if (device_->findText(toQt(series.device)) < 0) device_->addItem(toQt(series.device));
    }
    const Capture& target = document.target();
    Subject subject = document.subject();
    if (subject.device.empty() && target.runFacts) subject.device = target.runFacts->machine.device;
    if (subject.model.empty() && shown) subject.model = shown->model;
    if (subject.device.empty() && shown) subject.device = shown->device;
    for (QComboBox* name : {model_, device_}) name->setEditable(true);
    model_->setCurrentText(toQt(subject.model));
    device_->setCurrentText(toQt(subject.device));
    commit_->setAccessibleName(tr("Commit"));
    commit_->setText(toQt(commitIn(std::filesystem::absolute(target.folder()))));
    commit_->setPlaceholderText(tr("or any other name for this version"));
    auto* form = new QFormLayout(this);
    form->addRow(tr("&Model"), model_);
    form->addRow(tr("&Device"), device_);
    form->addRow(tr("&Commit"), commit_);
    if (!commit_->text().isEmpty())
        form->addRow(QString(), makeCaption(tr("A guess: it is checked out in the capture's folder now.")));
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    buttons->button(QDialogButtonBox::Ok)->setText(tr("&Add"));
    form->addRow(buttons);
    const auto check = [this, buttons] {
        buttons->button(QDialogButtonBox::Ok)->setEnabled(!names().model.empty() && !names().device.empty());
    };
    for (const QComboBox* name : {model_, device_}) connect(name, &QComboBox::editTextChanged, this, check);
    check();
    if (!subject.model.empty() && !subject.device.empty()) {
        commit_->setFocus();
        commit_->selectAll();
    }
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
}

HistoryDialog::Names HistoryDialog::names() const {
    return {model_->currentText().trimmed().toStdString(), device_->currentText().trimmed().toStdString(),
            commit_->text().trimmed().toStdString()};
}

}  // namespace etscope
