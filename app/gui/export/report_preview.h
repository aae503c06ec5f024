#pragma once

#include <QDialog>
#include <optional>

#include "app/gui/export/report_export.h"

class QCheckBox;
class QLabel;
class QLineEdit;
class QListWidget;
class QPushButton;

namespace etscope {

class ReportTextView;

/// Shows a bug report before it is written, and lets the user order, caption and drop its pictures. The session's
/// conclusion keeps that, whether or not the report is then written.
class ReportPreview : public QDialog {
    Q_OBJECT

public:
    ReportPreview(Workbench& workbench, QWidget* parent);

    void done(int result) override;

Q_SIGNALS:
    void writing(const etscope::Writing& write, const QString& path);

protected:
    void keyPressEvent(QKeyEvent* event) override;

private:
    QWidget* buildPictureList();
    QLayout* buildDestination();
    ReportOptions options() const;
    /// Returns the draft, with its pictures in the order of the list.
    ReportDraft arranged() const;
    /// Null if the list is empty.
    ReportPicture* currentPicture();

    void takeDraft(ReportDraft draft);
    void compose();
    void showText();
    void showCurrent();
    void showOptions();
    void movePicture(int by);
    void dropPicture();
    void choosePlace();

    Session& session_;
    std::optional<ReportDraft> draft_;
    QList<QImage> marked_;       ///< the draft's pictures, with their marks drawn in
    QHash<int, QString> names_;  ///< the file of each picture that the text shows, by its place in the draft
    std::shared_ptr<const ReportContent> content_;
    std::optional<ReportPage> page_;
    bool isRearranged_ = false;
    Job composing_;

    QListWidget* list_ = nullptr;
    QLineEdit* remark_ = nullptr;
    QList<QWidget*> needCurrent_;
    ReportTextView* text_;
    QLineEdit* path_ = nullptr;
    QCheckBox* reproducer_ = nullptr;
    QCheckBox* strip_ = nullptr;
    QCheckBox* zip_ = nullptr;
    QCheckBox* captures_ = nullptr;
    QLabel* hint_ = nullptr;
    QPushButton* write_ = nullptr;
};

}  // namespace etscope
