#include "app/gui/setup_bar.h"

#include <QActionGroup>
#include <QEvent>
#include <QLineEdit>
#include <QMenu>
#include <QPushButton>
#include <QSpinBox>

#include "app/gui/capture_dialog.h"
#include "app/gui/controls.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {

using Kind = Comparison::Kind;

SetupBar::SetupBar(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      sides_{new QPushButton, new QPushButton},
      menus_{new QMenu(tr("&Reference"), this), new QMenu(tr("&Target"), this)},
      runs_{new QSpinBox, new QSpinBox},
      swap_(makeButton("⇄", tr("Swap the sides (X)"))),
      preset_(makeCombo(tr("Tolerance preset"))),
      tolerances_{new QLineEdit, new QLineEdit, new QLineEdit} {
    for (const std::string_view name : presetNames) preset_->addItem(toQt(name));
    for (const int side : {0, 1}) {
        sides_[side]->setMenu(menus_[side]);
        sides_[side]->setAccessibleName(side == 0 ? tr("Reference") : tr("Target"));
        runs_[side]->setAccessibleName(side == 0 ? tr("Run of the reference") : tr("Run of the target"));
        runs_[side]->setSpecialValueText(tr("all runs"));
        runs_[side]->setPrefix(tr("run "));
        runs_[side]->setKeyboardTracking(false);
        connect(runs_[side], &QSpinBox::valueChanged, this, [this, side](int run) {
            Setup setup = session_.setup();
            (side == 0 ? setup.options.referenceRun : setup.options.targetRun) =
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
    setLayout(makeRow({swap_, makeCaption(tr("Reference")), sides_[0], runs_[0], makeCaption(tr("Target")), sides_[1],
                       runs_[1], nullptr, makeCaption(tr("Tolerance")), preset_, makeCaption("rtol"), tolerances_[0],
                       makeCaption("atol"), tolerances_[1], makeCaption("qtol"), tolerances_[2], nullptr}));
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
    for (const Kind kind : {Kind::Captures, Kind::Bundled, Kind::Replay}) {
        QAction* action = kinds_[static_cast<int>(kind)] = group->addAction(titles[static_cast<int>(kind)]);
        action->setCheckable(true);
        connect(action, &QAction::triggered, this, [this, kind] {
            Setup setup = session_.setup();
            setup.kind = kind;
            session_.change(setup);
        });
    }
    menus_[0]->addActions(group->actions());
    menus_[0]->addSeparator();
    menus_[0]->addAction(tr("Another &run of the target"), this, [this] {
        if (!session_.document()) return;
        const Document& document = *session_.document();
        Setup setup{Kind::Captures, document.setup.target, document.setup.target, {document.setup.options.tolerance}};
        // The odd run against one that outvoted it, if there is one; else the shown run against its neighbour.
        setup.options.targetRun = document.runsOf(session_.row())[1];
        for (const Finding& finding : document.sides[1]->health.findings) {
            if (finding.code == "nondeterministic") setup.options.targetRun = finding.run;
        }
        setup.options.referenceRun = setup.options.targetRun == 0 && document.target().runs.size() > 1 ? 1 : 0;
        session_.open(setup);
    });
    for (const int side : {0, 1}) {
        menus_[side]->addAction(tr("&Open a capture…"), this, [this, side] { Q_EMIT openRequested(side); });
        QAction* settings =
            menus_[side]->addAction(tr("&Files, test case and time unit…"), this, [this, side] { editCapture(side); });
        if (side == 0) referenceSettings_ = settings;
    }
}

void SetupBar::showSetup() {
    if (!session_.document()) return;
    const Document& document = *session_.document();
    const Setup& setup = document.setup;
    const std::array labels = {toQt(referenceLabel(document.comparison)), toQt(document.target().label)};
    const std::array chosen = {setup.options.referenceRun, setup.options.targetRun};
    for (const int side : {0, 1}) {
        const Capture* capture = document.rows.capture(side);
        sides_[side]->setText(literally(fontMetrics().elidedText(labels[side], Qt::ElideMiddle, 170)));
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
    swap_->setEnabled(setup.kind == Kind::Captures);
    referenceSettings_->setEnabled(setup.kind == Kind::Captures);
    kinds_[0]->setVisible(setup.reference.has_value());
    if (setup.reference)
        kinds_[0]->setText(literally(setup.kind == Kind::Captures ? labels[0] : pathText(setup.reference->path)));
    kinds_[static_cast<int>(setup.kind)]->setChecked(true);

    const TolerancePolicy& policy = setup.options.tolerance;
    preset_->setCurrentIndex(static_cast<int>(policy.preset));
    const Tolerance defaults = TolerancePolicy{policy.preset}.resolve(DType::Float32, DType::Float32);
    const std::array given = {policy.rtol, policy.atol, policy.qtol};
    const std::array usual = {defaults.rtol, defaults.atol, 0.0};
    for (std::size_t i = 0; i < given.size(); ++i) {
        tolerances_[i]->setPlaceholderText(policy.preset == Preset::Torch && i < 2 ? tr("by dtype")
                                                                                   : QString::number(usual[i]));
        if (!tolerances_[i]->hasFocus())
            tolerances_[i]->setText(given[i] ? QString::number(*given[i], 'g', 10) : QString()),
                tolerances_[i]->setPalette({});
    }
}

void SetupBar::editTolerance() {
    std::array<std::optional<double>, 3> numbers;
    bool valid = true;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
        const QString text = tolerances_[i]->text().trimmed().replace(',', '.');
        bool parsed = true;
        if (!text.isEmpty()) numbers[i] = text.toDouble(&parsed);
        parsed = parsed && std::isfinite(numbers[i].value_or(0)) && numbers[i].value_or(0) >= 0;
        QPalette colours;
        if (!parsed) colours.setColor(QPalette::Text, theme().fail);
        tolerances_[i]->setPalette(colours);
        valid = valid && parsed;
    }
    Setup setup = session_.setup();
    TolerancePolicy& policy = setup.options.tolerance;
    const auto preset = static_cast<Preset>(preset_->currentIndex());
    policy = {preset, numbers[0], numbers[1], numbers[2], policy.presetChosen || preset != policy.preset};
    if (valid) session_.change(setup);
}

void SetupBar::editCapture(int side) {
    const DocumentHandle document = session_.document();
    if (!document || !document->rows.capture(side)) return;
    CaptureDialog dialog(*document->rows.capture(side), document->sides[side]->request, this);
    if (dialog.exec() != QDialog::Accepted) return;
    Setup setup = session_.setup();
    (side == 0 ? *setup.reference : setup.target) = dialog.request();
    session_.change(setup);
}

}  // namespace etscope
