#include "app/gui/dialogs/open_dialog.h"

#include <QDialogButtonBox>
#include <QPushButton>

namespace etscope {

OpenDialog::OpenDialog(const QString& title, const QString& folder, QWidget* parent)
    : QFileDialog(parent, title, folder) {
    // No desktop's own dialog takes both files and folders.
    setOption(DontUseNativeDialog);
    setFileMode(ExistingFile);
    setNameFilter(tr("Captures, programs, tensors, archives, workspaces and matrices (*)"));
    QPushButton* whole =
        findChild<QDialogButtonBox*>()->addButton(tr("Open the fol&der"), QDialogButtonBox::ActionRole);
    whole->setToolTip(tr("The folder that is selected, or else the one that is shown"));
    connect(whole, &QPushButton::clicked, this, [this] {
        const QFileInfo chosen(selectedFiles().value(0));
        setProperty("folder", chosen.isDir() ? chosen.filePath() : directory().absolutePath());
        done(Accepted);
    });
}

QString OpenDialog::ask(const QString& title, const QString& folder, QWidget* parent) {
    OpenDialog dialog(title, folder, parent);
    if (dialog.exec() != Accepted) return {};
    return dialog.property("folder").isValid() ? dialog.property("folder").toString() : dialog.selectedFiles().value(0);
}

}  // namespace etscope
