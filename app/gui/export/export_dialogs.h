#pragma once

#include <QDialog>

#include "app/gui/export/frozen_pictures.h"
#include "app/gui/export/pictures.h"
#include "app/gui/export/report_export.h"

class QCheckBox;
class QComboBox;
class QDoubleSpinBox;

namespace etscope {

class Annotator;

/// Previews a view, takes boxes, arrows and notes, and saves or copies the picture. One that has any of those, or that
/// the user adds to the report, is frozen and kept in the session's conclusion.
class ExportDialog : public QDialog {
    Q_OBJECT

public:
    ExportDialog(Workbench& workbench, std::string_view view, QWidget* parent);

    /// Returns the picture with its marks, as it would be saved.
    Picture picture() const;
    void done(int result) override;

Q_SIGNALS:
    void saving(const etscope::Writing& write, const QString& path);

private:
    struct Page {
        Exhibit exhibit;
        bool inReport = false;
        bool wasKept = false;
        Still still;  ///< once it has been drawn, unless it is frozen already
    };

    void addPages(const Workbench& workbench, std::string_view first);
    void keepPage();
    void showPage();
    void showPicture(Picture picture);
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

void copyPicture(const Picture& picture, double scale);
/// As much of `roomy` as fits, with a frame, in the window of a widget and on its screen.
QSize dialogSize(QSize roomy, const QWidget& over);

}  // namespace etscope
