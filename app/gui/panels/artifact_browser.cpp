#include "app/gui/panels/artifact_browser.h"

#include <QApplication>
#include <QClipboard>
#include <QDesktopServices>
#include <QFileInfo>
#include <QHeaderView>
#include <QInputDialog>
#include <QLabel>
#include <QMenu>
#include <QScopedValueRollback>
#include <QSplitter>
#include <QTreeWidget>
#include <QUrl>
#include "app/gui/shell/controls.h"
#include "app/gui/shell/open_with.h"
#include "app/gui/shell/session.h"
#include "core/report/artifact_report.h"
#include "widgets/table/section_view.h"
#include "widgets/theme.h"

namespace etscope {

bool ArtifactBrowser::Entry::marks(int section, int row) const {
    const std::vector<OpId>& ops = shown()[section].ops;
    // All the rows are their partition's, so to mark them for it would say nothing.
    return selected.inner && row < std::ssize(ops) && ops[row] == selected;
}

bool ArtifactBrowser::Entry::hasMarks() const {
    const auto holdsIt = [&](const Section& part) { return std::ranges::count(part.ops, selected) > 0; };
    return selected.inner && std::ranges::any_of(shown(), holdsIt);
}

ArtifactBrowser::ArtifactBrowser(QWidget* lead, QWidget* parent)
    : QWidget(parent),
      list_(new QTreeWidget),
      about_(noteLabel()),
      preview_(new SectionView),
      openers_(new QMenu(tr("Open the file with"), this)) {
    list_->setAccessibleName(tr("Artifacts"));
    list_->setHeaderLabels({tr("File"), tr("Link"), tr("Holds")});
    list_->setRootIsDecorated(false);
    list_->setIconSize({8, 8});
    list_->setFrameShape(QFrame::NoFrame);
    list_->setTextElideMode(Qt::ElideMiddle);
    about_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    QToolButton* copy = makeButton(tr("Copy path"), tr("Copy the file's path"));
    QToolButton* folder = makeButton(tr("Show in folder"), tr("Open the folder that the file is in"));
    QToolButton* open = makeButton(tr("Open with"), tr("Open the file in another program"));
    QToolButton* table = makeButton(tr("Copy table"), tr("Copy the table as Markdown"));
    open->setMenu(openers_);
    open->setPopupMode(QToolButton::InstantPopup);
    fileButtons_ = {copy, folder, open};
    auto* lower = new QWidget;
    QVBoxLayout* inner = makeColumn(lower);
    inner->addWidget(about_);
    inner->addWidget(preview_, 1);
    auto* splitter = new QSplitter(Qt::Vertical);
    splitter->addWidget(list_);
    splitter->addWidget(lower);
    // The list keeps its share of the height, so that a short panel still has room for the table.
    constexpr int listShare = 1000;
    constexpr int tableShare = 3200;
    splitter->setSizes({listShare, tableShare});
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(makeRow({lead, nullptr, copy, folder, open, table}));
    column->addWidget(splitter, 1);

    connect(copy, &QToolButton::clicked, this, &ArtifactBrowser::copyPath);
    connect(folder, &QToolButton::clicked, this, &ArtifactBrowser::showInFolder);
    connect(preview_, &SectionView::picked, this, &ArtifactBrowser::pickRow);
    connect(table, &QToolButton::clicked, this, [this] {
        if (preview_->current()) QApplication::clipboard()->setText(toQt(preview_->current()->table.markdown()));
    });
    connect(openers_, &QMenu::aboutToShow, this, &ArtifactBrowser::fillOpeners);
    connect(list_, &QTreeWidget::currentItemChanged, this, &ArtifactBrowser::showEntry);
}

const Artifact* ArtifactBrowser::current() const {
    const int index = list_->currentIndex().row();
    return index < 0 || index >= std::ssize(entries_) ? nullptr : entries_[index].artifact;
}

ArtifactBrowser::Entry ArtifactBrowser::velaComparison(const std::vector<VelaLayer>& reference,
                                                       const std::vector<VelaLayer>& target) {
    return {.sections = {compareVelaLayers(reference, target)}};
}

void ArtifactBrowser::setEntries(std::vector<Entry> entries, std::shared_ptr<const void> owner,
                                 const QString& whenEmpty) {
    const int shown = owner == owner_ ? list_->currentIndex().row() : -1;
    int before = -1;
    bool sameTables = false;
    for (int index = 0; shown >= 0 && before < 0 && index < std::ssize(entries); ++index) {
        const Entry& entry = entries[index];
        if (entry.artifact != entries_[shown].artifact) continue;
        before = index;
        sameTables = !entry.artifact || (entry.sections.empty() && entries_[shown].sections.empty());
    }
    entries_ = std::move(entries);
    owner_ = std::move(owner);
    whenEmpty_ = whenEmpty;
    const int chosen = entryToShow(before);
    {
        const QSignalBlocker quiet(list_);
        fillList();
        list_->setCurrentItem(list_->topLevelItem(chosen));
    }
    // A table that stays keeps its tab, its order and its place.
    if (chosen == before && sameTables) {
        showMarks();
    } else {
        showEntry();
    }
}

int ArtifactBrowser::entryToShow(int before) const {
    if (before >= 0 && (picking_ || entries_[before].hasMarks())) return before;
    const auto marking = std::ranges::find_if(entries_, &Entry::hasMarks);
    if (marking != entries_.end()) return static_cast<int>(marking - entries_.begin());
    const auto isLinkedFile = [](const Entry& entry) { return entry.artifact && entry.isLinked; };
    return before >= 0 && (entries_[before].isLinked || std::ranges::none_of(entries_, isLinkedFile)) ? before : 0;
}

void ArtifactBrowser::fillList() {
    constexpr int longestName = 44;
    list_->clear();
    for (const Entry& entry : entries_) {
        const Artifact* item = entry.artifact;
        const QStringList cells = item ? QStringList{toQt(titleOf(*item)), entry.link,
                                                     toQt(item->problem.empty() ? item->summary : item->problem)}
                                       : QStringList{tr("Vela by layer"), {}, tr("the reference against the target")};
        auto* row = new QTreeWidgetItem(list_, cells);
        for (int column = 0; column < cells.size(); ++column) row->setToolTip(column, plainTip(cells[column]));
        if (entry.side >= 0) row->setData(0, Qt::DecorationRole, theme().ofSide(entry.side));
    }
    for (const int column : {0, 1}) list_->resizeColumnToContents(column);
    list_->setColumnWidth(0, std::min(list_->columnWidth(0), fontMetrics().averageCharWidth() * longestName));
    // A short list leaves its room to the table.
    const int rows = std::max(1, list_->topLevelItemCount()) + 1;
    list_->setMaximumHeight(list_->header()->sizeHint().height() +
                            rows * std::max(list_->sizeHintForRow(0), fontMetrics().height()));
}

void ArtifactBrowser::showEntry() {
    const int index = list_->currentIndex().row();
    const Artifact* artifact = current();
    for (QWidget* button : fileButtons_) button->setEnabled(artifact != nullptr);
    if (index < 0) {
        about_->setText(whenEmpty_);
        about_->show();
        return preview_->setContent({});
    }
    preview_->setContent(entries_[index].shown(), artifact ? artifact->text : "");
    showMarks();
}

void ArtifactBrowser::showMarks() {
    const int index = list_->currentIndex().row();
    const Entry& entry = entries_[index];
    const bool isBroken = entry.artifact && !entry.artifact->problem.empty();
    const bool hasOps = std::ranges::any_of(entry.shown(), [](const Section& part) { return !part.ops.empty(); });
    const QString hint = hasOps ? tr(" A click on a row selects its op.") : QString();
    about_->setText(isBroken ? tr("It cannot be read: %1.").arg(toQt(entry.artifact->problem))
                             : (entry.basis + hint).trimmed());
    about_->setVisible(!about_->text().isEmpty());
    preview_->mark([this, index](int section, int row) { return entries_[index].marks(section, row); });
}

void ArtifactBrowser::pickRow(int section, int row) {
    const Entry& entry = entries_[list_->currentIndex().row()];
    const std::vector<OpId>& ops = entry.shown()[section].ops;
    if (row >= std::ssize(ops)) return;
    const QScopedValueRollback picking(picking_, true);
    // The signal replaces the entries.
    const OpId op = ops[row];
    Q_EMIT opPicked(entry.owner, op);
    if (op.inner) return;
    about_->setText(tr("The files do not tell which op that row belongs to, so its partition is selected."));
    about_->show();
}

void ArtifactBrowser::copyPath() const {
    QApplication::clipboard()->setText(QFileInfo(pathText(current()->path)).absoluteFilePath());
}

void ArtifactBrowser::showInFolder() const {
    QDesktopServices::openUrl(QUrl::fromLocalFile(QFileInfo(pathText(current()->path)).absolutePath()));
}

void ArtifactBrowser::addCommands(QMenu& menu, QPoint place) {
    preview_->fillMenu(menu, place);
    if (!current()) return;
    menu.addAction(tr("Copy the file's path"), this, &ArtifactBrowser::copyPath);
    menu.addAction(tr("Open the file's folder"), this, &ArtifactBrowser::showInFolder);
    menu.addMenu(openers_);
}

void ArtifactBrowser::fillOpeners() {
    openers_->clear();
    if (!current()) return;
    for (const Opener& opener : openersFor(*current())) {
        openers_
            ->addAction(literally(opener.isInstalled() ? opener.name : tr("%1 (not installed)").arg(opener.name)), this,
                        [this, opener, path = current()->path] {
                            if (!opener.open(path))
                                Q_EMIT failed(tr("%1 cannot be started.").arg(opener.arguments.value(0)));
                        })
            ->setEnabled(opener.isInstalled());
    }
    openers_->addSeparator();
    openers_->addAction(tr("&Add a program…"), this, [this] {
        rememberOpener(QInputDialog::getText(
            this, tr("Add a program"), tr("The program and its arguments. {} stands for the file. No shell is used.")));
    });
    openers_->addAction(tr("&Forget added programs"), this, forgetOpeners);
}

}  // namespace etscope
