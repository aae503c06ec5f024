#pragma once

#include <QFileDialog>

namespace etscope {

/// Chooses whatever the command line takes for a capture: a folder, or any one file.
class OpenDialog : public QFileDialog {
public:
    OpenDialog(const QString& title, const QString& folder, QWidget* parent);

    /// Empty if the user cancels.
    static QString ask(const QString& title, const QString& folder, QWidget* parent);
};

}  // namespace etscope
