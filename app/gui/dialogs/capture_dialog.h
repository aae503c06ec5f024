#pragma once

#include <QDialog>

#include "core/capture/capture.h"

class QCheckBox;
class QComboBox;
class QFormLayout;
class QLineEdit;
class QSpinBox;

namespace etscope {

/// Overrides what was found or guessed for one capture: its files, method, test case, inputs and time unit, or
/// how its loose tensors are read.
class CaptureDialog : public QDialog {
    Q_OBJECT

public:
    CaptureDialog(const Capture& capture, const CaptureRequest& given, QWidget* parent);

    CaptureRequest request() const;

private:
    void addTensorFields(QFormLayout* form, const Capture& capture);
    QLineEdit* addPaths(QFormLayout* form, const QString& name, const std::vector<Path>& given,
                        const std::vector<Path>& found);

    Path path_;
    TensorOptions tensors_;
    std::array<QLineEdit*, 8> paths_{};
    QComboBox* method_;
    QSpinBox* case_;
    QComboBox* unit_;
    // These are null unless the capture is loose tensors.
    QComboBox* dtype_ = nullptr;
    QLineEdit* shape_ = nullptr;
    QLineEdit* scale_ = nullptr;
    QSpinBox* zeroPoint_ = nullptr;
    QCheckBox* nhwc_ = nullptr;
};

}  // namespace etscope
