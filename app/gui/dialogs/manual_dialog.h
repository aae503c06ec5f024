#pragma once

#include <QDialog>
#include <QUrl>

class QLineEdit;
class QListWidget;
class QTextBrowser;

namespace etscope {

/// The manual, which is built into the program: its pages, a search of them, and the page that is being read.
class ManualDialog : public QDialog {
public:
    explicit ManualDialog(QWidget* parent);

private:
    void listPages();
    /// `page` is a resource's URL, whose fragment may name a heading.
    void showPage(const QUrl& page);
    void follow(const QUrl& link);

    QLineEdit* search_;
    QListWidget* pages_;
    QTextBrowser* text_;
    QUrl shown_;
};

}  // namespace etscope
