#include "app/gui/dialogs/manual_dialog.h"

#include <QDesktopServices>
#include <QDirIterator>
#include <QHBoxLayout>
#include <QLineEdit>
#include <QListWidget>
#include <QRegularExpression>
#include <QScrollBar>
#include <QTextBlock>
#include <QTextBrowser>
#include <QTextTable>

#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int manualPictureWidth = 640;

QString manualText(const QString& resource) {
    QFile file(resource);
    return file.open(QIODevice::ReadOnly) ? QString::fromUtf8(file.readAll()) : QString();
}

/// The README, the guides, and then the other pages by name.
QStringList manualPages() {
    QStringList pages;
    for (QDirIterator each(":/manual", {"*.md"}, QDir::Files, QDirIterator::Subdirectories); each.hasNext();)
        pages << each.next();
    std::ranges::sort(pages, {}, [](const QString& page) {
        return std::tuple(!page.endsWith("README.md"), !page.contains("/guides/"), !page.contains("/docs/"), page);
    });
    return pages;
}

/// The fragment by which a link names a heading.
QString anchorOf(const QString& heading) {
    static const QRegularExpression punctuation("[^\\w -]");
    return heading.toLower().remove(punctuation).replace(' ', '-');
}

class ManualView : public QTextBrowser {
protected:
    QVariant loadResource(int /*type*/, const QUrl& name) override {
        QImage picture(":" + document()->baseUrl().resolved(name).path());
        const qreal ratio = devicePixelRatio();
        if (picture.width() > manualPictureWidth) {
            picture = picture.scaledToWidth(qRound(manualPictureWidth * ratio), Qt::SmoothTransformation);
            picture.setDevicePixelRatio(ratio);
        }
        return picture;
    }
};

/// Qt sets Markdown with no room between its paragraphs or in its tables, and lets no line of code wrap.
void loosen(QTextDocument& document) {
    constexpr int gap = 8;
    QTextCursor edit(&document);
    edit.beginEditBlock();
    for (QTextBlock block = document.begin(); block.isValid(); block = block.next()) {
        QTextCursor cursor(block);
        if (cursor.currentTable()) continue;
        QTextBlockFormat format = block.blockFormat();
        const bool isCode = format.hasProperty(QTextFormat::BlockCodeFence);
        format.setNonBreakableLines(false);
        if (isCode) format.setBackground(theme().window);
        format.setTopMargin(format.headingLevel() > 1 ? 2 * gap : 0);
        format.setBottomMargin(isCode && block.next().blockFormat().hasProperty(QTextFormat::BlockCodeFence) ? 0 : gap);
        cursor.setBlockFormat(format);
    }
    for (QTextFrame* frame : document.rootFrame()->childFrames()) {
        auto* table = qobject_cast<QTextTable*>(frame);
        if (!table) continue;
        QTextTableFormat format = table->format();
        format.setBorderCollapse(true);
        format.setBorderBrush(theme().border);
        format.setCellPadding(gap / 2.0);
        format.setBottomMargin(gap);
        table->setFormat(format);
    }
    edit.endEditBlock();
}

}  // namespace

ManualDialog::ManualDialog(QWidget* parent)
    : QDialog(parent), search_(new QLineEdit), pages_(new QListWidget), text_(new ManualView) {
    constexpr QSize usualSize(980, 760);
    constexpr int listWidth = 230;
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle(tr("Manual"));
    resize(usualSize.boundedTo(parent->size()));
    search_->setAccessibleName(tr("Search the manual"));
    search_->setPlaceholderText(tr("Search"));
    search_->setClearButtonEnabled(true);
    pages_->setAccessibleName(tr("Pages"));
    pages_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    pages_->setSpacing(1);
    text_->setAccessibleName(tr("Page"));
    text_->setOpenLinks(false);
    auto* left = new QVBoxLayout;
    for (QWidget* widget : std::initializer_list<QWidget*>{search_, pages_}) {
        widget->setFixedWidth(listWidth);
        left->addWidget(widget);
    }
    auto* row = new QHBoxLayout(this);
    row->addLayout(left);
    row->addWidget(text_, 1);
    connect(search_, &QLineEdit::textChanged, this, &ManualDialog::listPages);
    connect(search_, &QLineEdit::returnPressed, this, [this] { text_->find(search_->text()); });
    connect(pages_, &QListWidget::currentItemChanged, this, [this](const QListWidgetItem* item) {
        if (item) showPage(item->data(Qt::UserRole).toUrl());
    });
    connect(text_, &QTextBrowser::anchorClicked, this, &ManualDialog::follow, Qt::QueuedConnection);
    listPages();
}

void ManualDialog::listPages() {
    pages_->clear();
    for (const QString& page : manualPages()) {
        const QString text = manualText(page);
        if (!text.contains(search_->text(), Qt::CaseInsensitive)) continue;
        auto* item = new QListWidgetItem(text.section('\n', 0, 0).remove("# ").remove('`'), pages_);
        item->setData(Qt::UserRole, QUrl("qrc" + page));
    }
    pages_->setCurrentRow(0);
}

void ManualDialog::showPage(const QUrl& page) {
    constexpr int pageMargin = 16;
    shown_ = page;
    text_->document()->setBaseUrl(page);
    text_->setMarkdown(manualText(":" + page.path()));
    text_->document()->setDocumentMargin(pageMargin);
    loosen(*text_->document());
    if (!page.hasFragment() && !search_->text().isEmpty()) text_->find(search_->text());
    for (QTextBlock block = text_->document()->begin(); block.isValid() && page.hasFragment(); block = block.next()) {
        if (block.blockFormat().headingLevel() == 0 || anchorOf(block.text()) != page.fragment()) continue;
        // Coming from the end leaves the heading at the top.
        text_->moveCursor(QTextCursor::End);
        text_->setTextCursor(QTextCursor(block));
        break;
    }
}

void ManualDialog::follow(const QUrl& link) {
    const QUrl target = shown_.resolved(link);
    if (target.scheme() != "qrc") {
        QDesktopServices::openUrl(target);
        return;
    }
    if (!manualPages().contains(":" + target.path())) return;
    const QSignalBlocker quiet(pages_);
    pages_->setCurrentRow(-1);
    for (int row = 0; row < pages_->count(); ++row) {
        if (pages_->item(row)->data(Qt::UserRole).toUrl().path() == target.path()) pages_->setCurrentRow(row);
    }
    showPage(target);
}

}  // namespace etscope
