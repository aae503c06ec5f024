#include "app/gui/panels/artifact_browser.h"

#include <QApplication>
#include <QClipboard>
#include <QDesktopServices>
#include <QFileInfo>
#include <QHeaderView>
#include <QInputDialog>
#include <QLabel>
#include <QMenu>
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

ArtifactBrowser::ArtifactBrowser(QWidget* lead, QWidget* parent)
    : QWidget(parent),
      list_(new QTreeWidget),
      about_(noteLabel()),
      preview_(new SectionView),
      openers_(new QMenu(this)) {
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
    splitter->setSizes({170, 420});
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(makeRow({lead, nullptr, copy, folder, open, table}));
    column->addWidget(splitter, 1);

    const auto file = [this] { return QFileInfo(pathText(current()->path)); };
    connect(copy, &QToolButton::clicked, this,
            [file] { QApplication::clipboard()->setText(file().absoluteFilePath()); });
    connect(folder, &QToolButton::clicked, this,
            [file] { QDesktopServices::openUrl(QUrl::fromLocalFile(file().absolutePath())); });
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
    {
        const QSignalBlocker quiet(list_);
        list_->clear();
        entries_ = std::move(entries);
        owner_ = std::move(owner);
        whenEmpty_ = whenEmpty;
        for (const Entry& entry : entries_) {
            const Artifact* item = entry.artifact;
            const QStringList cells =
                item ? QStringList{toQt(titleOf(*item)), entry.link,
                                   toQt(item->problem.empty() ? item->summary : item->problem)}
                     : QStringList{tr("Vela by layer"), {}, tr("the reference against the target")};
            auto* row = new QTreeWidgetItem(list_, cells);
            for (int column = 0; column < cells.size(); ++column) row->setToolTip(column, plainTip(cells[column]));
            if (entry.side >= 0) row->setData(0, Qt::DecorationRole, theme().ofSide(entry.side));
        }
        list_->setCurrentItem(list_->topLevelItem(0));
        for (const int column : {0, 1}) list_->resizeColumnToContents(column);
        list_->setColumnWidth(0, std::min(list_->columnWidth(0), fontMetrics().averageCharWidth() * 44));
    }
    showEntry();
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
    const Entry& entry = entries_[index];
    about_->setText(artifact && !artifact->problem.empty() ? tr("It cannot be read: %1.").arg(toQt(artifact->problem))
                                                           : entry.basis);
    about_->setVisible(!about_->text().isEmpty());
    preview_->setContent(entry.sections.empty() ? artifact->sections : entry.sections, artifact ? artifact->text : "");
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
