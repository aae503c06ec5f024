#include "app/gui/artifacts_panel.h"

#include <QApplication>
#include <QCheckBox>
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
#include "app/gui/controls.h"
#include "app/gui/open_with.h"
#include "core/report/artifact_report.h"
#include "widgets/section_view.h"
#include "widgets/theme.h"

namespace etscope {

ArtifactsPanel::ArtifactsPanel(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      all_(new QCheckBox(tr("Unlinked files too"))),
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
    auto* split = new QSplitter(Qt::Vertical);
    split->addWidget(list_);
    split->addWidget(lower);
    split->setSizes({170, 420});
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(makeRow({all_, nullptr, copy, folder, open, table}));
    column->addWidget(split, 1);

    const auto file = [this] { return QFileInfo(pathText(current()->path)); };
    connect(copy, &QToolButton::clicked, this,
            [file] { QApplication::clipboard()->setText(file().absoluteFilePath()); });
    connect(folder, &QToolButton::clicked, this,
            [file] { QDesktopServices::openUrl(QUrl::fromLocalFile(file().absolutePath())); });
    connect(table, &QToolButton::clicked, this, [this] {
        if (preview_->current()) QApplication::clipboard()->setText(toQt(preview_->current()->table.markdown()));
    });
    connect(openers_, &QMenu::aboutToShow, this, &ArtifactsPanel::fillOpeners);
    connect(all_, &QCheckBox::toggled, this, &ArtifactsPanel::showRow);
    connect(list_, &QTreeWidget::currentItemChanged, this, &ArtifactsPanel::showEntry);
    connect(&session, &Session::rowChanged, this, &ArtifactsPanel::showRow);
}

const Artifact* ArtifactsPanel::current() const {
    const int index = list_->currentIndex().row();
    return index < 0 || index >= std::ssize(entries_) ? nullptr : entries_[index].artifact;
}

void ArtifactsPanel::addEntry(Entry entry, const QStringList& cells, int side) {
    entries_.push_back(std::move(entry));
    auto* item = new QTreeWidgetItem(list_, cells);
    for (int column = 0; column < cells.size(); ++column) item->setToolTip(column, plainTip(cells[column]));
    if (side >= 0 && document_->sides[0]) item->setData(0, Qt::DecorationRole, theme().ofSide(side));
}

void ArtifactsPanel::addLinked(int side, std::array<const std::vector<VelaLayer>*, 2>& layers) {
    const Artifacts& artifacts = document_->sides[side]->artifacts;
    const Capture& capture = *document_->rows.capture(side);
    const OpRef op = session_.row() < 0 ? OpRef() : document_->rows[session_.row()].ops[side];
    const auto links = op.exists() ? artifacts.linksOf(capture.runs[op.run].method, op.in(capture).instruction)
                                   : std::vector<const ArtifactLink*>();
    const auto add = [&](const Artifact& item, const ArtifactLink* link) {
        const QString strength = !link ? tr("none") : link->exact ? tr("exact") : tr("inferred");
        addEntry(
            {&item, link ? link->sections : std::vector<Section>(),
             link ? tr("The link is %1: %2.").arg(strength, toQt(link->basis)) : tr("It is not linked to this op.")},
            {toQt(titleOf(item)), strength, toQt(item.problem.empty() ? item.summary : item.problem)}, side);
        if (const auto* table = item.as<std::vector<VelaLayer>>(); table && !layers[side]) layers[side] = table;
    };
    // What has the most to say comes first.
    for (const bool blobs : {false, true}) {
        for (const ArtifactLink* link : links) {
            if ((artifacts.items[link->artifact].kind == "ethos-u-stream") == blobs)
                add(artifacts.items[link->artifact], link);
        }
    }
    // Loose tensors and traces have no ops that a file could be linked to, and a log's totals bear on every op.
    for (int i = 0; i < std::ssize(artifacts.items); ++i) {
        const Artifact& item = artifacts.items[i];
        const bool wanted = all_->isChecked() || capture.kind != Capture::Kind::Dump ||
                            (item.path == capture.files.dump && item.part.empty());
        if (wanted && std::ranges::count(links, i, &ArtifactLink::artifact) == 0) add(item, nullptr);
    }
}

void ArtifactsPanel::showRow() {
    {
        const QSignalBlocker quiet(list_);
        list_->clear();
        entries_.clear();
        document_ = session_.document();
        std::array<const std::vector<VelaLayer>*, 2> layers{};
        for (const int side : {1, 0}) {
            if (document_ && document_->sides[side]) addLinked(side, layers);
        }
        if (layers[0] && layers[1])
            addEntry({nullptr, {compareVelaLayers(*layers[0], *layers[1])}},
                     {tr("Vela by layer"), {}, tr("the reference against the target")}, -1);
        list_->setCurrentItem(list_->topLevelItem(0));
        for (const int column : {0, 1}) list_->resizeColumnToContents(column);
        list_->setColumnWidth(0, std::min(list_->columnWidth(0), fontMetrics().averageCharWidth() * 44));
    }
    showEntry();
}

void ArtifactsPanel::showEntry() {
    const int index = list_->currentIndex().row();
    const Artifact* artifact = current();
    for (QWidget* button : fileButtons_) button->setEnabled(artifact != nullptr);
    if (index < 0) {
        const auto count = document_ ? document_->sides[1]->artifacts.items.size() : 0;
        about_->setText(
            count > 0
                ? tr("Nothing is linked to this op. Select a delegate call, or tick the box above.")
                : tr("No artifacts were found. For Arm, export with dump_intermediate_artifacts_to() and put that "
                     "folder beside "
                     "the dump. For a GPU, put the profiler's trace there."));
        about_->show();
        return preview_->setContent({});
    }
    const Entry& entry = entries_[index];
    about_->setText(artifact && !artifact->problem.empty() ? tr("It cannot be read: %1.").arg(toQt(artifact->problem))
                                                           : entry.basis);
    about_->setVisible(!about_->text().isEmpty());
    preview_->setContent(entry.sections.empty() ? artifact->sections : entry.sections, artifact ? artifact->text : "");
}

void ArtifactsPanel::fillOpeners() {
    openers_->clear();
    if (!current()) return;
    for (const Opener& opener : openersFor(*current())) {
        openers_
            ->addAction(literally(opener.isInstalled() ? opener.name : tr("%1 (not installed)").arg(opener.name)), this,
                        [this, opener, path = current()->path] {
                            if (!opener.open(path))
                                Q_EMIT session_.failed(tr("%1 cannot be started.").arg(opener.arguments.value(0)));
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
