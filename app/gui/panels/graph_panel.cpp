#include "app/gui/panels/graph_panel.h"

#include <QCheckBox>
#include <QEvent>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QScopedValueRollback>

#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/report/wording.h"
#include "core/session/blame.h"
#include "widgets/op_colours.h"
#include "widgets/theme.h"
#include "widgets/timeline/timeline_data.h"

namespace etscope {
namespace {

/// A graph with no more items than this opens with every group unfolded.
constexpr std::size_t fewItems = 14;

GraphLook lookOf(const OpGraph& graph, const OpGraph::Item& item, const OpRows& rows, const TimelineColours& colours,
                 Colouring colouring, int marked) {
    constexpr double plainFading = 0.55;
    GraphLook look{blend(theme().neutral, theme().surface, plainFading)};
    if (!std::isnan(item.time)) look.time = toQt(formatTicks(item.time, rows.capture(graph.side)->timeUnit));
    const double share = item.time / graph.items[0].time;
    if (colouring == Colouring::Time) {
        if (share >= 0) {
            look.urgency = share;
            look.fill = shareColour(look.urgency);
            look.figure = toQt(formatPercent(share));
        }
        return look;
    }
    // The rows have the target's backends, so the reference takes the colours of those that it shares.
    if (graph.side == Reference && colouring == Colouring::Backend) {
        for (const auto& [backend, colour] : colours.legend) {
            if (backend == toQt(item.backend)) look.fill = colour;
        }
        return look;
    }
    if (colouring == Colouring::OpType) {
        if (!item.type.empty()) look.fill = colourOfOp(item.type).colour;
        return look;
    }
    // An error is laid to the side at fault, and a change of time to the target.
    std::vector<int> own = item.rows;
    std::erase_if(own, [&](int row) {
        return graph.side != (colouring == Colouring::Error ? sideAtFault(rows, row, marked) : Target);
    });
    if (own.empty()) return look;
    const int shown = std::ranges::max(own, {}, [&](int row) { return colours.urgency[row]; });
    const OpRow& row = rows[shown];
    if (colours.rows[shown] != theme().neutral) look.fill = colours.rows[shown];
    look.urgency = colours.urgency[shown];
    if (colouring == Colouring::Error) {
        // A group has the colour of its suspect, whose own figure may be harmless, and the figure of its worst op.
        const OpRow& worst =
            rows[std::ranges::max(own, {}, [&](int each) { return std::fmax(-1, rows[each].relativeError()); })];
        if (worst.tensors && worst.tensors->diff.compared())
            look.figure = toQt((worst.isSimulated() ? "≈" : "") + formatSnr(worst.tensors->diff));
    }
    if (colouring == Colouring::TimeChange && row.timeGroup && !std::isnan(row.timeGroup->time.change))
        look.figure = toQt(formatChange(row.timeGroup->time.change));
    return look;
}

/// The kinds of op that either side has.
GraphView::Legend opLegendOf(std::span<const std::shared_ptr<const GraphLayout>> layouts) {
    std::map<QString, QColor> kinds;
    for (const auto& layout : layouts) {
        for (const OpGraph::Item& item : layout ? std::span(layout->graph->items) : std::span<const OpGraph::Item>()) {
            if (item.kind != OpGraph::Kind::Op) continue;
            const OpColour kind = colourOfOp(item.type);
            kinds[kind.title] = kind.colour;
        }
    }
    return {kinds.begin(), kinds.end()};
}

/// Adds the keys of a group and of every group inside it.
void addKeysWithin(const OpGraph& graph, const OpGraph::Item& group, std::set<std::string>& keys) {
    if (!group.children.empty()) keys.insert(group.key);
    for (const int child : group.children) addKeysWithin(graph, graph.items[child], keys);
}

}  // namespace

GraphPanel::GraphPanel(Session& session)
    : session_(session),
      view_(new GraphView),
      search_(new QLineEdit),
      found_(static_cast<QLabel*>(makeCaption({}))),
      feeding_(new QCheckBox(tr("Only what feeds this op"))),
      colouring_(makeCombo(tr("Colour the graph by"), colouringTitles())) {
    constexpr int searchWidth = 200;
    search_->setPlaceholderText(tr("Find in the graph"));
    search_->setAccessibleName(tr("Find in the graph"));
    search_->setClearButtonEnabled(true);
    search_->setMaximumWidth(searchWidth);
    QToolButton* unfold = makeButton(tr("Unfold"), tr("Unfold every module and partition"));
    QToolButton* fold = makeButton(tr("Fold"), tr("Fold all but those around the selected op"));
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(
        makeRow({search_, found_, nullptr, unfold, fold, feeding_, makeCaption(tr("  Colour")), colouring_}));
    column->addWidget(view_, 1);
    setFocusProxy(view_);

    connect(&session, &Session::documentChanged, this, &GraphPanel::showDocument);
    connect(&session, &Session::rowChanged, this, [this] { refresh(!picking_); });
    connect(&session, &Session::conclusionChanged, this, &GraphPanel::recolour);
    connect(&layingOut_, &Job::failed, view_, &GraphView::setMessage);
    connect(view_, &GraphView::picked, this, [this](int row) {
        const QScopedValueRollback own(picking_, true);
        session_.select(row);
    });
    connect(view_, &GraphView::toggled, this, &GraphPanel::toggle);
    connect(unfold, &QToolButton::clicked, this, [this] { unfoldAll(/*unfolded=*/true); });
    connect(fold, &QToolButton::clicked, this, [this] { unfoldAll(/*unfolded=*/false); });
    connect(feeding_, &QCheckBox::clicked, this, [this](bool only) { showOnlyWhatFeeds(only ? session_.row() : -1); });
    connect(colouring_, &QComboBox::activated, this, [this](int index) {
        state_.colouring = colouringNames[index];
        recolour();
    });
    connect(search_, &QLineEdit::textChanged, this, &GraphPanel::recolour);
    connect(search_, &QLineEdit::returnPressed, this, &GraphPanel::findNext);
}

bool GraphPanel::applies(const Document& document) const {
    const Capture& target = document.target();
    return (target.kind == Capture::Kind::Dump || target.kind == Capture::Kind::PyTorch) &&
           std::ranges::any_of(target.runs, [](const Run& run) { return !run.steps.empty(); });
}

int GraphPanel::claim(const Document& document) const {
    // Inside a partition, the timeline has little to say about a wrong value.
    const int row = document.answer();
    return row >= 0 && suspectShownBy(document.rows, row) &&
                   (document.rows[row].partition >= 0 || document.rows[row].opsInside > 0)
               ? 1
               : 0;
}

bool GraphPanel::belongsInReport(const Document& document) const {
    return applies(document) && (!document.diagnosis.suspects.empty() || session_.markedRow() >= 0 || !document.ran());
}

Picture GraphPanel::picture() {
    return pictureFrom(view_, {viewPictureWidth, 680},
                       {state_.feeding.empty() ? tr("Graph") : tr("Graph, with only what feeds one op"),
                        contextLine(session_), verdictLine(*session_.document())});
}

void GraphPanel::save(Viewpoint& viewpoint) const {
    viewpoint.graph = state_;
    if (!builtFor_) return;
    viewpoint.graph.unfolded.emplace(unfolded_.begin(), unfolded_.end());
    viewpoint.graph.zoom = view_->chosenZoom();
    viewpoint.graph.centre = {view_->centre().x(), view_->centre().y()};
}

void GraphPanel::setWatched(bool watched) {
    // A new document's row follows at once.
    if (!std::exchange(watched_, watched) && session_.row() >= 0) refresh(/*reveal=*/true);
}

void GraphPanel::showDocument(bool fresh) {
    const Document& document = *session_.document();
    if (!fresh && builtFor_) state_.unfolded.emplace(unfolded_.begin(), unfolded_.end());
    layingOut_.cancel();
    builtFor_.reset();
    layouts_ = {};
    view_->setMessage(applies(document) ? tr("Laying the graph out…") : tr("These files hold no ops."));
    if (fresh) {
        state_ = std::exchange(pending_, {});
        view_->setViewport(state_.zoom, {state_.centre[0], state_.centre[1]});
        search_->clear();
    }
    unfolded_ = state_.unfolded ? std::set(state_.unfolded->begin(), state_.unfolded->end()) : std::set<std::string>();
    feeding_->setChecked(!state_.feeding.empty());
    const auto* named = std::ranges::find(colouringNames, state_.colouring);
    const bool compared = std::ranges::any_of(
        document.rows, [](const OpRow& row) { return row.kind == OpRow::Kind::Op && (row.tensors || row.suspect); });
    if (named != colouringNames.end()) {
        colouring_->setCurrentIndex(static_cast<int>(named - colouringNames.begin()));
    } else if (compared) {
        colouring_->setCurrentIndex(static_cast<int>(Colouring::Error));
    } else {
        colouring_->setCurrentIndex(static_cast<int>(document.isTimed() ? Colouring::Time : Colouring::Backend));
    }
}

GraphPanel::Subject GraphPanel::subject() const {
    const Document& document = *session_.document();
    const RunIds runs = document.runsOf(session_.row());
    const Run& target = document.target().runs[runs[Target]];
    const Run& other =
        document.sides[Reference] && runs[Reference] ? document.rows.capture(Reference)->runs[runs[Reference]] : target;
    return {other.method, other.structure, target.method, target.structure, document.rows.find(state_.feeding)};
}

void GraphPanel::refresh(bool reveal) {
    if (!watched_ || !session_.document() || !applies(*session_.document())) return;
    const bool hidden =
        reveal && std::ranges::any_of(layouts_, [&](const auto& layout) {
            return layout && !std::ranges::all_of(layout->graph->keysAround(session_.row()),
                                                  [&](const std::string& key) { return unfolded_.contains(key); });
        });
    // Folds that were saved are shown as they were.
    if (hidden || builtFor_ != subject()) return layOut(reveal && (builtFor_ || !state_.unfolded));
    view_->setSelection(session_.row());
}

void GraphPanel::layOut(bool reveal) {
    const Subject wanted = subject();
    layingOut_.start(
        [document = session_.document(), row = session_.row(), known = builtFor_ == wanted ? layouts_ : Layouts(),
         unfolded = unfolded_, feeding = std::get<4>(wanted), reveal, first = !builtFor_](Progress& progress) {
            std::pair<Layouts, std::set<std::string>> result = {{}, unfolded};
            std::array<std::shared_ptr<const OpGraph>, 2> graphs;
            const RunIds runs = document->runsOf(row);
            for (const Side side : bothSides) {
                const Capture* capture = document->rows.capture(side);
                if (!capture || !runs[side] || capture->kind == Capture::Kind::Tensors ||
                    capture->runs[runs[side]].steps.empty())
                    continue;
                graphs[side] =
                    known[side]
                        ? known[side]->graph
                        : std::make_shared<const OpGraph>(buildOpGraph(*document, side, runs[side], feeding, progress));
                if (!reveal) continue;
                for (const std::string& key : graphs[side]->keysAround(row)) result.second.insert(key);
                // A graph that is one box says nothing, so a group with over two thirds of the ops opens unfolded.
                const auto& items = graphs[side]->items;
                for (const OpGraph::Item& item : first ? std::span(items) : std::span<const OpGraph::Item>()) {
                    if (!item.children.empty() &&
                        (items.size() <= fewItems || 3 * item.rows.size() > 2 * items[0].rows.size()))
                        result.second.insert(item.key);
                }
            }
            for (const Side side : bothSides) {
                if (graphs[side])
                    result.first[side] =
                        std::make_shared<const GraphLayout>(layOutGraph(graphs[side], result.second, progress));
            }
            return result;
        },
        [this, wanted, reveal](auto result) {
            const bool isFirst = !std::exchange(builtFor_, wanted);
            std::tie(layouts_, unfolded_) = std::move(result);
            const QPointF centre = view_->centre();
            recolour();
            if (reveal || isFirst) view_->setSelection(session_.row());
            if (isFirst && !reveal) view_->setViewport(view_->chosenZoom(), centre);
        });
}

void GraphPanel::unfoldAll(bool unfolded) {
    unfolded_.clear();
    for (const auto& layout : layouts_) {
        if (layout && unfolded) addKeysWithin(*layout->graph, layout->graph->items[0], unfolded_);
    }
    view_->setViewport(0, {});
    if (builtFor_) layOut(/*reveal=*/true);
}

void GraphPanel::toggle(const std::string& key) {
    if (unfolded_.erase(key) == 0) unfolded_.insert(key);
    layOut(/*reveal=*/false);
}

void GraphPanel::unfoldWithin(const std::string& key) {
    for (const auto& layout : layouts_) {
        for (const OpGraph::Item& item : layout ? std::span(layout->graph->items) : std::span<const OpGraph::Item>()) {
            if (item.key == key) addKeysWithin(*layout->graph, item, unfolded_);
        }
    }
    layOut(/*reveal=*/false);
}

void GraphPanel::showOnlyWhatFeeds(int row) {
    state_.feeding = row < 0 ? "" : session_.document()->rows[row].key;
    feeding_->setChecked(row >= 0);
    view_->setViewport(0, {});
    refresh(/*reveal=*/true);
}

void GraphPanel::fillMenu(QMenu& menu, QPoint place) {
    if (!view_->layoutOf(Target)) return;
    const QPoint point = view_->mapFromGlobal(place);
    if (const OpGraph::Item* item = view_->itemAt(point)) {
        const auto addToggle = [&](const OpGraph::Item& group) {
            const QString text = unfolded_.contains(group.key) ? tr("Fold %1") : tr("Unfold %1");
            menu.addAction(text.arg(literally(toQt(group.name))), this, [this, key = group.key] { toggle(key); });
        };
        if (!item->children.empty()) {
            addToggle(*item);
            menu.addAction(tr("Unfold everything in it"), this, [this, key = item->key] { unfoldWithin(key); });
        }
        if (item->parent > 0) addToggle(view_->layoutOf(view_->sideAt(point))->graph->items[item->parent]);
        if (item->row >= 0)
            menu.addAction(tr("Show only what feeds this"), this, [this, row = item->row] { showOnlyWhatFeeds(row); });
    }
    if (!state_.feeding.empty()) menu.addAction(tr("Show every op again"), this, [this] { showOnlyWhatFeeds(-1); });
    menu.addAction(tr("Fold all but the selection"), this, [this] { unfoldAll(/*unfolded=*/false); });
}

std::vector<bool> GraphPanel::foundRows() const {
    const Document& document = *session_.document();
    const std::string words = search_->text().trimmed().toStdString();
    std::vector<bool> found(document.rows.size());
    for (int row = 0; !words.empty() && row < document.rows.size(); ++row)
        found[row] = matchesSearch(document.rows[row], document.diagnosis, words);
    return found;
}

void GraphPanel::recolour() {
    if (!layouts_[Target]) return;
    const OpRows& rows = session_.document()->rows;
    const auto colouring = static_cast<Colouring>(colouring_->currentIndex());
    const int marked = session_.markedRow();
    TimelineColours colours = colourRows(rows, colouring, marked);
    const std::vector<bool> found = foundRows();
    const auto count = std::count(found.begin(), found.end(), true);
    found_->setText(search_->text().trimmed().isEmpty() ? QString()
                    : count == 0                        ? tr("no op matches")
                                                        : toQt(counted(count, "op")));
    std::array<GraphPane, 2> panes;
    for (const Side side : bothSides) {
        if (!layouts_[side]) continue;
        panes[side] = {layouts_[side], toQt(rows.capture(side)->label)};
        for (const OpGraph::Item& item : layouts_[side]->graph->items) {
            panes[side].looks.push_back(lookOf(*layouts_[side]->graph, item, rows, colours, colouring, marked));
            panes[side].looks.back().found =
                count > 0 && std::ranges::any_of(item.rows, [&](int row) { return found[row]; });
        }
    }
    if (colouring == Colouring::OpType) colours.legend = opLegendOf(layouts_);
    if (colouring == Colouring::Error && std::ranges::any_of(rows, &OpRow::isSimulated))
        colours.legend.emplace_back(tr("≈ simulated"), QColor());
    if (layouts_[Target]->graph->byOrder)
        colours.legend.emplace_back(tr("With no program, the arrows give only the order."), QColor());
    view_->setPanes(std::move(panes), std::move(colours.legend));
}

void GraphPanel::findNext() {
    const std::vector<bool> found = foundRows();
    const auto count = static_cast<int>(found.size());
    for (int step = 1; step <= count; ++step) {
        if (const int row = (session_.row() + step) % count; found[row]) return session_.select(row);
    }
}

void GraphPanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) recolour();
    QWidget::changeEvent(event);
}

}  // namespace etscope
