#pragma once

#include <QHash>
#include <QTextBrowser>
#include <QTimer>

namespace etscope {

/// Shows a report's Markdown with its pictures. It reads no file, and follows no link.
class ReportTextView : public QTextBrowser {
public:
    ReportTextView();

    /// Shows a report without scrolling. `pictures` go by their files' names.
    void showReport(const QString& markdown, const QHash<QString, QImage>& pictures);
    void scrollToPicture(const QString& name);

    QVariant loadResource(int type, const QUrl& name) override;

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void layOutReport();
    int pictureWidth() const;

    QString markdown_;
    QHash<QString, QImage> pictures_;
    QHash<qint64, QImage> scaled_;  ///< the pictures at `scaledWidth_`, by their cache keys
    int scaledWidth_ = 0;
    QTimer resized_;
};

}  // namespace etscope
