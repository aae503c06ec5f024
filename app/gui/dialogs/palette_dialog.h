#pragma once

#include <QDialog>
#include <functional>

class QLineEdit;
class QTreeWidget;

namespace etscope {

/// Finds a command, an op or a capture by a few typed words.
class PaletteDialog : public QDialog {
public:
    struct Choice {
        QString text;
        QString remark;  ///< a key, or what kind of thing it is
        std::function<void()> take;
    };

    /// It deletes itself when it closes.
    PaletteDialog(QList<Choice> choices, QWidget* parent);

    /// The enabled commands of a menu bar or a menu, and of the menus under it.
    static QList<Choice> commandsOf(const QWidget& menu, const QString& path = {});

protected:
    void keyPressEvent(QKeyEvent* event) override;

private:
    void showMatches();
    void takeCurrent();

    QList<Choice> choices_;
    QLineEdit* words_;
    QTreeWidget* list_;
};

}  // namespace etscope
