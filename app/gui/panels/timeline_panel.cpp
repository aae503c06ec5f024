#include "app/gui/panels/timeline_panel.h"

#include <QCheckBox>
#include <QEvent>

#include "app/gui/shell/controls.h"
#include "core/formats/text/json_writer.h"
#include "core/session/timeline_runs.h"

namespace etscope {

TimelinePanel::TimelinePanel(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      view_(new TimelineView),
      strips_{new RunStrip(Reference), new RunStrip(Target)},
      colouring_(makeCombo(tr("Colour the timeline by"), colouringTitles())),
      unit_(makeTimeUnitCombo(tr("What one tick of the dumps is"), {})),
      allRuns_(new QCheckBox(tr("Whole capture"))),
      aligned_(new QCheckBox(tr("Line up"))) {
    aligned_->setToolTip(tr("Shift the sides so that the selected op starts at the same time on both"));
    allRuns_->setToolTip(tr("Show every run, and the loading of the method"));
    QHBoxLayout* row = makeRow({makeCaption(tr("Runs")), strips_[0], strips_[1], nullptr, aligned_, allRuns_,
                                makeCaption(tr("  Colour")), colouring_, makeCaption(tr("  Tick")), unit_});
    for (RunStrip* strip : strips_) row->setStretchFactor(strip, 20);
    row->setStretch(3, 1);
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(row);
    column->addWidget(view_, 1);
    setFocusProxy(view_);

    connect(&session, &Session::documentChanged, this, &TimelinePanel::showDocument);
    connect(&session, &Session::rowChanged, this, &TimelinePanel::showRow);
    connect(&session, &Session::runChanged, this, &TimelinePanel::showRow);
    connect(&session, &Session::conclusionChanged, this, &TimelinePanel::recolour);
    connect(&building_, &Job::failed, &session, &Session::failed);
    connect(view_, &TimelineView::picked, this, [this](int picked) {
        if (!building_.progress()) session_.select(picked);
    });
    connect(colouring_, &QComboBox::activated, this, [this] {
        colouringChosen_ = true;
        recolour();
        if (session_.document()) showRow();
    });
    connect(unit_, &QComboBox::activated, this, &TimelinePanel::chooseUnit);
    connect(aligned_, &QCheckBox::clicked, this, [this] {
        builtFor_.reset();
        showRow();
    });
    connect(allRuns_, &QCheckBox::clicked, this, [this] {
        view_->setRange(std::nullopt);
        showRow();
    });
    for (const Side side : bothSides)
        connect(strips_[side], &RunStrip::picked, this, [this, side](int run) { chooseRun(side, run); });
}

Picture TimelinePanel::picture() {
    const Document& document = *session_.document();
    const TimelineData* shown = view_->data();
    constexpr int heightWithoutLanes = 170;
    constexpr int heightPerLane = 24;
    const int laneCount = shown ? static_cast<int>(shown->lanes.size() + shown->memory.size()) : 0;
    return pictureFrom(view_, {viewPictureWidth, heightWithoutLanes + heightPerLane * laneCount},
                       {tr("Timeline"),
                        contextLine(session_, shown ? shown->runs : RunIds()) +
                            (document.setup.target.timeUnit ? QString() : tr(" The time unit is assumed.")) +
                            (coloursByWorstRun() ? tr(" Each op has the colour of its worst run.") : QString()),
                        verdictLine(document)});
}

void TimelinePanel::save(Viewpoint& viewpoint) const {
    viewpoint.timeline = {view_->chosenRange(), allRuns_->isChecked(),
                          std::string(colouringChosen_ ? colouringNames[colouring_->currentIndex()] : ""),
                          aligned_->isChecked()};
}

void TimelinePanel::showDocument(bool fresh) {
    const Document& document = *session_.document();
    if (fresh) {
        const TimelineState wanted = std::exchange(pending_, {});
        const auto* named = std::find(colouringNames.begin(), colouringNames.end(), wanted.colouring);
        colouringChosen_ = named != colouringNames.end();
        colouring_->setCurrentIndex(colouringChosen_ ? static_cast<int>(named - colouringNames.begin()) : 0);
        allRuns_->setChecked(wanted.allRuns);
        aligned_->setChecked(wanted.aligned);
        view_->setData(nullptr);
        view_->setRange(wanted.range);
    }
    if (const auto range = std::exchange(beyondPreview_, std::nullopt); range && !fresh) {
        view_->setData(nullptr);
        view_->setRange(range);
    }
    if (document.target().isPreview) beyondPreview_ = view_->chosenRange();
    if (!colouringChosen_) {
        const bool compared =
            std::ranges::any_of(document.rows, [](const OpRow& row) { return row.pair && row.tensors; });
        colouring_->setCurrentIndex(static_cast<int>(compared                           ? Colouring::Error
                                                     : document.diagnosis.times.empty() ? Colouring::OpType
                                                                                        : Colouring::TimeChange));
    }
    for (const Side side : bothSides)
        strips_[side]->setRuns(document.sides[side] && document.rows.capture(side)->kind != Capture::Kind::PyTorch
                                   ? document.sides[side]->bars
                                   : std::vector<RunBar>(),
                               document.sides[side] ? document.rows.capture(side)->timeUnit : TimeUnit::Nanoseconds);
    aligned_->setVisible(document.sides[Reference] && document.rows.capture(Reference)->runs[0].isTimed());
    if (const auto ratio = document.sides[Reference]
                               ? tickRatio(document.rows.capture(Reference)->timeUnit, document.target().timeUnit)
                               : std::nullopt) {
        const double longest = std::max(strips_[Reference]->longest() * *ratio, strips_[Target]->longest());
        strips_[Reference]->setLongest(longest / *ratio);
        strips_[Target]->setLongest(longest);
    }
    const std::optional<TimeUnit> given = when(document.target().knowsTimeUnit(), document.target().timeUnit);
    unit_->setItemText(
        0, given ? tr("assume")
                 : tr("%1 (assumed)").arg(unit_->itemText(1 + static_cast<int>(document.target().timeUnit))));
    // A combo box keeps the least width that it had for its first texts.
    unit_->setMinimumWidth(unit_->sizeHint().width());
    unit_->setCurrentIndex(given ? 1 + static_cast<int>(*given) : 0);
    builtFor_.reset();
}

void TimelinePanel::showRow() {
    const DocumentHandle& document = session_.document();
    const RunIds runs = timelineRuns(*document, session_.row(), session_.run(), colouring() == Colouring::Error);
    for (const Side side : bothSides) strips_[side]->setCurrent(runs[side]);
    const bool all = allRuns_->isChecked();
    const RunIds wanted = all ? RunIds() : runs;
    const auto select = [this] {
        const OpRows& rows = session_.document()->rows;
        // An output is marked at the op that gives it.
        const OpRef op = session_.row() < 0 ? OpRef() : rows[session_.row()].ops[Target];
        const bool ownSlice = op.inner && !std::isnan(rows.timeOf(Target, op));
        view_->setSelection(op.exists() ? rows.find(Target, ownSlice ? op : op.call()) : session_.row(),
                            /*reveal=*/true);
    };
    const int anchor = aligned_->isChecked() && !all ? session_.row() : -1;
    if (builtFor_ == wanted && anchor < 0) return select();
    builtFor_ = wanted;
    building_.start(
        [=](Progress& progress) {
            std::array<std::span<const PlacedKernel>, 2> kernels;
            for (const Side side : bothSides) {
                if (document->sides[side]) kernels[side] = document->sides[side]->artifacts.kernels;
            }
            TimelineData built = buildTimeline(document->rows, runs, all, kernels, progress);
            if (anchor >= 0) alignTimeline(built, document->rows, anchor);
            return std::make_shared<const TimelineData>(std::move(built));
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
    if (!session_.document()) return;
    TimelineColours colours = colourRows(session_.document()->rows, colouring(), session_.markedRow());
    if (coloursByWorstRun()) colours.legend.insert(colours.legend.begin(), {tr("Each op's worst run:"), QColor()});
    view_->setColours(std::move(colours));
}

Colouring TimelinePanel::colouring() const {
    return static_cast<Colouring>(colouring_->currentIndex());
}

bool TimelinePanel::coloursByWorstRun() const {
    return colouring() == Colouring::Error && session_.document()->diagnosis.runs.size() > 1;
}

void TimelinePanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) recolour();
    QWidget::changeEvent(event);
}

void TimelinePanel::chooseRun(Side side, int run) {
    Setup setup = session_.setup();
    std::optional<int>& chosen = side == Reference ? setup.options.referenceRun : setup.options.targetRun;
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
