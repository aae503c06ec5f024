#include "app/gui/export_dialogs.h"

#include <QApplication>
#include <QCheckBox>
#include <QClipboard>
#include <QDialogButtonBox>
#include <QDoubleSpinBox>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QMimeData>
#include <QPushButton>

#include "app/gui/controls.h"
#include "core/base/error.h"
#include "widgets/annotator.h"
#include "widgets/theme.h"

namespace etscope {

void copyPicture(const Picture& picture, double scale) {
    QApplication::clipboard()->setImage(picture.toImage(scale));
}

ExportDialog::ExportDialog(Workbench& workbench, View view, QWidget* parent)
    : QDialog(parent),
      workbench_(workbench),
      view_(
          makeCombo(tr("View to export"), {tr("Heatmap"), tr("Timeline"), tr("Error by op"), tr("Plots of the tensor"),
                                           tr("Durations"), tr("Memory by op"), tr("Whole window")})),
      caption_(new QCheckBox(tr("Caption"))),
      scale_(new QDoubleSpinBox),
      annotator_(new Annotator),
      problem_(plainLabel()) {
    setWindowTitle(tr("Export a picture"));
    resize(1140, 640);
    view_->setCurrentIndex(static_cast<int>(view));
    caption_->setChecked(true);
    scale_->setAccessibleName(tr("Scale"));
    scale_->setRange(0.25, 8);
    scale_->setSingleStep(0.5);
    scale_->setValue(2);
    scale_->setSuffix("×");
    QComboBox* tool = makeCombo(tr("What to draw"), {tr("Box"), tr("Arrow"), tr("Note")});
    auto* note = new QLineEdit;
    note->setPlaceholderText(tr("Type a note, then click where it goes"));
    note->setAccessibleName(tr("Text of the note"));
    QToolButton* undo = makeButton(tr("Undo"), tr("Remove the last mark"));
    undo->setShortcut(QKeySequence::Undo);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    connect(buttons->addButton(tr("Copy as S&VG"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            [this] { copy(true); });
    connect(buttons->addButton(tr("Co&py"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            [this] { copy(false); });
    connect(buttons->addButton(tr("&Save…"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            &ExportDialog::save);
    for (QAbstractButton* button : buttons->buttons()) static_cast<QPushButton*>(button)->setAutoDefault(false);
    auto* column = new QVBoxLayout(this);
    column->addLayout(
        makeRow({view_, caption_, makeCaption(tr("  Scale")), scale_, makeCaption(tr("  Draw")), tool, note, undo}));
    column->addWidget(annotator_, 1);
    column->addLayout(makeRow({problem_, nullptr, buttons}));

    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(undo, &QToolButton::clicked, annotator_, &Annotator::undo);
    connect(tool, &QComboBox::currentIndexChanged, this,
            [this](int index) { annotator_->setTool(static_cast<Annotation::Kind>(index)); });
    connect(note, &QLineEdit::textChanged, this, [this, tool](const QString& text) {
        annotator_->setNoteText(text);
        tool->setCurrentIndex(static_cast<int>(Annotation::Kind::Note));
    });
    connect(view_, &QComboBox::currentIndexChanged, this, &ExportDialog::preview);
    connect(caption_, &QCheckBox::toggled, this, &ExportDialog::preview);
    preview();
}

Picture ExportDialog::picture() const {
    Picture result = pictureOf(workbench_, static_cast<View>(view_->currentIndex()));
    if (!caption_->isChecked()) result.caption.clear();
    result.annotations = annotator_->annotations();
    return result;
}

void ExportDialog::preview() {
    while (!annotator_->annotations().isEmpty()) annotator_->undo();  // they marked places in another picture
    const Picture plain = picture();
    annotator_->setPreview(plain.toImage(devicePixelRatioF()), plain.size);
}

void ExportDialog::copy(bool asSvg) {
    if (asSvg) {
        auto* content = new QMimeData;
        content->setData("image/svg+xml", picture().toSvg());
        content->setText(QString::fromUtf8(content->data("image/svg+xml")));
        QApplication::clipboard()->setMimeData(content);
    } else {
        copyPicture(picture(), scale_->value());
    }
    accept();
}

void ExportDialog::save() {
    QString filter;
    QString name =
        QFileDialog::getSaveFileName(this, tr("Save the picture"), view_->currentText().toLower().replace(' ', '-'),
                                     "PNG (*.png);;SVG (*.svg)", &filter);
    if (name.isEmpty()) return;
    if (!name.endsWith(".png", Qt::CaseInsensitive) && !name.endsWith(".svg", Qt::CaseInsensitive))
        name += filter.startsWith("SVG") ? ".svg" : ".png";
    try {
        savePicture(picture(), pathOf(name), scale_->value());
        accept();
    } catch (const Error& error) {
        problem_->setText(error.what());
    }
}

std::optional<ReportOptions> askForReport(const Document& document, QWidget* parent) {
    QDialog dialog(parent);
    dialog.setWindowTitle(QObject::tr("Write a bug report"));
    dialog.setMinimumWidth(560);
    QString suggestion = QDir::current().filePath("report-" + toQt(document.target().label));
    for (int number = 2; QFileInfo::exists(suggestion); ++number)
        suggestion = QDir::current().filePath(QString("report-%1-%2").arg(toQt(document.target().label)).arg(number));
    auto* folder = new QLineEdit(suggestion);
    folder->setAccessibleName(QObject::tr("Folder"));
    QToolButton* browse = makeButton("…", QObject::tr("Choose the folder"));
    auto* reproducer = new QCheckBox(QObject::tr("Add the suspect op's &inputs, weights, arguments and output"));
    reproducer->setEnabled(!document.comparison.suspects.empty());
    auto* strip = new QCheckBox(QObject::tr("Leave out &paths and source text"));
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    QPushButton* write = buttons->addButton(QObject::tr("&Write"), QDialogButtonBox::AcceptRole);
    auto* column = new QVBoxLayout(&dialog);
    column->addWidget(
        makeCaption(QObject::tr("report.md with its pictures, and report.html, go into this folder. They show the "
                                "suspect, and the views as they are now.")));
    QHBoxLayout* row = makeRow({folder, browse});
    row->setContentsMargins({});
    column->addLayout(row);
    for (QWidget* widget : std::initializer_list<QWidget*>{reproducer, strip, buttons}) column->addWidget(widget);
    write->setDefault(true);  // only once it is in the dialog
    QObject::connect(browse, &QToolButton::clicked, &dialog, [&] {
        if (const QString chosen = QFileDialog::getExistingDirectory(&dialog); !chosen.isEmpty())
            folder->setText(chosen);
    });
    QObject::connect(buttons, &QDialogButtonBox::accepted, &dialog, &QDialog::accept);
    QObject::connect(buttons, &QDialogButtonBox::rejected, &dialog, &QDialog::reject);
    if (dialog.exec() != QDialog::Accepted || folder->text().isEmpty()) return std::nullopt;
    return ReportOptions{pathOf(folder->text()), reproducer->isChecked(), strip->isChecked()};
}

}  // namespace etscope
