#include "app/gui/dialogs/capture_dialog.h"

#include <QCheckBox>
#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QRegularExpressionValidator>
#include <QSpinBox>

#include "app/gui/shell/controls.h"
#include "app/gui/shell/session.h"
#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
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

CaptureDialog::CaptureDialog(const Capture* opened, const CaptureRequest& given, QWidget* parent)
    : QDialog(parent),
      path_(given.path),
      tensors_(given.tensors),
      method_(makeCombo(tr("Method"), {tr("inferred")})),
      case_(new QSpinBox),
      unit_(makeTimeUnitCombo(tr("Time unit"), tr("assumed"))),
      precision_(makeCombo(tr("Precision"), {tr("inferred")})) {
    constexpr int leastWidth = 620;
    const Capture unopened{.label = given.path.filename().string()};
    const Capture& capture = opened ? *opened : unopened;
    setWindowTitle(toQt(capture.label));
    setMinimumWidth(leastWidth);
    auto* form = new QFormLayout(this);
    addPaths(form, Dump, tr("ETDump"), {given.files.dump}, {capture.files.dump});
    addPaths(form, Buffer, tr("Debug buffer"), {given.files.buffer}, {capture.files.buffer});
    addPaths(form, Program, tr("Program"), {given.files.program}, {capture.files.program});
    addPaths(form, Record, tr("ETRecord"), {given.files.record}, {capture.files.record});
    addPaths(form, Data, tr("Weights (.ptd)"), given.files.data, capture.files.data);
    addPaths(form, Inputs, tr("Inputs (.npy or raw)"), given.inputs, capture.request.inputs);
    addPaths(form, Outputs, tr("Device's outputs"), given.files.outputs, capture.files.outputs);
    addPaths(form, Labels, tr("Labels"), {given.labels}, {capture.labelsFile});
    addPaths(form, Log, tr("Runtime's log"), {given.log}, {});
    addPaths(form, Runtimes, tr("Runtime's libraries"), given.runtimes, {});
    addPaths(form, Artifacts, tr("Artifacts"), given.artifacts, {opened ? capture.folder() : Path()});
    addPaths(form, Tokenizer, tr("Tokenizer"), {given.files.tokenizer}, {capture.files.tokenizer});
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
    for (const std::string_view name : floatFormatNames) precision_->addItem(toQt(name));
    if (given.precision) precision_->setCurrentText(toQt(nameOf(*given.precision)));
    precision_->setToolTip(tr("What the delegate calls compute floats in"));
    form->addRow(tr("Method"), method_);
    form->addRow(tr("Test case"), case_);
    form->addRow(tr("Time unit"), unit_);
    form->addRow(tr("Precision"), precision_);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    // Of the fields above, loose tensors have a use only for the program, which lends raw bytes a shape.
    const bool isLoose = capture.kind == Capture::Kind::Tensors;
    for (int row = 0; isLoose && row < form->rowCount(); ++row)
        form->setRowVisible(row, row == Program || row == Artifacts);
    if (isLoose || !opened) {
        addTensorFields(form, capture);
        connect(scale_, &QLineEdit::textChanged, buttons, [this, buttons] {
            std::optional<double> scale;
            buttons->button(QDialogButtonBox::Ok)->setEnabled(readAmount(*scale_, scale) && scale != 0);
        });
    }
    form->addRow(buttons);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
}

void CaptureDialog::addTensorFields(QFormLayout* form, const Capture& capture) {
    dtype_ = makeCombo(tr("Dtype of raw bytes"), {tr("inferred")});
    for (const char* name :
         {"float32", "float16", "bfloat16", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"})
        dtype_->addItem(name);
    const QString given = tensors_.dtype ? toQt(nameOf(*tensors_.dtype)) : dtype_->itemText(0);
    if (dtype_->findText(given) < 0) dtype_->addItem(given);
    dtype_->setCurrentText(given);
    shape_ = new QLineEdit(tensors_.shape ? toQt(formatList(*tensors_.shape)).mid(1).chopped(1) : QString());
    shape_->setValidator(
        new QRegularExpressionValidator(QRegularExpression(R"((\d{1,15}([,x] ?| ))*\d{0,15})"), shape_));
    if (!capture.runs.empty() && !capture.runs[0].outputs.empty())
        shape_->setPlaceholderText(toQt(formatList(capture.runs[0].outputs[0].shape())).mid(1).chopped(1));
    scale_ = new QLineEdit(tensors_.scale ? QString::number(*tensors_.scale, 'g', 17) : QString());
    scale_->setPlaceholderText(tr("not quantised"));
    zeroPoint_ = new QSpinBox;
    zeroPoint_->setRange(INT32_MIN, INT32_MAX);
    zeroPoint_->setValue(static_cast<int>(tensors_.zeroPoint));
    nhwc_ = new QCheckBox(tr("Tensors of rank 4 are stored as N, H, W, C"));
    nhwc_->setChecked(tensors_.nhwc);
    for (const auto& [name, field] : {std::pair<QString, QWidget*>(tr("Dtype of raw bytes"), dtype_),
                                      {tr("Shape of raw bytes"), shape_},
                                      {tr("Scale"), scale_},
                                      {tr("Zero point"), zeroPoint_}}) {
        field->setAccessibleName(name);
        form->addRow(name, field);
    }
    form->addRow(QString(), nhwc_);
}

void CaptureDialog::addPaths(QFormLayout* form, Part part, const QString& name, const std::vector<Path>& given,
                             const std::vector<Path>& found) {
    auto* edit = new QLineEdit(joined(given));
    edit->setAccessibleName(name);
    edit->setPlaceholderText(joined(found).isEmpty() ? tr("none found") : joined(found));
    QToolButton* browse = makeButton("…", tr("Choose: %1").arg(name));
    connect(browse, &QToolButton::clicked, this, [this, part] { chooseFiles(part); });
    QHBoxLayout* row = makeRow({edit, browse});
    row->setContentsMargins({});
    form->addRow(name, row);
    paths_[part] = edit;
}

bool CaptureDialog::chooseFiles(Part part) {
    const bool several = part == Data || part == Inputs || part == Outputs || part == Runtimes || part == Artifacts;
    const QString name = paths_[part]->accessibleName();
    const QString folder = pathText(isFolder(path_) ? path_ : path_.parent_path());
    QWidget* owner = isVisible() ? this : parentWidget();
    const QStringList chosen = several ? QFileDialog::getOpenFileNames(owner, name, folder)
                                       : QStringList(QFileDialog::getOpenFileName(owner, name, folder));
    if (chosen.join("").isEmpty()) return false;
    paths_[part]->setText(chosen.join(separator));
    return true;
}

bool CaptureDialog::askFor(Control control) {
    // The parts and then the other fields are in the order of Control.
    constexpr std::array parts = {Dump, Buffer, Program, Record, Data, Inputs, Outputs, Artifacts, Tokenizer};
    const std::array<QWidget*, 5> others = {method_, case_, unit_, precision_, dtype_};
    const auto place = static_cast<std::size_t>(control);
    if (place < parts.size()) return chooseFiles(parts[place]);
    if (QWidget* field = others.at(place - parts.size())) field->setFocus();
    return exec() == Accepted;
}

CaptureRequest CaptureDialog::request() const {
    const auto one = [&](Part field) { return pathOf(paths_[field]->text()); };
    const auto several = [&](Part field) {
        std::vector<Path> paths;
        for (const QString& text : paths_[field]->text().split(separator, Qt::SkipEmptyParts))
            paths.push_back(pathOf(text));
        return paths;
    };
    TensorOptions tensors = tensors_;
    if (dtype_) {
        tensors.dtype = dtypeFromName(dtype_->currentText().toStdString());
        tensors.shape.reset();
        for (const QString& size : shape_->text().split(QRegularExpression("[,x ]"), Qt::SkipEmptyParts)) {
            if (!tensors.shape) tensors.shape.emplace();
            tensors.shape->push_back(size.toLongLong());
        }
        readAmount(*scale_, tensors.scale);
        tensors.zeroPoint = zeroPoint_->value();
        tensors.nhwc = nhwc_->isChecked();
    }
    return {.path = path_,
            .files = {.dump = one(Dump),
                      .buffer = one(Buffer),
                      .program = one(Program),
                      .record = one(Record),
                      .data = several(Data),
                      .tokenizer = one(Tokenizer),
                      .outputs = several(Outputs)},
            .method = method_->currentIndex() > 0 ? method_->currentText().toStdString() : "",
            .timeUnit = unit_->currentIndex() > 0 ? std::optional(static_cast<TimeUnit>(unit_->currentIndex() - 1))
                                                  : std::nullopt,
            .testCase = case_->value() >= 0 ? std::optional(case_->value()) : std::nullopt,
            .inputs = several(Inputs),
            .artifacts = several(Artifacts),
            .tensors = tensors,
            .precision = floatFormatFromName(precision_->currentText().toStdString()),
            .labels = one(Labels),
            .log = one(Log),
            .runtimes = several(Runtimes)};
}

}  // namespace etscope
