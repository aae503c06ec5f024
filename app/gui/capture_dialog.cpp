#include "app/gui/capture_dialog.h"

#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLineEdit>
#include <QSpinBox>

#include "app/gui/controls.h"
#include "app/gui/session.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

const char* const separator = " | ";

QString joined(const std::vector<Path>& paths) {
    QStringList texts;
    for (const Path& path : paths) texts << pathText(path);
    return texts.join(separator);
}

}  // namespace

CaptureDialog::CaptureDialog(const Capture& capture, const CaptureRequest& given, QWidget* parent)
    : QDialog(parent),
      path_(given.path),
      tensors_(given.tensors),
      method_(makeCombo(tr("Method"), {tr("inferred")})),
      case_(new QSpinBox),
      unit_(makeTimeUnitCombo(tr("One tick"), tr("assumed"))) {
    setWindowTitle(toQt(capture.label));
    setMinimumWidth(620);
    auto* form = new QFormLayout(this);
    paths_ = {addPaths(form, tr("ETDump"), {given.files.dump}, {capture.files.dump}),
              addPaths(form, tr("Debug buffer"), {given.files.buffer}, {capture.files.buffer}),
              addPaths(form, tr("Program"), {given.files.program}, {capture.files.program}),
              addPaths(form, tr("ETRecord"), {given.files.record}, {capture.files.record}),
              addPaths(form, tr("Weights (.ptd)"), given.files.data, capture.files.data),
              addPaths(form, tr("Inputs (.npy or raw)"), given.inputs, {}),
              addPaths(form, tr("Artifacts"), given.artifacts, {capture.folder()})};
    int cases = 0;
    for (const MethodInfo& method : capture.methods) {
        method_->addItem(toQt(method.name));
        cases = std::max(cases, method.suite ? static_cast<int>(method.suite->cases.size()) : 0);
    }
    method_->setCurrentIndex(std::max(0, method_->findText(toQt(given.method))));
    case_->setRange(-1, cases - 1);
    case_->setSpecialValueText(tr("inferred"));
    case_->setValue(given.testCase.value_or(-1));
    unit_->setCurrentIndex(given.timeUnit ? 1 + static_cast<int>(*given.timeUnit) : 0);
    form->addRow(tr("Method"), method_);
    form->addRow(tr("Test case"), case_);
    form->addRow(tr("One tick"), unit_);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    form->addRow(buttons);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
}

QLineEdit* CaptureDialog::addPaths(QFormLayout* form, const QString& name, const std::vector<Path>& given,
                                   const std::vector<Path>& found) {
    auto* edit = new QLineEdit(joined(given));
    edit->setAccessibleName(name);
    edit->setPlaceholderText(joined(found).isEmpty() ? tr("none found") : joined(found));
    QToolButton* browse = makeButton("…", tr("Choose: %1").arg(name));
    connect(browse, &QToolButton::clicked, this, [=, this] {
        const bool several = edit == paths_[4] || edit == paths_[5] || edit == paths_[6];
        const QStringList chosen = several ? QFileDialog::getOpenFileNames(this, name, pathText(path_))
                                           : QStringList(QFileDialog::getOpenFileName(this, name, pathText(path_)));
        if (!chosen.join("").isEmpty()) edit->setText(chosen.join(separator));
    });
    QHBoxLayout* row = makeRow({edit, browse});
    row->setContentsMargins({});
    form->addRow(name, row);
    return edit;
}

CaptureRequest CaptureDialog::request() const {
    const auto one = [&](int field) { return pathOf(paths_[field]->text()); };
    const auto several = [&](int field) {
        std::vector<Path> paths;
        for (const QString& text : paths_[field]->text().split(separator, Qt::SkipEmptyParts))
            paths.push_back(pathOf(text));
        return paths;
    };
    return {path_,
            {one(0), one(1), one(2), one(3), several(4)},
            method_->currentIndex() > 0 ? method_->currentText().toStdString() : "",
            unit_->currentIndex() > 0 ? std::optional(static_cast<TimeUnit>(unit_->currentIndex() - 1)) : std::nullopt,
            case_->value() >= 0 ? std::optional(case_->value()) : std::nullopt,
            several(5),
            several(6),
            tensors_};
}

}  // namespace etscope
