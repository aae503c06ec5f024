#include "app/gui/timeline_panel.h"

#include <QCheckBox>
#include <QEvent>

#include "app/gui/controls.h"

namespace etscope {
namespace {

constexpr std::array<std::string_view, 4> colouringNames = {"error", "op-type", "backend", "time-change"};

}  // namespace

TimelinePanel::TimelinePanel(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      view_(new TimelineView),
      strips_{new RunStrip(0), new RunStrip(1)},
      colouring_(
          makeCombo(tr("Colour the timeline by"), {tr("Error"), tr("Op type"), tr("Backend"), tr("Time change")})),
      unit_(makeTimeUnitCombo(tr("What one tick of the dumps is"), {})),
      allRuns_(new QCheckBox(tr("Whole capture"))) {
    allRuns_->setToolTip(tr("Show every run, and the loading of the method"));
    QHBoxLayout* row = makeRow({makeCaption(tr("Runs")), strips_[0], strips_[1], nullptr, allRuns_,
                                makeCaption(tr("  Colour")), colouring_, makeCaption(tr("  Tick")), unit_});
    for (RunStrip* strip : strips_) row->setStretchFactor(strip, 20);
    row->setStretch(3, 1);
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(row);
    column->addWidget(view_, 1);

    connect(&session, &Session::documentChanged, this, &TimelinePanel::showDocument);
    connect(&session, &Session::rowChanged, this, &TimelinePanel::showRow);
    connect(&building_, &Job::failed, &session, &Session::failed);
    connect(view_, &TimelineView::picked, this, [this](int picked) {
        if (!building_.progress()) session_.select(picked);
    });
    connect(colouring_, &QComboBox::activated, this, [this] {
        colouringChosen_ = true;
        recolour();
    });
    connect(unit_, &QComboBox::activated, this, &TimelinePanel::chooseUnit);
    connect(allRuns_, &QCheckBox::clicked, this, [this] {
        view_->setRange(std::nullopt);
        showRow();
    });
    for (const int side : {0, 1})
        connect(strips_[side], &RunStrip::picked, this, [this, side](int run) { chooseRun(side, run); });
}

TimelineState TimelinePanel::state() const {
    return {view_->chosenRange(), allRuns_->isChecked(),
            std::string(colouringChosen_ ? colouringNames[colouring_->currentIndex()] : "")};
}

void TimelinePanel::showDocument(bool fresh) {
    const Document& document = *session_.document();
    if (fresh) {
        const TimelineState wanted = std::exchange(pending_, {});
        const auto* named = std::find(colouringNames.begin(), colouringNames.end(), wanted.colouring);
        colouringChosen_ = named != colouringNames.end();
        colouring_->setCurrentIndex(colouringChosen_ ? static_cast<int>(named - colouringNames.begin()) : 0);
        allRuns_->setChecked(wanted.allRuns);
        view_->setData(nullptr);
        view_->setRange(wanted.range);
    }
    if (!colouringChosen_) {
        const std::vector<OpPair>& ops = document.comparison.ops;
        const bool compared = std::any_of(ops.begin(), ops.end(), [](const OpPair& op) { return !op.tensors.empty(); });
        colouring_->setCurrentIndex(static_cast<int>(compared                            ? Colouring::Error
                                                     : document.comparison.times.empty() ? Colouring::OpType
                                                                                         : Colouring::TimeChange));
    }
    for (const int side : {0, 1})
        strips_[side]->setRuns(document.sides[side] ? document.sides[side]->bars : std::vector<RunBar>(),
                               document.sides[side] ? document.rows.capture(side)->timeUnit : TimeUnit::Nanoseconds);
    const std::optional<TimeUnit> given = document.target().request.timeUnit;
    unit_->setItemText(
        0, given ? tr("assume")
                 : tr("%1 (assumed)").arg(unit_->itemText(1 + static_cast<int>(document.target().timeUnit))));
    unit_->setCurrentIndex(given ? 1 + static_cast<int>(*given) : 0);
    builtFor_.reset();
}

void TimelinePanel::showRow() {
    const DocumentHandle& document = session_.document();
    const std::array<int, 2> runs = document->runsOf(session_.row());
    for (const int side : {0, 1}) strips_[side]->setCurrent(runs[side]);
    const bool all = allRuns_->isChecked();
    const std::array<int, 2> wanted = all ? std::array{-2, -2} : runs;
    const auto select = [this] {
        const OpRows& rows = session_.document()->rows;
        // An output is marked at the op that gives it.
        const OpRef op = session_.row() < 0 ? OpRef() : rows[session_.row()].ops[1];
        view_->setSelection(op.exists() ? rows.find(1, op) : session_.row(), true);
    };
    if (builtFor_ == wanted) return select();
    builtFor_ = wanted;
    building_.start(
        [=](Progress& progress) {
            std::array<std::span<const PlacedKernel>, 2> kernels;
            for (const int side : {0, 1}) {
                if (document->sides[side]) kernels[side] = document->sides[side]->artifacts.kernels;
            }
            return std::make_shared<const TimelineData>(buildTimeline(document->rows, runs, all, kernels, progress));
        },
        [this, select](std::shared_ptr<const TimelineData> built) {
            view_->setData(std::move(built));
            recolour();
            const auto range = view_->chosenRange();
            select();
            view_->setRange(range);
        });
}

void TimelinePanel::recolour() {
    if (session_.document())
        view_->setColours(colourRows(session_.document()->rows, static_cast<Colouring>(colouring_->currentIndex())));
}

void TimelinePanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) recolour();
    QWidget::changeEvent(event);
}

void TimelinePanel::chooseRun(int side, int run) {
    Setup setup = session_.setup();
    std::optional<int>& chosen = side == 0 ? setup.options.referenceRun : setup.options.targetRun;
    chosen = chosen == run ? std::nullopt : std::optional(run);
    session_.change(setup);
}

void TimelinePanel::chooseUnit(int index) {
    Setup setup = session_.setup();
    setup.target.timeUnit = index == 0 ? std::nullopt : std::optional(static_cast<TimeUnit>(index - 1));
    if (setup.reference) setup.reference->timeUnit = setup.target.timeUnit;
    session_.change(setup);
}

}  // namespace etscope
