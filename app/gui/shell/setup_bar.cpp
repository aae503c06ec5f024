#include "app/gui/shell/setup_bar.h"

#include <QActionGroup>
#include <QEvent>
#include <QLineEdit>
#include <QMenu>
#include <QPushButton>
#include <QSpinBox>

#include "app/gui/dialogs/capture_dialog.h"
#include "app/gui/shell/controls.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {

using SetupKind = Comparison::Kind;

SetupBar::SetupBar(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      sides_{new QPushButton, new QPushButton},
      menus_{new QMenu(tr("&Reference"), this), new QMenu(tr("&Target"), this)},
      runs_{new QSpinBox, new QSpinBox},
      swap_(makeButton("⇄", tr("Swap the sides (X)"))),
      preset_(makeCombo(tr("Tolerance preset"))),
      tolerances_{new QLineEdit, new QLineEdit, new QLineEdit},
      tolerance_(new QWidget) {
    for (const std::string_view name : presetNames) preset_->addItem(toQt(name));
    for (const Side side : bothSides) {
        sides_[side]->setMenu(menus_[side]);
        sides_[side]->setAccessibleName(side == Reference ? tr("Reference") : tr("Target"));
        runs_[side]->setAccessibleName(side == Reference ? tr("Run of the reference") : tr("Run of the target"));
        runs_[side]->setSpecialValueText(tr("all runs"));
        runs_[side]->setPrefix(tr("run "));
        runs_[side]->setKeyboardTracking(false);
        connect(runs_[side], &QSpinBox::valueChanged, this, [this, side](int run) {
            Setup setup = session_.setup();
            (side == Reference ? setup.options.referenceRun : setup.options.targetRun) =
                run < 0 ? std::nullopt : std::optional(run);
            session_.change(setup);
        });
    }
    constexpr std::array names = {"rtol", "atol", "qtol"};
    for (std::size_t i = 0; i < names.size(); ++i) {
        tolerances_[i]->setAccessibleName(names[i]);
        tolerances_[i]->setFixedWidth(fontMetrics().horizontalAdvance("by dtype") + 14);
        connect(tolerances_[i], &QLineEdit::textEdited, this, &SetupBar::editTolerance);
    }
    tolerance_->setLayout(makeRow({makeCaption(tr("Tolerance")), preset_, makeCaption("rtol"), tolerances_[0],
                                   makeCaption("atol"), tolerances_[1], makeCaption("qtol"), tolerances_[2]}));
    tolerance_->layout()->setContentsMargins({});
    setLayout(makeRow({swap_, makeCaption(tr("Reference")), sides_[Reference], runs_[0], makeCaption(tr("Target")),
                       sides_[Target], runs_[1], nullptr, tolerance_, nullptr}));
    layout()->setContentsMargins(10, 5, 8, 5);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    fillMenus();
    connect(swap_, &QToolButton::clicked, &session, &Session::swapSides);
    connect(preset_, &QComboBox::activated, this, &SetupBar::editTolerance);
    connect(&session, &Session::documentChanged, this, &SetupBar::showSetup);
    connect(&session, &Session::failed, this, &SetupBar::showSetup);
}

void SetupBar::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) showSetup();
    QWidget::changeEvent(event);
}

void SetupBar::addTrailing(QWidget* widget) {
    layout()->addWidget(widget);
}

void SetupBar::fillMenus() {
    auto* group = new QActionGroup(this);
    const std::array titles = {QString(), tr("&Bundled outputs"), tr("Re&play")};
    for (const SetupKind kind : {SetupKind::Captures, SetupKind::Bundled, SetupKind::Replay}) {
        QAction* action = kinds_[static_cast<int>(kind)] = group->addAction(titles[static_cast<int>(kind)]);
        action->setCheckable(true);
        connect(action, &QAction::triggered, this, [this, kind] {
            Setup setup = session_.setup();
            setup.kind = kind;
            session_.change(setup);
        });
    }
    menus_[Reference]->addActions(group->actions());
    menus_[Reference]->addSeparator();
    menus_[Reference]->addAction(tr("&Another run of the target"), this, [this] {
        if (!session_.document()) return;
        const Document& document = *session_.document();
        Setup setup{
            SetupKind::Captures, document.setup.target, document.setup.target, {document.setup.options.tolerance}};
        // The odd run against one that outvoted it, if there is one; else the shown run against its neighbour.
        setup.options.targetRun = document.runsOf(session_.row())[Target];
        for (const Finding& finding : document.sides[Target]->opened->health.findings) {
            if (finding.code == FindingCode::Nondeterministic) setup.options.targetRun = finding.run;
        }
        setup.options.referenceRun = setup.options.targetRun == 0 && document.target().runs.size() > 1 ? 1 : 0;
        session_.open(setup);
    });
    for (const Side side : bothSides) {
        menus_[side]->addAction(tr("&Open a capture…"), this, [this, side] { Q_EMIT openRequested(side); });
        QAction* settings =
            menus_[side]->addAction(tr("&Files, test case and time unit…"), this, [this, side] { editCapture(side); });
        if (side == Reference) referenceSettings_ = settings;
    }
}

void SetupBar::showSetup() {
    if (!session_.document()) return;
    const Document& document = *session_.document();
    const Setup& setup = document.setup;
    // With nothing run, there are no outputs to hold to a tolerance or against bundled ones.
    tolerance_->setVisible(document.ran());
    const std::array labels = {
        document.ran() || document.sides[Reference] ? toQt(referenceLabel(document.diagnosis)) : tr("none"),
        toQt(document.target().label)};
    const std::array chosen = {setup.options.referenceRun, setup.options.targetRun};
    for (const Side side : bothSides) {
        const Capture* capture = document.rows.capture(side);
        sides_[side]->setText(literally(shortened(fontMetrics(), labels[side], 150, labels[otherThan(side)])));
        sides_[side]->setToolTip(capture ? plainTip(pathText(capture->request.path)) : QString());
        QPixmap dot(QSize(10, 10) * devicePixelRatio());
        dot.fill(theme().ofSide(side));
        dot.setDevicePixelRatio(devicePixelRatio());
        sides_[side]->setIcon(dot);
        const QSignalBlocker quiet(runs_[side]);
        runs_[side]->setVisible(capture && capture->runs.size() > 1);
        runs_[side]->setRange(-1, capture ? static_cast<int>(capture->runs.size()) - 1 : -1);
        runs_[side]->setValue(chosen[side].value_or(-1));
    }
    swap_->setEnabled(setup.kind == SetupKind::Captures);
    referenceSettings_->setEnabled(setup.kind == SetupKind::Captures);
    kinds_[0]->setVisible(setup.reference.has_value());
    if (setup.reference)
        kinds_[0]->setText(literally(setup.kind == SetupKind::Captures ? labels[0] : pathText(setup.reference->path)));
    kinds_[static_cast<int>(setup.kind)]->setChecked(true);

    const TolerancePolicy& policy = setup.options.tolerance;
    preset_->setCurrentIndex(static_cast<int>(policy.presetInUse()));
    const Tolerance defaults = TolerancePolicy{policy.preset}.resolve(DType::Float32, DType::Float32);
    const std::array given = {policy.rtol, policy.atol, policy.qtol};
    const std::array usual = {defaults.rtol, defaults.atol, 0.0};
    for (std::size_t i = 0; i < given.size(); ++i) {
        const bool byDtype = policy.preset == Preset::Torch && i < 2;
        const bool bySize = policy.presetInUse() == Preset::Auto && i == 1;
        tolerances_[i]->setPlaceholderText(byDtype  ? tr("by dtype")
                                           : bySize ? tr("by size")
                                                    : QString::number(usual[i]));
        if (tolerances_[i]->hasFocus()) continue;
        tolerances_[i]->setText(given[i] ? QString::number(*given[i], 'g', 10) : QString());
        tolerances_[i]->setPalette({});
    }
}

void SetupBar::editTolerance() {
    std::array<std::optional<double>, 3> numbers;
    bool valid = true;
    for (std::size_t i = 0; i < numbers.size(); ++i) valid = readAmount(*tolerances_[i], numbers[i]) && valid;
    Setup setup = session_.setup();
    TolerancePolicy& policy = setup.options.tolerance;
    const auto preset = static_cast<Preset>(preset_->currentIndex());
    if (session_.document() && preset != session_.document()->setup.options.tolerance.presetInUse())
        policy.preset = preset;
    policy.rtol = numbers[0];
    policy.atol = numbers[1];
    policy.qtol = numbers[2];
    if (valid) session_.change(setup);
}

void SetupBar::editCapture(Side side) {
    const DocumentHandle document = session_.document();
    if (!document || !document->rows.capture(side)) return;
    CaptureDialog dialog(*document->rows.capture(side), document->sides[side]->opened->request, this);
    if (dialog.exec() != QDialog::Accepted) return;
    Setup setup = session_.setup();
    (side == Reference ? *setup.reference : setup.target) = dialog.request();
    session_.change(setup);
}

}  // namespace etscope
