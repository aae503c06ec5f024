#pragma once

#include <QDialog>

#include "app/gui/shell/job.h"
#include "core/devices/run_request.h"

class QComboBox;
class QFormLayout;
class QLabel;
class QLineEdit;

namespace etscope {

/// Asks what to run, and where.
class RunDialog : public QDialog {
public:
    /// `verb` is the word on the button that starts it.
    RunDialog(const QString& title, const QString& verb, RunRequest start, QWidget* parent);

    /// Returns what the fields ask for. Each run gets a folder of its own inside the request's folder.
    RunRequest request() const;

private:
    QLineEdit* addPath(QFormLayout* form, const QString& name, const QString& hint,
                       const std::function<QString()>& ask);
    void findDevices();
    void refresh();
    /// Says why the request cannot be run; empty if it can.
    QString problem() const;

    RunRequest start_;
    QLineEdit* program_ = nullptr;
    QLineEdit* inputs_ = nullptr;
    QLineEdit* prompt_;
    QComboBox* device_;
    QLineEdit* runner_ = nullptr;
    QLineEdit* threads_;
    QLineEdit* folder_ = nullptr;
    QLabel* note_;
    QPushButton* go_ = nullptr;
    Job listing_;
};

}  // namespace etscope
