#include "app/gui/export/report_preview.h"

#include <QCheckBox>
#include <QDialogButtonBox>
#include <QFileDialog>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <QListWidget>
#include <QPushButton>
#include <QShortcut>
#include <QSplitter>

#include "app/gui/export/export_dialogs.h"
#include "app/gui/export/report_text_view.h"
#include "app/gui/shell/controls.h"
#include "core/session/report_content.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int pictureIndexRole = Qt::UserRole;
constexpr QSize previewThumbnail(104, 52);
constexpr QLatin1String zipEnding(".zip");

/// Returns a path in the working folder that is in the way of nothing, whether as a folder or as a ZIP.
QString unusedReportPath(const Document& document) {
    const QString stem = QDir::current().filePath("report-" + toQt(document.target().label));
    QString path = stem;
    for (int number = 2; QFileInfo::exists(path) || QFileInfo::exists(path + zipEnding); ++number)
        path = QString("%1-%2").arg(stem, QString::number(number));
    return path;
}

QString listedNameOf(const ReportPicture& picture) {
    const QString title = titleOfView(picture.exhibit.view);
    const std::string& second = picture.exhibit.remark.empty() ? picture.still.facts.label : picture.exhibit.remark;
    const QString first = picture.isOfOthers ? QObject::tr("%1 (other captures)").arg(title)
                          : picture.isKept   ? QObject::tr("%1 (yours)").arg(title)
                                             : title;
    return first + QChar::LineSeparator + toQt(second);
}

/// The choice outlives the dialog: whoever left out source text and folders once expects that of the next report.
bool& stripsReports() {
    static bool strips = false;
    return strips;
}

}  // namespace

ReportPreview::ReportPreview(Workbench& workbench, QWidget* parent)
    : QDialog(parent), session_(workbench.session), text_(new ReportTextView) {
    constexpr QSize roomy(1180, 820);
    constexpr int listWidth = 270;
    setWindowTitle(tr("Bug report"));
    auto* splitter = new QSplitter;
    splitter->addWidget(buildPictureList());
    splitter->addWidget(text_);
    splitter->setChildrenCollapsible(false);
    splitter->setStretchFactor(1, 1);
    splitter->setSizes({listWidth, 2 * listWidth});
    auto* column = new QVBoxLayout(this);
    column->addWidget(splitter, 1);
    column->addLayout(buildDestination());
    resize(dialogSize(roomy, workbench));

    text_->setPlaceholderText(tr("Drawing the report's pictures…"));
    connect(&composing_, &Job::failed, text_, &QTextBrowser::setPlainText);
    showCurrent();
    showOptions();
    list_->setFocus();
    draftReport(workbench, {}, this, [this](ReportDraft draft) { takeDraft(std::move(draft)); });
}

QWidget* ReportPreview::buildPictureList() {
    list_ = new QListWidget;
    list_->setAccessibleName(tr("Pictures of the report"));
    list_->setIconSize(previewThumbnail);
    list_->setSpacing(2);
    list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    list_->setDragDropMode(QAbstractItemView::InternalMove);
    remark_ = new QLineEdit;
    remark_->setAccessibleName(tr("Caption of the picture"));
    remark_->setPlaceholderText(tr("Caption (F2)"));
    needCurrent_ = {remark_};

    auto* buttons = new QHBoxLayout;
    const auto offer = [&](const QString& text, const QString& tip, const QKeySequence& key,
                           const std::function<void()>& act) {
        QToolButton* button = makeButton(text, QString("%1 (%2)").arg(tip, key.toString(QKeySequence::NativeText)));
        button->setAccessibleName(tip);
        button->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
        connect(button, &QToolButton::clicked, this, act);
        new QShortcut(key, list_, this, act, Qt::WidgetShortcut);
        buttons->addWidget(button);
        needCurrent_ << button;
    };
    offer(tr("Up"), tr("Move the picture up"), Qt::CTRL | Qt::Key_Up, [this] { movePicture(-1); });
    offer(tr("Down"), tr("Move the picture down"), Qt::CTRL | Qt::Key_Down, [this] { movePicture(1); });
    offer(tr("Drop"), tr("Leave the picture out"), Qt::Key_Delete, [this] { dropPicture(); });
    new QShortcut(Qt::Key_F2, this, remark_, [this] { remark_->setFocus(Qt::ShortcutFocusReason); });

    const auto rearranged = [this] {
        isRearranged_ = true;
        showText();
        showCurrent();
    };
    connect(list_, &QListWidget::currentItemChanged, this, &ReportPreview::showCurrent);
    connect(list_->model(), &QAbstractItemModel::rowsMoved, this, rearranged);
    connect(list_, &QListWidget::itemChanged, this, rearranged);
    // Laying the whole text out again for each key would make typing lag.
    constexpr int pauseMilliseconds = 400;
    auto* pause = new QTimer(this);
    pause->setSingleShot(true);
    pause->setInterval(pauseMilliseconds);
    connect(pause, &QTimer::timeout, this, &ReportPreview::showText);
    connect(remark_, &QLineEdit::editingFinished, this, &ReportPreview::showText);
    connect(remark_, &QLineEdit::textEdited, this, [this, pause](const QString& text) {
        currentPicture()->exhibit.remark = text.toStdString();
        const QSignalBlocker quiet(list_);
        list_->currentItem()->setText(listedNameOf(*currentPicture()));
        isRearranged_ = true;
        pause->start();
    });

    auto* side = new QWidget;
    auto* column = new QVBoxLayout(side);
    column->setContentsMargins({});
    column->addWidget(list_, 1);
    column->addWidget(remark_);
    column->addLayout(buttons);
    return side;
}

QLayout* ReportPreview::buildDestination() {
    const auto makeOption = [](const QString& text, const QString& tip) {
        auto* box = new QCheckBox(text);
        box->setToolTip(tip);
        return box;
    };
    const Document& document = *session_.document();
    reproducer_ = makeOption(tr("&Reproducer"), tr("The suspect op's tensors and weights, with a script that shows its "
                                                   "fault with NumPy alone"));
    reproducer_->setEnabled(!document.diagnosis.suspects.empty() || session_.markedRow() >= 0);
    reproducer_->setChecked(session_.markedRow() >= 0);
    strip_ = makeOption(tr("Leave out source text and &folders"),
                        tr("Also devices' addresses, and your pictures of the window or of a panel of text"));
    strip_->setChecked(stripsReports());
    zip_ = makeOption(tr("One &ZIP"), tr("Write one file, and not a folder"));
    captures_ = makeOption(tr("With the c&aptures"), tr("Then etscope opens the ZIP as this comparison"));
    path_ = new QLineEdit(unusedReportPath(document));
    path_->setAccessibleName(tr("Folder or ZIP"));
    QToolButton* browse = makeButton("…", tr("Choose where the report goes"));
    hint_ = lineLabel();
    hint_->setForegroundRole(QPalette::PlaceholderText);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    write_ = buttons->addButton(tr("&Write"), QDialogButtonBox::AcceptRole);

    connect(zip_, &QCheckBox::clicked, this, [this](bool isZip) {
        const QString path = QDir::cleanPath(path_->text());
        path_->setText(isZip ? path + zipEnding : path.chopped(zipEnding.size()));
    });
    connect(captures_, &QCheckBox::clicked, this, [this](bool withCaptures) {
        if (withCaptures && !zip_->isChecked()) zip_->click();
    });
    connect(path_, &QLineEdit::textChanged, this, &ReportPreview::showOptions);
    for (const QCheckBox* box : {reproducer_, strip_, captures_}) {
        connect(box, &QCheckBox::toggled, this, &ReportPreview::showOptions, Qt::QueuedConnection);
        connect(box, &QCheckBox::toggled, this, &ReportPreview::compose, Qt::QueuedConnection);
    }
    connect(browse, &QToolButton::clicked, this, &ReportPreview::choosePlace);
    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);

    auto* choices = new QHBoxLayout;
    for (QCheckBox* box : {reproducer_, strip_, zip_, captures_}) choices->addWidget(box);
    choices->addWidget(hint_, 1);
    auto* place = new QHBoxLayout;
    place->addWidget(path_, 1);
    place->addWidget(browse);
    place->addWidget(buttons);
    auto* both = new QVBoxLayout;
    both->addLayout(choices);
    both->addLayout(place);
    return both;
}

ReportOptions ReportPreview::options() const {
    ReportOptions chosen{pathOf(path_->text()), reproducer_->isChecked(), strip_->isChecked()};
    chosen.captures = captures_->isChecked() && chosen.isZip() && !chosen.strip;
    return chosen;
}

ReportDraft ReportPreview::arranged() const {
    ReportDraft draft = *draft_;
    for (int row = 0; row < list_->count(); ++row) {
        const QListWidgetItem& item = *list_->item(row);
        draft.pictures[row] = draft_->pictures[item.data(pictureIndexRole).toInt()];
        draft.pictures[row].exhibit.dropped = item.checkState() == Qt::Unchecked;
    }
    return draft;
}

ReportPicture* ReportPreview::currentPicture() {
    const QListWidgetItem* item = list_->currentItem();
    return item ? &draft_->pictures[item->data(pictureIndexRole).toInt()] : nullptr;
}

void ReportPreview::takeDraft(ReportDraft draft) {
    draft_ = std::move(draft);
    for (const ReportPicture& picture : std::as_const(draft_->pictures)) {
        const QImage image = markedImage(picture.still, picture.exhibit.annotations);
        const QImage small =
            image.scaled(previewThumbnail * devicePixelRatioF(), Qt::IgnoreAspectRatio, Qt::SmoothTransformation);
        QIcon icon(QPixmap::fromImage(small));
        icon.addPixmap(QPixmap::fromImage(small), QIcon::Selected);
        auto* item = new QListWidgetItem(icon, listedNameOf(picture));
        item->setData(pictureIndexRole, marked_.size());
        item->setCheckState(picture.exhibit.dropped ? Qt::Unchecked : Qt::Checked);
        marked_ << image;
        list_->addItem(item);
    }
    list_->setCurrentRow(0);
    showOptions();
    compose();
}

void ReportPreview::compose() {
    if (!draft_) return;
    composing_.start(
        [draft = *draft_, chosen = options(), known = content_](Progress& progress) {
            ReportContent content =
                known ? *known : gatherReport(draft.document, draft.workspace.conclusion, draft.asked, progress);
            content.explorer = nullptr;  // the Markdown has none of it
            return std::pair(std::make_shared<const ReportContent>(content), composeDraft(draft, chosen, content));
        },
        [this](std::pair<std::shared_ptr<const ReportContent>, ReportPage> composed) {
            content_ = std::move(composed.first);
            page_ = std::move(composed.second);
            showText();
        });
}

void ReportPreview::showText() {
    if (!page_) return;
    const ReportDraft draft = arranged();
    const ReportOptions chosen = options();
    const std::vector<ReportImage> images = imagesOf(draft, chosen);
    QHash<QString, QImage> pictures;
    names_.clear();
    for (int row = 0; row < list_->count(); ++row) {
        if (!chosen.includes(draft.pictures[row])) continue;
        const int index = list_->item(row)->data(pictureIndexRole).toInt();
        names_[index] = toQt(images[pictures.size()].fileName);
        pictures[names_[index]] = marked_[index];
    }
    text_->showReport(toQt(page_->markdown(images)), pictures);
}

void ReportPreview::showCurrent() {
    const ReportPicture* picture = currentPicture();
    for (QWidget* widget : std::as_const(needCurrent_)) widget->setEnabled(picture != nullptr);
    if (!picture) return;
    if (const QString remark = toQt(picture->exhibit.remark); remark != remark_->text()) remark_->setText(remark);
    const int index = list_->currentItem()->data(pictureIndexRole).toInt();
    if (names_.contains(index)) text_->scrollToPicture(names_[index]);
}

void ReportPreview::showOptions() {
    const ReportOptions chosen = options();
    zip_->setChecked(chosen.isZip());
    captures_->setChecked(chosen.captures);
    captures_->setEnabled(!chosen.strip);
    write_->setEnabled(draft_ && !chosen.path.empty());
    const auto isStripped = [&](const ReportPicture& picture) { return chosen.strip && picture.still.facts.showsText; };
    if (chosen.captures) {
        hint_->setText(tr("They hold the model's weights, inputs, source lines and folders."));
    } else if (draft_ && std::ranges::any_of(draft_->pictures, isStripped)) {
        hint_->setText(tr("Your pictures of the window or of text are left out too."));
    } else {
        hint_->setText(tr("report.html adds the ops, a heatmap and a timeline to explore."));
    }
}

void ReportPreview::movePicture(int by) {
    const int row = list_->currentRow();
    if (row < 0 || row + by < 0 || row + by >= list_->count()) return;
    // A model moves a row to before the one that is named.
    list_->model()->moveRow({}, row, {}, by > 0 ? row + by + 1 : row + by);
    list_->scrollToItem(list_->currentItem());
}

void ReportPreview::dropPicture() {
    if (QListWidgetItem* item = list_->currentItem()) item->setCheckState(Qt::Unchecked);
}

void ReportPreview::choosePlace() {
    const bool isZip = zip_->isChecked();
    QString chosen = isZip ? QFileDialog::getSaveFileName(this, tr("Write the report"), path_->text(), "ZIP (*.zip)")
                           : QFileDialog::getExistingDirectory(this, tr("Write the report into"));
    if (chosen.isEmpty()) return;
    if (isZip && !chosen.endsWith(zipEnding, Qt::CaseInsensitive)) chosen += zipEnding;
    path_->setText(chosen);
}

void ReportPreview::keyPressEvent(QKeyEvent* event) {
    // Enter ends a caption, and does not write the report.
    const bool isEnter = event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter;
    if (isEnter && remark_->hasFocus()) return list_->setFocus();
    QDialog::keyPressEvent(event);
}

void ReportPreview::done(int result) {
    remark_->disconnect(this);  // it would report the end of its editing as the dialog is destroyed
    if (isRearranged_) session_.conclude(arranged().conclusion());
    if (result == Accepted && draft_) {
        const ReportOptions chosen = options();
        stripsReports() = chosen.strip;
        Q_EMIT writing(writingOf(arranged(), chosen), pathText(chosen.mainFile()));
    }
    QDialog::done(result);
}

}  // namespace etscope
