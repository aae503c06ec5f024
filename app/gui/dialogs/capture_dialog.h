#pragma once

#include <QDialog>

#include "core/capture/capture.h"
#include "core/session/advice.h"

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
    /// `opened` is null if the request could not be opened.
    CaptureDialog(const Capture* opened, const CaptureRequest& given, QWidget* parent);

    CaptureRequest request() const;
    /// Whether the dialog has a field for that control.
    static bool has(Control control) { return control <= Control::RawTensors; }
    /// Asks only for the files, if that control is for some; otherwise shows the dialog with the keyboard on its
    /// field. Returns false if the user cancels.
    bool askFor(Control control);

private:
    /// The fields for files, in the order of their rows.
    enum Part : std::uint8_t {
        Dump,
        Buffer,
        Program,
        Record,
        Data,
        Inputs,
        Outputs,
        Labels,
        Log,
        Runtimes,
        Artifacts,
        Tokenizer,
        PartCount
    };

    /// Asks for the files of that part, and returns whether any were chosen.
    bool chooseFiles(Part part);
    void addTensorFields(QFormLayout* form, const Capture& capture);
    void addPaths(QFormLayout* form, Part part, const QString& name, const std::vector<Path>& given,
                  const std::vector<Path>& found);

    Path path_;
    TensorOptions tensors_;
    std::array<QLineEdit*, PartCount> paths_{};
    QComboBox* method_;
    QSpinBox* case_;
    QComboBox* unit_;
    QComboBox* precision_;
    // These are null unless the capture is loose tensors.
    QComboBox* dtype_ = nullptr;
    QLineEdit* shape_ = nullptr;
    QLineEdit* scale_ = nullptr;
    QSpinBox* zeroPoint_ = nullptr;
    QCheckBox* nhwc_ = nullptr;
};

}  // namespace etscope
