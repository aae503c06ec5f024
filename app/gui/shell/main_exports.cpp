#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QMenuBar>
#include <QStatusBar>

#include "app/gui/export/export_dialogs.h"
#include "app/gui/export/report_preview.h"
#include "app/gui/panels/ops_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/shell/main_window.h"
#include "core/report/csv_report.h"
#include "core/report/ops_report.h"
#include "core/report/save_tensors.h"
#include "core/report/trace.h"
#include "widgets/theme.h"

namespace etscope {

void MainWindow::buildExportMenu() {
    QMenu* menu = menuBar()->addMenu(tr("&Export"));
    const auto said = [this](const QString& text) { statusBar()->showMessage(text, briefMessageMilliseconds); };
    pictureAction_ = addCommand(menu, tr("&Picture…"), Qt::CTRL | Qt::Key_E, [this] {
        ExportDialog dialog(*workbench_, workbench_->focused().name, this);
        connect(&dialog, &ExportDialog::saving, this, [this](const Writing& write, const QString& path) {
            writeInBackground(write, tr("Saved %1").arg(path));
        });
        dialog.exec();
    });
    keepViewAction_ = addCommand(menu, tr("A&dd the view to the report"), Qt::CTRL | Qt::Key_D, [=, this] {
        Conclusion conclusion = session_.conclusion();
        const Workbench::Panel& panel = workbench_->focused();
        const Still still = stillOf(pictureOf(*workbench_, panel.name), *session_.document(), session_.selectedKey());
        keepExhibit(conclusion, {.view = panel.name, .viewpoint = workbench_->viewpoint(), .frozen = frozenOf(still)});
        const bool isNew = conclusion.exhibits.size() > session_.conclusion().exhibits.size();
        session_.conclude(conclusion);
        said((isNew ? tr("Added %1 to the report") : tr("%1 is in the report already")).arg(tr(panel.title)));
    });
    connect(&session_, &Session::documentChanged, this, [this](bool fresh) { freezeExhibits(*workbench_, fresh); });
    copyViewAction_ = addCommand(menu, tr("&Copy the view as a picture"), Qt::CTRL | Qt::SHIFT | Qt::Key_C, [=, this] {
        copyPicture(pictureOf(*workbench_, workbench_->focused().name), 2);
        said(tr("Copied the picture"));
    });
    reportAction_ = addCommand(menu, tr("Bug &report…"), Qt::CTRL | Qt::Key_R, [this] { writeReport(); });
    menu->addSeparator();
    for (const bool markdown : {true, false}) {
        addCommand(menu, markdown ? tr("Copy the table as &Markdown") : tr("Copy the table as CS&V"), {}, [=, this] {
            const Table table = workbench_->panel<OpsPanel>().table();
            QApplication::clipboard()->setText(toQt(markdown ? table.markdown() : table.csv()));
            said(tr("Copied the table"));
        });
    }
    addCommand(menu, tr("&Ops as CSV…"), {}, [this] {
        saveAs(tr("Save the ops"), "ops.csv", [open = session_.document()](const Path& path) {
            writeFile(path, open->diagnosis.ops.empty() ? opsCsv(open->target()) : comparisonCsv(open->diagnosis));
        });
    });
    addCommand(menu, tr("&Timeline for Perfetto…"), {}, [this] {
        saveAs(tr("Save the timeline as Chrome trace JSON"), "trace.json",
               [open = session_.document()](const Path& path) {
                   std::vector captures = {open->rows.capture(Reference), open->rows.capture(Target)};
                   std::erase(captures, nullptr);
                   writeFile(path, [&](std::ostream& out) { writeTrace(out, captures); });
               });
    });
    for (const bool ofTarget : {false, true}) {
        addCommand(menu, ofTarget ? tr("T&arget tensor as .npy…") : tr("Re&ference tensor as .npy…"), {}, [=, this] {
            const TensorChoice* choice = workbench_->panel<TensorPanel>().choice();
            const Tensor tensor = !choice ? Tensor() : ofTarget ? choice->tensors.target : choice->tensors.reference;
            if (!tensor.hasData()) return said(tr("That side has no data for this tensor"));
            saveAs(tr("Save the tensor"), ofTarget ? "target.npy" : "reference.npy",
                   [tensor](const Path& path) { saveTensor(path, tensor); });
        });
    }
}

void MainWindow::saveAs(const QString& title, const QString& suggestion,
                        const std::function<void(const Path&)>& write) {
    const QString name = QFileDialog::getSaveFileName(this, title, suggestion);
    if (name.isEmpty()) return;
    const auto writing = [=](Progress& progress) {
        progress.begin("Writing");
        write(pathOf(name));
    };
    writeInBackground(writing, tr("Saved %1").arg(name));
}

void MainWindow::writeReport() {
    auto* preview = new ReportPreview(*workbench_, this);
    preview->setAttribute(Qt::WA_DeleteOnClose);
    connect(preview, &ReportPreview::writing, this,
            [this](const Writing& write, const QString& path) { writeInBackground(write, tr("Wrote %1").arg(path)); });
    preview->open();
}

}  // namespace etscope
