#include "app/gui/shell/setup_bar.h"

#include <QActionGroup>
#include <QEvent>
#include <QMenu>
#include <QPushButton>

#include "app/gui/shell/controls.h"
#include "app/gui/shell/limits_popup.h"
#include "core/session/summary.h"
#include "widgets/theme.h"

namespace etscope {

using SetupKind = Comparison::Kind;

SetupBar::SetupBar(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      sides_{new QPushButton, new QPushButton},
      menus_{new QMenu(tr("&Reference"), this), new QMenu(tr("&Target"), this)},
      swap_(makeButton("⇄", tr("Swap the sides (X)"))),
      run_(makeCombo(tr("The run that is shown"))),
      limitsButton_(new QPushButton),
      limits_(new LimitsPopup(session, this)) {
    for (const Side side : bothSides) {
        sides_[side]->setMenu(menus_[side]);
        sides_[side]->setAccessibleName(side == Reference ? tr("Reference") : tr("Target"));
    }
    swap_->setAutoRaise(true);
    limitsButton_->setAccessibleName(tr("Limits"));
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins({});
    row->setSpacing(4);
    row->addStretch();
    for (QWidget* control :
         std::initializer_list<QWidget*>{sides_[Reference], swap_, sides_[Target], run_, limitsButton_})
        row->addWidget(control);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    fillMenus();
    connect(swap_, &QToolButton::clicked, &session, &Session::swapSides);
    connect(limitsButton_, &QPushButton::clicked, this, &SetupBar::showLimits);
    connect(run_, &QComboBox::activated, this, [this] { session_.chooseRun(RunId(run_->currentData().toInt())); });
    connect(&session, &Session::documentChanged, this, &SetupBar::showSetup);
    connect(&session, &Session::documentChanged, this, &SetupBar::showRuns);
    connect(&session, &Session::runChanged, this,
            [this] { run_->setCurrentIndex(run_->findData(int{session_.run()})); });
    connect(&session, &Session::failed, this, &SetupBar::showSetup);
}

void SetupBar::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) showSides();
    QWidget::changeEvent(event);
}

void SetupBar::resizeEvent(QResizeEvent* /*event*/) {
    showSides();
}

void SetupBar::showLimits() {
    limits_->adjustSize();
    limits_->move(mapToGlobal(QPoint(width() - limits_->width(), height())));
    limits_->show();
}

void SetupBar::fillMenus() {
    auto* group = new QActionGroup(this);
    const std::array titles = {QString(), tr("&Bundled outputs"), tr("Re&play")};
    for (const SetupKind kind : {SetupKind::Captures, SetupKind::Bundled, SetupKind::Replay}) {
        QAction* action = group->addAction(titles[static_cast<int>(kind)]);
        kinds_[static_cast<int>(kind)] = action;
        action->setCheckable(true);
        connect(action, &QAction::triggered, this, [this, kind] {
            Setup setup = session_.setup();
            setup.kind = kind;
            session_.change(setup);
        });
    }
    menus_[Reference]->addActions(group->actions());
    menus_[Reference]->addSeparator();
    menus_[Reference]->addAction(tr("&Another run of the target"), this, &SetupBar::compareWithAnotherRun);
    for (const Side side : bothSides) {
        menus_[side]->addAction(tr("&Open a capture…"), this, [this, side] { Q_EMIT openRequested(side); });
        QAction* settings = menus_[side]->addAction(tr("&Files, test case and time unit…"), this,
                                                    [this, side] { Q_EMIT editRequested(side); });
        if (side == Reference) referenceSettings_ = settings;
    }
}

void SetupBar::compareWithAnotherRun() {
    if (!session_.document()) return;
    const Document& document = *session_.document();
    Setup setup{SetupKind::Captures, document.setup.target, document.setup.target, {document.setup.options.tolerance}};
    // The odd run against one that outvoted it, if there is one; else the shown run against its neighbour.
    setup.options.targetRun = session_.run();
    for (const Finding& finding : document.sides[Target]->opened->health.findings) {
        if (finding.code == FindingCode::Nondeterministic) setup.options.targetRun = finding.run;
    }
    setup.options.referenceRun = setup.options.targetRun == 0 && document.target().runs.size() > 1 ? 1 : 0;
    Q_EMIT compareRequested(setup);
}

void SetupBar::showSetup() {
    if (!session_.document()) return;
    const Document& document = *session_.document();
    const Setup& setup = document.setup;
    limitsButton_->setText(tr("Limits: %1").arg(limits_->summary()));
    swap_->setEnabled(setup.kind == SetupKind::Captures);
    referenceSettings_->setEnabled(setup.kind == SetupKind::Captures);
    kinds_[0]->setVisible(setup.reference.has_value());
    if (setup.reference) kinds_[0]->setText(literally(pathText(setup.reference->path)));
    kinds_[static_cast<int>(setup.kind)]->setChecked(true);
    showSides();
}

void SetupBar::showSides() {
    constexpr int dotSize = 10;
    constexpr int buttonChrome = 52;
    constexpr int widestName = 190;
    if (!session_.document()) return;
    const Document& document = *session_.document();
    const std::array labels = {toQt(referenceTitle(document)), toQt(document.target().label)};
    const std::array chosen = {document.setup.options.referenceRun, document.setup.options.targetRun};
    const int others = swap_->sizeHint().width() + limitsButton_->sizeHint().width() +
                       (run_->isHidden() ? 0 : run_->sizeHint().width());
    const int room = std::min(widestName, (width() - others) / 2 - buttonChrome);
    for (const Side side : bothSides) {
        const Capture* capture = document.rows.capture(side);
        const QString only = chosen[side] ? tr(", run %1").arg(*chosen[side]) : QString();
        const QString name = shortened(fontMetrics(), labels[side], room - fontMetrics().horizontalAdvance(only),
                                       labels[otherThan(side)]);
        sides_[side]->setText(literally(name + only));
        sides_[side]->setToolTip(plainTip(sides_[side]->accessibleName() + ": " +
                                          (capture ? pathText(capture->request.path) : labels[side])));
        QPixmap dot(QSize(dotSize, dotSize) * devicePixelRatio());
        dot.fill(theme().ofSide(side));
        dot.setDevicePixelRatio(devicePixelRatio());
        sides_[side]->setIcon(dot);
    }
}

void SetupBar::showRuns() {
    const Document& document = *session_.document();
    const bool someFail = document.diagnosis.outputsFail();
    const bool allFail = std::ranges::all_of(document.diagnosis.runs, &RunPair::fails);
    run_->clear();
    for (const RunPair& pair : document.diagnosis.runs) {
        const QString name = (pair.tokens ? tr("Step %1") : tr("Run %1")).arg(int{pair.target});
        run_->addItem(someFail && !allFail && pair.fails() ? tr("%1, fails").arg(name) : name, int{pair.target});
    }
    run_->setPlaceholderText(tr("Run"));
    run_->setCurrentIndex(run_->findData(int{session_.run()}));
    // Repeats that were only timed have nothing to tell them apart.
    run_->setVisible(run_->count() > 1 && std::ranges::any_of(document.target().runs, &Run::hasValues));
    showSides();
}

}  // namespace etscope
