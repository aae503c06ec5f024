#pragma once

#include <QWidget>

class QListWidget;

namespace etscope {

/// What the window shows while nothing is open.
class WelcomePage : public QWidget {
    Q_OBJECT

public:
    explicit WelcomePage(QWidget* parent = nullptr);

    /// Each entry is the paths that were opened together, newest first.
    static QList<QStringList> recent();
    static void remember(const QStringList& paths);
    /// The reference and the target of the sample; empty if it is not installed.
    static QStringList sample();
    static QString titleOf(const QStringList& paths);

Q_SIGNALS:
    void openOne();
    void openTwo();
    void runProgram();
    void openPaths(const QStringList& paths);

protected:
    void showEvent(QShowEvent* event) override;

private:
    QWidget* recentTitle_;
    QListWidget* recent_;
};

}  // namespace etscope
