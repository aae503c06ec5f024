#include "app/gui/pages/welcome_page.h"

#include <QCoreApplication>
#include <QDir>
#include <QLabel>
#include <QListWidget>
#include <QPushButton>
#include <QSettings>

#include "app/gui/shell/controls.h"
#include "widgets/theme.h"

namespace etscope {

WelcomePage::WelcomePage(QWidget* parent)
    : QWidget(parent), recentTitle_(makeCaption(tr("Recent"))), recent_(new QListWidget) {
    constexpr double titleScale = 2.8;
    constexpr double aboutScale = 1.25;
    constexpr int cardWidth = 680;
    QLabel* title = plainLabel("etscope");
    QFont large = font();
    large.setPointSizeF(large.pointSizeF() * titleScale);
    large.setWeight(QFont::DemiBold);
    title->setFont(large);
    QLabel* about = plainLabel(tr("Find the operator that made an ExecuTorch model wrong or slow."));
    large.setPointSizeF(font().pointSizeF() * aboutScale);
    large.setWeight(QFont::Normal);
    about->setFont(large);
    QLabel* hint = plainLabel(
        tr("A capture is a folder or an archive with an ETDump and, if you have them, its debug buffer, program and "
           "ETRecord. A program opens by itself too. You can also drop one or two here: the reference first, then the "
           "target."));
    hint->setWordWrap(true);
    hint->setForegroundRole(QPalette::PlaceholderText);
    const auto button = [this](const QString& text, auto action) {
        auto* result = new QPushButton(text);
        result->setMinimumHeight(36);
        connect(result, &QPushButton::clicked, this, action);
        return result;
    };
    QPushButton* trySample = button(tr("Try the &sample"), [this] { Q_EMIT openPaths(sample()); });
    trySample->setEnabled(!sample().isEmpty());
    QHBoxLayout* buttons = makeRow({button(tr("Run a &program…"), &WelcomePage::runProgram),
                                    button(tr("Compare &two captures…"), &WelcomePage::openTwo),
                                    button(tr("&Open a capture…"), &WelcomePage::openOne), trySample});
    buttons->setContentsMargins(0, 14, 0, 4);
    recent_->setAccessibleName(tr("Recent captures"));
    recent_->setFrameShape(QFrame::NoFrame);
    recent_->setTextElideMode(Qt::ElideMiddle);
    recent_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    recent_->setSpacing(3);
    for (const auto signal : {&QListWidget::itemClicked, &QListWidget::itemActivated})
        connect(recent_, signal, this,
                [this](const QListWidgetItem* item) { Q_EMIT openPaths(item->data(Qt::UserRole).toStringList()); });

    auto* card = new QWidget;
    card->setFixedWidth(cardWidth);
    auto* column = new QVBoxLayout(card);
    column->addStretch(2);
    for (QWidget* widget : {title, about}) column->addWidget(widget);
    column->addLayout(buttons);
    column->addWidget(hint);
    column->addSpacing(20);
    column->addWidget(recentTitle_);
    column->addWidget(recent_, 3);
    column->addStretch(2);
    makeColumn(this)->addWidget(card, 1, Qt::AlignHCenter);
}

QList<QStringList> WelcomePage::recent() {
    QList<QStringList> entries;
    for (const QVariant& entry : QSettings().value("recent").toList()) entries << entry.toStringList();
    entries.removeIf([](const QStringList& paths) {
        return paths.isEmpty() ||
               !std::all_of(paths.begin(), paths.end(), [](const QString& path) { return QFileInfo::exists(path); });
    });
    return entries;
}

void WelcomePage::remember(const QStringList& paths) {
    constexpr int mostRemembered = 10;
    QStringList absolute;
    for (const QString& path : paths) absolute << QDir::cleanPath(QFileInfo(path).absoluteFilePath());
    QVariantList entries = {absolute};
    for (const QStringList& entry : recent()) {
        if (entry != absolute && entries.size() < mostRemembered) entries << entry;
    }
    QSettings().setValue("recent", entries);
}

QStringList WelcomePage::sample() {
    const QDir folder(QDir::cleanPath(QCoreApplication::applicationDirPath() + "/../share/etscope/sample"));
    return folder.exists() ? QStringList{folder.filePath("shapes-float"), folder.filePath("shapes-int8")}
                           : QStringList();
}

QString WelcomePage::titleOf(const QStringList& paths) {
    QStringList names;
    for (const QString& path : paths) names << QFileInfo(path).fileName();
    return names.join(tr("  and  "));
}

void WelcomePage::showEvent(QShowEvent* /*event*/) {
    recent_->clear();
    for (const QStringList& paths : recent()) {
        auto* item = new QListWidgetItem(titleOf(paths) + "      " + QFileInfo(paths.last()).path(), recent_);
        item->setData(Qt::UserRole, paths);
        item->setToolTip(plainTip(paths.join('\n')));
    }
    for (QWidget* widget : {recentTitle_, static_cast<QWidget*>(recent_)}) widget->setVisible(recent_->count() > 0);
}

}  // namespace etscope
