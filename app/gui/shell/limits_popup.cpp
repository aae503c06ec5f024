#include "app/gui/shell/limits_popup.h"

#include <QFormLayout>
#include <QLineEdit>
#include <QSpinBox>

#include "app/gui/shell/controls.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// The field for the work counts multiply-adds in billions.
constexpr double workUnit = 1e9;

}  // namespace

LimitsPopup::LimitsPopup(Session& session, QWidget* parent)
    : QFrame(parent, Qt::Popup),
      session_(session),
      form_(new QFormLayout(this)),
      preset_(makeCombo(tr("Tolerance preset"))) {
    setFrameShape(QFrame::StyledPanel);
    for (const std::string_view name : presetNames) preset_->addItem(toQt(name));
    form_->addRow(tr("Preset"), preset_);
    const std::array<std::pair<QString, QString>, FieldCount> names = {{
        {"rtol", tr("The relative tolerance")},
        {"atol", tr("The absolute tolerance")},
        {"qtol", tr("The tolerance in quantisation steps")},
        {tr("Min SNR"), tr("The least SNR of an output, in dB")},
        {tr("Max KL"), tr("The most KL divergence that a run's scores may have")},
        {tr("Min top-1"), tr("The least share of positions with the same best choice")},
        {tr("Least judged"), tr("The least share of the work on which a pass may rest")},
        {tr("Work"), tr("The billions of multiply-adds that one search or one series of simulations may take")},
    }};
    for (std::size_t i = 0; i < names.size(); ++i) {
        fields_[i] = new QLineEdit;
        fields_[i]->setAccessibleName(names[i].first);
        fields_[i]->setMinimumWidth(fontMetrics().horizontalAdvance(tr("30 billion multiply-adds    ")));
        fields_[i]->setToolTip(names[i].second);
        form_->addRow(names[i].first, fields_[i]);
        connect(fields_[i], &QLineEdit::textEdited, this, &LimitsPopup::apply);
    }
    for (const Side side : bothSides) {
        runs_[side] = new QSpinBox;
        runs_[side]->setAccessibleName(side == Reference ? tr("Reference run") : tr("Target run"));
        runs_[side]->setSpecialValueText(tr("all runs"));
        runs_[side]->setKeyboardTracking(false);
        form_->addRow(runs_[side]->accessibleName(), runs_[side]);
        connect(runs_[side], &QSpinBox::valueChanged, this, &LimitsPopup::apply);
    }
    connect(preset_, &QComboBox::activated, this, &LimitsPopup::apply);
    connect(&session, &Session::documentChanged, this, &LimitsPopup::showSetup);
    connect(&session, &Session::failed, this, &LimitsPopup::showSetup);
}

QString LimitsPopup::summary() const {
    const bool isChanged =
        std::ranges::any_of(fields_, [](const QLineEdit* field) { return !field->text().isEmpty(); });
    return preset_->currentText() + (isChanged ? tr(", changed") : QString());
}

void LimitsPopup::showSetup() {
    if (!session_.document()) return;
    const CompareOptions& options = session_.document()->setup.options;
    const TolerancePolicy& policy = options.tolerance;
    preset_->setCurrentIndex(static_cast<int>(policy.presetInUse()));
    const Tolerance defaults = TolerancePolicy{policy.preset}.resolve(DType::Float32, DType::Float32);
    const bool byDtype = policy.preset == Preset::Torch;
    const QString usualAtol = policy.presetInUse() == Preset::Auto ? tr("by size") : QString::number(defaults.atol);
    const bool hasOwnWork = options.budget.work() != Budget::usualWork;
    const std::array<std::pair<std::optional<double>, QString>, FieldCount> values = {{
        {policy.rtol, byDtype ? tr("by dtype") : QString::number(defaults.rtol)},
        {policy.atol, byDtype ? tr("by dtype") : usualAtol},
        {policy.qtol, "0"},
        {policy.minSnr, tr("the preset's")},
        {policy.maxKl, tr("none")},
        {policy.minTop1, tr("none")},
        {options.minJudged, tr("%1 of the work").arg(ReplayCoverage::enough)},
        {hasOwnWork ? std::optional(options.budget.work() / workUnit) : std::nullopt,
         tr("%1 billion multiply-adds").arg(Budget::usualWork / workUnit)},
    }};
    for (std::size_t i = 0; i < values.size(); ++i) {
        const auto& [given, usual] = values[i];
        fields_[i]->setPlaceholderText(usual);
        if (isVisible() && fields_[i]->isModified()) continue;
        fields_[i]->setText(given ? QString::number(*given, 'g', 10) : QString());
        fields_[i]->setPalette({});
    }
    for (const Side side : bothSides) {
        const Capture* capture = session_.document()->rows.capture(side);
        const QSignalBlocker quiet(runs_[side]);
        form_->setRowVisible(runs_[side], capture && capture->runs.size() > 1);
        runs_[side]->setRange(-1, capture ? static_cast<int>(capture->runs.size()) - 1 : -1);
        runs_[side]->setValue((side == Reference ? options.referenceRun : options.targetRun).value_or(-1));
    }
}

void LimitsPopup::apply() {
    Setup setup = session_.setup();
    CompareOptions& options = setup.options;
    TolerancePolicy& policy = options.tolerance;
    std::optional<double> work;
    const std::array isValid = {readAmount(*fields_[Rtol], policy.rtol),
                                readAmount(*fields_[Atol], policy.atol),
                                readAmount(*fields_[Qtol], policy.qtol),
                                readNumber(*fields_[MinSnr], policy.minSnr, -INFINITY),
                                readAmount(*fields_[MaxKl], policy.maxKl),
                                readAmount(*fields_[MinTop1], policy.minTop1, 1),
                                readAmount(*fields_[MinJudged], options.minJudged, 1),
                                readNumber(*fields_[Work], work, 1 / workUnit)};
    if (!session_.document() || std::ranges::count(isValid, false) > 0) return;
    const auto preset = static_cast<Preset>(preset_->currentIndex());
    if (preset != session_.document()->setup.options.tolerance.presetInUse()) policy.preset = preset;
    options.budget = Budget(options.budget.bytes(), work ? *work * workUnit : Budget::usualWork);
    for (const Side side : bothSides) {
        const int run = runs_[side]->value();
        (side == Reference ? options.referenceRun : options.targetRun) = run < 0 ? std::nullopt : std::optional(run);
    }
    session_.change(setup);
}

}  // namespace etscope
