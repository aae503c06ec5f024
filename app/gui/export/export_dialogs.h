#pragma once

#include <QDialog>
#include <optional>

#include "app/gui/export/pictures.h"
#include "app/gui/export/report_export.h"

class QCheckBox;
class QComboBox;
class QDoubleSpinBox;

namespace etscope {

class Annotator;

/// Previews a view, takes boxes, arrows and notes, and saves or copies the picture. One that has any of those, or that
/// the user adds to the report, is kept in the session's conclusion.
class ExportDialog : public QDialog {
    Q_OBJECT

public:
    ExportDialog(Workbench& workbench, std::string_view view, QWidget* parent);

    /// As it would be saved.
    Picture picture() const;
    void done(int result) override;

Q_SIGNALS:
    void saving(const etscope::Writing& write, const QString& path);

private:
    struct Page {
        Exhibit exhibit;
        bool inReport = false;
        bool wasKept = false;
    };

    void addPages(const Workbench& workbench, std::string_view first);
    void keepPage();
    void showPage();
    void save();
    void copy(bool asSvg);

    Session& session_;
    Studio studio_;
    QList<Page> pages_;  ///< each view as it is now, then the pictures that were kept before
    int page_ = -1;
    Picture picture_;
    QComboBox* view_;
    QCheckBox* caption_;
    QCheckBox* inReport_;
    QDoubleSpinBox* scale_;
    Annotator* annotator_;
    QList<QWidget*> needPicture_;
};

/// Asks where a report goes and what it holds.
std::optional<ReportOptions> askForReport(const Session& session, QWidget* parent);

void copyPicture(const Picture& picture, double scale);

}  // namespace etscope
