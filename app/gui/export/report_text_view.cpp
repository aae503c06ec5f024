#include "app/gui/export/report_text_view.h"

#include <QAbstractTextDocumentLayout>
#include <QScrollBar>
#include <QTextBlock>
#include <QTextTable>

#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int previewGap = 10;

/// A line under each row, as report.html has.
void ruleRowsOf(QTextTable& table) {
    constexpr int cellPadding = 4;
    QTextTableFormat format = table.format();
    format.setBorder(0);
    format.setCellSpacing(0);
    format.setCellPadding(cellPadding);
    format.setTopMargin(previewGap);
    format.setBottomMargin(previewGap);
    table.setFormat(format);
    for (int row = 0; row < table.rows(); ++row) {
        for (int column = 0; column < table.columns(); ++column) {
            QTextTableCell cell = table.cellAt(row, column);
            QTextTableCellFormat ruled = cell.format().toTableCellFormat();
            ruled.setBottomBorder(1);
            ruled.setBottomBorderStyle(QTextFrameFormat::BorderStyle_Solid);
            ruled.setBottomBorderBrush(theme().border);
            cell.setFormat(ruled);
        }
    }
}

}  // namespace

ReportTextView::ReportTextView() {
    constexpr int settleMilliseconds = 100;
    constexpr int margin = 12;
    setAccessibleName(tr("The report"));
    setOpenLinks(false);
    setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
    document()->setDocumentMargin(margin);
    resized_.setSingleShot(true);
    resized_.setInterval(settleMilliseconds);
    connect(&resized_, &QTimer::timeout, this, &ReportTextView::layOutReport);
}

void ReportTextView::showReport(const QString& markdown, const QHash<QString, QImage>& pictures) {
    markdown_ = markdown;
    pictures_ = pictures;
    layOutReport();
}

int ReportTextView::pictureWidth() const {
    return std::max(1, viewport()->width() - 2 * qRound(document()->documentMargin()) - 2);
}

void ReportTextView::layOutReport() {
    if (std::exchange(scaledWidth_, pictureWidth()) != pictureWidth()) scaled_.clear();
    const int place = verticalScrollBar()->value();
    // Clearing also forgets the pictures, whose names may now stand for others.
    document()->clear();
    document()->setMarkdown(markdown_, {QTextDocument::MarkdownDialectGitHub, QTextDocument::MarkdownNoHTML});
    QTextCursor cursor(document());
    cursor.beginEditBlock();
    for (QTextFrame* frame : document()->rootFrame()->childFrames()) {
        if (auto* table = qobject_cast<QTextTable*>(frame)) ruleRowsOf(*table);
    }
    for (QTextBlock block = document()->begin().next(); block.isValid(); block = block.next()) {
        QTextBlockFormat format = block.blockFormat();
        if (format.headingLevel() == 0) continue;
        format.setTopMargin(2 * previewGap);
        QTextCursor(block).setBlockFormat(format);
    }
    cursor.endEditBlock();
    document()->documentLayout()->blockBoundingRect(document()->lastBlock());  // so that the scroll bar has its range
    verticalScrollBar()->setValue(place);
}

void ReportTextView::scrollToPicture(const QString& name) {
    for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) {
        if (block.begin().atEnd() || block.begin().fragment().charFormat().toImageFormat().name() != name) continue;
        verticalScrollBar()->setValue(qRound(document()->documentLayout()->blockBoundingRect(block).top()));
    }
}

QVariant ReportTextView::loadResource(int /*type*/, const QUrl& name) {
    const QImage picture = pictures_.value(name.toString());
    if (picture.isNull()) return QImage();
    QImage& scaled = scaled_[picture.cacheKey()];
    if (scaled.isNull()) {
        scaled = picture.scaledToWidth(qRound(scaledWidth_ * devicePixelRatioF()), Qt::SmoothTransformation);
        scaled.setDevicePixelRatio(devicePixelRatioF());
    }
    return scaled;
}

void ReportTextView::resizeEvent(QResizeEvent* event) {
    QTextBrowser::resizeEvent(event);
    if (!markdown_.isEmpty() && pictureWidth() != scaledWidth_) resized_.start();
}

}  // namespace etscope
