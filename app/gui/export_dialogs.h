#pragma once

#include <QDialog>
#include <optional>

#include "app/gui/pictures.h"
#include "app/gui/report_export.h"

class QCheckBox;
class QComboBox;
class QDoubleSpinBox;
class QLabel;

namespace etscope {

class Annotator;

/// Previews a view, takes boxes, arrows and notes, and saves or copies the picture.
class ExportDialog : public QDialog {
    Q_OBJECT

public:
    ExportDialog(Workbench& workbench, View view, QWidget* parent);

    /// As it would be saved.
    Picture picture() const;

private:
    void preview();
    void save();
    void copy(bool asSvg);

    Workbench& workbench_;
    QComboBox* view_;
    QCheckBox* caption_;
    QDoubleSpinBox* scale_;
    Annotator* annotator_;
    QLabel* problem_;
};

/// Asks where a report goes and what it holds.
std::optional<ReportOptions> askForReport(const Document& document, QWidget* parent);

void copyPicture(const Picture& picture, double scale);

}  // namespace etscope
