#include "app/gui/export/export_dialogs.h"

#include <QApplication>
#include <QCheckBox>
#include <QClipboard>
#include <QDialogButtonBox>
#include <QDoubleSpinBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QMimeData>
#include <QPointer>
#include <QPushButton>

#include "app/gui/shell/controls.h"

#include "widgets/annotator.h"
#include "widgets/theme.h"

namespace etscope {

void copyPicture(const Picture& picture, double scale) {
    QApplication::clipboard()->setImage(picture.toImage(scale));
}

ExportDialog::ExportDialog(Workbench& workbench, std::string_view view, QWidget* parent)
    : QDialog(parent),
      session_(workbench.session),
      studio_(workbench, nullptr),
      view_(makeCombo(tr("View to export"))),
      caption_(new QCheckBox(tr("Caption"))),
      inReport_(new QCheckBox(tr("Keep in the &report and the workspace"))),
      scale_(new QDoubleSpinBox),
      annotator_(new Annotator) {
    setWindowTitle(tr("Export a picture"));
    resize(1140, 660);
    addPages(workbench, view);
    scale_->setAccessibleName(tr("Scale"));
    scale_->setRange(0.25, 8);
    scale_->setSingleStep(0.5);
    scale_->setValue(2);
    scale_->setSuffix("×");
    QComboBox* tool = makeCombo(tr("What to draw"), {tr("Box"), tr("Arrow"), tr("Note")});
    auto* note = new QLineEdit;
    note->setPlaceholderText(tr("Type a note, then click where it goes"));
    note->setAccessibleName(tr("Text of the note"));
    QToolButton* undo = makeButton(tr("Undo"), tr("Undo the last change"));
    undo->setShortcut(QKeySequence::Undo);
    QToolButton* redo = makeButton(tr("Redo"), tr("Make that change again"));
    redo->setShortcut(Qt::CTRL | Qt::SHIFT | Qt::Key_Z);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    connect(buttons->addButton(tr("Copy as S&VG"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            [this] { copy(true); });
    connect(buttons->addButton(tr("Co&py"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            [this] { copy(false); });
    connect(buttons->addButton(tr("&Save…"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            &ExportDialog::save);
    needPicture_ = {view_, caption_, annotator_};
    for (QAbstractButton* button : buttons->buttons()) {
        static_cast<QPushButton*>(button)->setAutoDefault(false);
        if (buttons->buttonRole(button) == QDialogButtonBox::ActionRole) needPicture_ << button;
    }
    auto* column = new QVBoxLayout(this);
    column->addLayout(makeRow(
        {view_, caption_, makeCaption(tr("  Scale")), scale_, makeCaption(tr("  Draw")), tool, note, undo, redo}));
    column->addWidget(annotator_, 1);
    column->addLayout(makeRow({inReport_, nullptr, buttons}));

    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(undo, &QToolButton::clicked, annotator_, &Annotator::undo);
    connect(redo, &QToolButton::clicked, annotator_, &Annotator::redo);
    connect(annotator_, &Annotator::noteSelected, note, &QLineEdit::setText);
    connect(annotator_, &Annotator::drawn, inReport_, [this] { inReport_->setChecked(true); });
    connect(tool, &QComboBox::currentIndexChanged, this,
            [this](int index) { annotator_->setTool(static_cast<Annotation::Kind>(index)); });
    connect(note, &QLineEdit::textEdited, this, [this, tool](const QString& text) {
        annotator_->setNoteText(text);
        tool->setCurrentIndex(static_cast<int>(Annotation::Kind::Note));
    });
    connect(view_, &QComboBox::currentIndexChanged, this, &ExportDialog::showPage);
    connect(caption_, &QCheckBox::clicked, this, &ExportDialog::showPage);
    showPage();
}

void ExportDialog::addPages(const Workbench& workbench, std::string_view first) {
    const Viewpoint now = workbench.viewpoint();
    const auto add = [&](const Exhibit& exhibit, bool kept) {
        const Workbench::Panel* panel = workbench.find(exhibit.view);
        const QString title = panel ? tr(panel->title) : tr("Whole window");
        const int row = session_.document()->rows.find(exhibit.viewpoint.selection);
        view_->addItem(
            kept ? tr("Kept: %1, %2").arg(title, row < 0 ? QString() : toQt(session_.document()->rows[row].label()))
                 : title);
        pages_.append({exhibit, kept, kept});
        // What was drawn on this view of this op comes back.
        if (exhibit.view == first && exhibit.viewpoint.selection == now.selection)
            view_->setCurrentIndex(view_->count() - 1);
    };
    for (const Workbench::Panel& panel : workbench.panels()) {
        if (panel.view->applies(*session_.document())) add({panel.name, now}, false);
    }
    add({std::string(wholeWindow), now}, false);
    for (const Exhibit& exhibit : session_.conclusion().exhibits) add(exhibit, true);
}

Picture ExportDialog::picture() const {
    Picture result = picture_;
    result.annotations = annotator_->annotations();
    return result;
}

void ExportDialog::keepPage() {
    if (page_ < 0) return;
    pages_[page_].exhibit.annotations = annotator_->annotations();
    pages_[page_].exhibit.caption = caption_->isChecked();
    pages_[page_].inReport = inReport_->isChecked();
}

void ExportDialog::showPage() {
    keepPage();
    const Page& page = pages_[view_->currentIndex()];
    if (std::exchange(page_, view_->currentIndex()) != view_->currentIndex())
        annotator_->setAnnotations(page.exhibit.annotations);
    caption_->setChecked(page.exhibit.caption);
    inReport_->setChecked(page.inReport);
    const QPointer<QWidget> focus = focusWidget();
    for (QWidget* widget : needPicture_) widget->setEnabled(false);
    studio_.pose(page.exhibit, [this, focus](Picture posed) {
        picture_ = std::move(posed);
        picture_.annotations.clear();
        annotator_->setPreview(picture_.toImage(devicePixelRatioF()), picture_.size);
        for (QWidget* widget : needPicture_) widget->setEnabled(true);
        (focus ? focus.data() : annotator_)->setFocus();
    });
}

void ExportDialog::done(int result) {
    keepPage();
    std::stable_partition(pages_.begin(), pages_.end(), [](const Page& page) { return page.wasKept; });
    page_ = -1;
    Conclusion conclusion = session_.conclusion();
    conclusion.exhibits.clear();
    for (const Page& page : pages_) {
        if (page.inReport) conclusion.exhibits.push_back(page.exhibit);
    }
    if (!std::ranges::equal(conclusion.exhibits, session_.conclusion().exhibits,
                            [](const Exhibit& a, const Exhibit& b) {
                                return std::tie(a.view, a.viewpoint.selection, a.annotations, a.caption) ==
                                       std::tie(b.view, b.viewpoint.selection, b.annotations, b.caption);
                            }))
        session_.conclude(conclusion);
    QDialog::done(result);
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
    QString name = QFileDialog::getSaveFileName(this, tr("Save the picture"), toQt(pages_[page_].exhibit.view),
                                                "PNG (*.png);;SVG (*.svg)", &filter);
    if (name.isEmpty()) return;
    if (!name.endsWith(".png", Qt::CaseInsensitive) && !name.endsWith(".svg", Qt::CaseInsensitive))
        name += filter.startsWith("SVG") ? ".svg" : ".png";
    Q_EMIT saving(prepareSaving(picture(), pathOf(name), scale_->value()), name);
    accept();
}

std::optional<ReportOptions> askForReport(const Session& session, QWidget* parent) {
    const Document& document = *session.document();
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
    reproducer->setEnabled(!document.diagnosis.suspects.empty() || session.markedRow() >= 0);
    reproducer->setChecked(session.markedRow() >= 0);
    auto* strip = new QCheckBox(QObject::tr("Leave out source text and all &folders"));
    static bool stripped = false;  // whoever asked for that once does not expect the next report to have them
    strip->setChecked(stripped);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    QPushButton* write = buttons->addButton(QObject::tr("&Write"), QDialogButtonBox::AcceptRole);
    auto* column = new QVBoxLayout(&dialog);
    column->addWidget(
        makeCaption(QObject::tr("report.md with its pictures, and report.html, go into this folder. They show the "
                                "suspect, and the pictures that you kept.")));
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
    stripped = strip->isChecked();
    return ReportOptions{pathOf(folder->text()), reproducer->isChecked(), stripped};
}

}  // namespace etscope
