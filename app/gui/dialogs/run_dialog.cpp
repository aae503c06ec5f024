#include "app/gui/dialogs/run_dialog.h"

#include <QDialogButtonBox>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>

#include "app/gui/dialogs/open_dialog.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/session.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/device.h"
#include "core/devices/device_list.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr const char* betweenPaths = "; ";

QString countsText(const std::vector<int>& counts) {
    QStringList parts;
    for (const int count : counts) parts << QString::number(count);
    return parts.join(", ");
}

/// Nothing for text that is no list; an empty list for no text.
std::optional<std::vector<int>> countsIn(const QLineEdit& field) {
    return field.text().trimmed().isEmpty() ? std::vector<int>() : parseCounts(field.text().toStdString());
}

}  // namespace

RunDialog::RunDialog(const QString& title, const QString& verb, RunRequest start, QWidget* parent)
    : QDialog(parent),
      start_(std::move(start)),
      prompt_(new QLineEdit(countsText(start_.prompt))),
      device_(makeCombo(tr("Device"))),
      threads_(new QLineEdit(countsText(start_.threads))),
      note_(noteLabel()) {
    constexpr int leastWidth = 640;
    setWindowTitle(title);
    setMinimumWidth(leastWidth);
    auto* form = new QFormLayout(this);
    const auto addField = [&](const QString& name, QLineEdit* field, const QString& hint) {
        field->setAccessibleName(name);
        field->setPlaceholderText(hint);
        form->addRow(name, field);
    };
    device_->setEditable(true);
    device_->setInsertPolicy(QComboBox::NoInsert);
    device_->setCurrentText(toQt(start_.device));
    form->addRow(tr("Device"), device_);
    program_ = addPath(form, tr("Program"), tr("a .pte or .bpte, or a folder with one"),
                       [this] { return OpenDialog::ask(tr("The program"), program_->text(), this); });
    inputs_ = addPath(form, tr("Inputs"), tr("those that it has bundled, or was last run with"), [this] {
        return QFileDialog::getOpenFileNames(this, tr("The inputs, in order")).join(betweenPaths);
    });
    addField(tr("Or a prompt"), prompt_, tr("the ids of its tokens, for a language model"));
    addField(tr("Threads"), threads_, tr("the runtime's choice; a list such as 4, 2, 1 times each"));
    runner_ = addPath(form, tr("Runner"), tr("etscope's own, with XNNPACK"),
                      [this] { return QFileDialog::getOpenFileName(this, tr("Your own runner")); });
    folder_ = addPath(form, tr("Keep runs in"), {}, [this] {
        return QFileDialog::getExistingDirectory(this, tr("The folder for runs"), folder_->text());
    });
    QStringList inputs;
    for (const Path& input : start_.program.inputs) inputs << pathText(input);
    inputs_->setText(inputs.join(betweenPaths));
    program_->setText(pathText(start_.program.path));
    runner_->setText(pathText(start_.runner));
    folder_->setText(pathText(start_.folder));

    note_->setMinimumHeight(2 * fontMetrics().lineSpacing());
    form->addRow(note_);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    go_ = buttons->addButton(verb, QDialogButtonBox::AcceptRole);
    form->addRow(buttons);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    for (QLineEdit* field : findChildren<QLineEdit*>())
        connect(field, &QLineEdit::textChanged, this, &RunDialog::refresh);
    refresh();
    findDevices();
}

QLineEdit* RunDialog::addPath(QFormLayout* form, const QString& name, const QString& hint,
                              const std::function<QString()>& ask) {
    auto* field = new QLineEdit;
    field->setAccessibleName(name);
    field->setPlaceholderText(hint);
    QToolButton* choose = makeButton(tr("Choose…"), tr("Choose: %1").arg(name));
    connect(choose, &QToolButton::clicked, this, [field, ask] {
        if (const QString chosen = ask(); !chosen.isEmpty()) field->setText(chosen);
    });
    QHBoxLayout* row = makeRow({field, choose});
    row->setContentsMargins({});
    form->addRow(name, row);
    return field;
}

void RunDialog::findDevices() {
    listing_.start([](Progress& progress) { return listDevices(progress); },
                   [this](const std::vector<ListedDevice>& devices) {
                       const QString typed = device_->currentText();
                       for (const ListedDevice& device : devices)
                           device_->addItem(toQt(device.name), toQt(device.note));
                       device_->setCurrentText(typed);
                       refresh();
                   },
                   FileWatch::Scope::New);
}

RunRequest RunDialog::request() const {
    RunRequest request = start_;
    // The parts that were named for one program do not hold for another.
    if (const Path program = pathOf(program_->text()); program != start_.program.path) request.program = {program};
    request.program.inputs.clear();
    for (const QString& input : inputs_->text().split(betweenPaths, Qt::SkipEmptyParts))
        request.program.inputs.push_back(pathOf(input));
    request.device = device_->currentText().trimmed().toStdString();
    request.prompt = countsIn(*prompt_).value_or(std::vector<int>());
    request.threads = countsIn(*threads_).value_or(std::vector<int>());
    request.runner = pathOf(runner_->text());
    request.folder = pathOf(folder_->text());
    return request;
}

QString RunDialog::problem() const {
    const RunRequest wanted = request();
    try {
        deviceNamed(wanted.device);
    } catch (const Error& error) {
        return error.what();
    }
    if (wanted.program.path.empty()) return tr("Choose a program.");
    if (wanted.folder.empty()) return tr("Choose a folder for the runs.");
    if (!countsIn(*prompt_)) return tr("A prompt is the ids of its tokens, such as 1, 4093, 198.");
    if (!wanted.prompt.empty() && !wanted.program.inputs.empty()) return tr("Give either inputs or a prompt.");
    if (!countsIn(*threads_) || !RunRequest::areThreadCounts(wanted.threads))
        return tr("Threads are whole numbers from 1 up, such as 4 or 1, 2, 4.");
    return {};
}

void RunDialog::refresh() {
    const QString wrong = problem();
    go_->setEnabled(wrong.isEmpty());
    note_->setText(wrong.isEmpty() ? device_->itemData(device_->findText(device_->currentText())).toString() : wrong);
}

}  // namespace etscope
