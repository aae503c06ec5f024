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
#include <QScreen>

#include "app/gui/shell/controls.h"

#include "widgets/annotator.h"
#include "widgets/theme.h"

namespace etscope {

void copyPicture(const Picture& picture, double scale) {
    QApplication::clipboard()->setImage(picture.toImage(scale));
}

QSize dialogSize(QSize roomy, const QWidget& over) {
    constexpr QSize frame(24, 48);
    return roomy.boundedTo(over.window()->size() - frame).boundedTo(over.screen()->availableSize() - frame);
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
    constexpr QSize roomy(1140, 660);
    resize(dialogSize(roomy, workbench));
    addPages(workbench, view);
    scale_->setAccessibleName(tr("Scale"));
    constexpr double leastScale = 0.25;
    constexpr int mostScale = 8;
    scale_->setRange(leastScale, mostScale);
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
            [this] { copy(/*asSvg=*/true); });
    connect(buttons->addButton(tr("Co&py"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            [this] { copy(/*asSvg=*/false); });
    connect(buttons->addButton(tr("&Save…"), QDialogButtonBox::ActionRole), &QPushButton::clicked, this,
            &ExportDialog::save);
    needPicture_ = {view_, caption_, inReport_, annotator_};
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
        const QString title = titleOfView(exhibit.view);
        view_->addItem(kept ? tr("Kept: %1, %2").arg(title, toQt(exhibit.frozen.label)) : title);
        pages_.append({exhibit, kept, kept});
        // What was drawn on this very picture comes back.
        if (exhibit.view == first && (!kept || isFrozenAs(exhibit, *session_.document(), now)))
            view_->setCurrentIndex(view_->count() - 1);
    };
    for (const Workbench::Panel& panel : workbench.panels()) {
        if (panel.view->applies(*session_.document())) add({panel.name, now}, /*kept=*/false);
    }
    add({std::string(wholeWindow), now}, /*kept=*/false);
    for (const Exhibit& exhibit : session_.conclusion().exhibits) add(exhibit, /*kept=*/true);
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
    const bool isFrozen = !page.exhibit.frozen.png.empty();
    caption_->setEnabled(!isFrozen);
    if (isFrozen) return showPicture(thawedPicture(page.exhibit.frozen));
    const QPointer<QWidget> focus = focusWidget();
    for (QWidget* widget : needPicture_) widget->setEnabled(false);
    studio_.pose(page.exhibit, [this, focus, posedPage = page_](Picture posed) {
        pages_[posedPage].still = stillOf(posed, *studio_.document(), pages_[posedPage].exhibit.viewpoint.selection);
        showPicture(std::move(posed));
        for (QWidget* widget : needPicture_) widget->setEnabled(true);
        (focus ? focus.data() : annotator_)->setFocus();
    });
}

void ExportDialog::showPicture(Picture picture) {
    picture_ = std::move(picture);
    picture_.annotations.clear();
    annotator_->setPreview(picture_.toImage(devicePixelRatioF()), picture_.size);
}

void ExportDialog::done(int result) {
    keepPage();
    page_ = -1;
    Conclusion conclusion = session_.conclusion();
    conclusion.exhibits.clear();
    for (const bool wasKept : {true, false}) {
        for (const Page& page : std::as_const(pages_)) {
            if (!page.inReport || page.wasKept != wasKept) continue;
            Exhibit exhibit = page.exhibit;
            if (!page.still.image.isNull()) exhibit.frozen = frozenOf(page.still);
            keepExhibit(conclusion, exhibit);
        }
    }
    const auto isSame = [](const Exhibit& a, const Exhibit& b) {
        return a.frozen == b.frozen && a.annotations == b.annotations;
    };
    if (!std::ranges::equal(conclusion.exhibits, session_.conclusion().exhibits, isSame)) session_.conclude(conclusion);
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

}  // namespace etscope
