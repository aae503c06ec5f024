#pragma once

#include <QDialog>

#include "core/capture/capture.h"

class QComboBox;
class QFormLayout;
class QLineEdit;
class QSpinBox;

namespace etscope {

/// Overrides what was found or guessed for one capture: its files, method, test case, inputs and time unit.
class CaptureDialog : public QDialog {
    Q_OBJECT

public:
    CaptureDialog(const Capture& capture, const CaptureRequest& given, QWidget* parent);

    CaptureRequest request() const;

private:
    QLineEdit* addPaths(QFormLayout* form, const QString& name, const std::vector<Path>& given,
                        const std::vector<Path>& found);

    Path path_;
    TensorOptions tensors_;
    std::array<QLineEdit*, 7> paths_{};
    QComboBox* method_;
    QSpinBox* case_;
    QComboBox* unit_;
};

}  // namespace etscope
