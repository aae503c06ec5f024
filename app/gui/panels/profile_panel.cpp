#include "app/gui/panels/profile_panel.h"

#include <QAbstractTextDocumentLayout>
#include <QClipboard>
#include <QDoubleSpinBox>
#include <QGuiApplication>
#include <QLabel>
#include <QMenu>
#include <QPainter>
#include <QSplitter>
#include <QTabWidget>
#include <QTextBrowser>

#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/session/profiles.h"
#include "widgets/profile/flame_view.h"
#include "widgets/profile/roofline_view.h"
#include "widgets/table/section_view.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

enum ProfileTab { FlameTab, RooflineTab, AdviceTab };

/// How the tables and the views share the width, where they lie side by side.
constexpr int tablesShare = 5800;
constexpr int viewsShare = 4200;

/// The first rows of the table that matters most, in a few of its columns.
QString leadersHtml(const TimeProfile& profile, const ProfileChange* change) {
    constexpr int mostLeaders = 8;
    constexpr std::size_t longestCellText = 36;
    const Table table = (change ? changeSection(*change) : layerSection(profile, profile.basis)).table;
    const std::vector<int> columns = change ? std::vector{0, 1, 2, 3, 4} : std::vector{1, 2, 3, 4, 6};
    QString html = "<table cellspacing='0' style='margin-top: 14px'>";
    for (int row = -1; row < std::min<int>(mostLeaders, static_cast<int>(table.rows.size())); ++row) {
        html += "<tr>";
        for (const int column : columns) {
            html +=
                QString("<td align='%1' style='padding: 1px 14px 1px 0; color: %2'>%3</td>")
                    .arg(table.headings[column].starts_with('>') ? "right" : "left",
                         (row < 0 ? theme().faint : theme().text).name(),
                         toQt(row < 0 ? table.titles()[column] : elided(table.rows[row][column].text, longestCellText))
                             .toHtmlEscaped());
        }
        html += "</tr>";
    }
    return html + "</table>";
}

}  // namespace

ProfilePanel::ProfilePanel(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      headline_(plainLabel()),
      parts_(makeCombo(tr("Method or phase"))),
      views_(new QTabWidget),
      flame_(new FlameView),
      roofline_(new RooflineView),
      advice_(new QTextBrowser),
      tables_(new SectionView),
      untied_(noteLabel()),
      rooflinePage_(makeRooflinePage()),
      halves_(new QSplitter),
      foot_(new QSplitter) {
    constexpr int mostHeadlineLines = 3;
    headline_->setAccessibleName(tr("What takes the time"));
    headline_->setWordWrap(true);
    headline_->setAlignment(Qt::AlignTop);
    headline_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    headline_->setMaximumHeight(mostHeadlineLines * fontMetrics().lineSpacing());
    advice_->setAccessibleName(tr("Advice"));
    advice_->setFrameShape(QFrame::NoFrame);
    advice_->setOpenLinks(false);
    advice_->setContextMenuPolicy(Qt::NoContextMenu);
    views_->setAccessibleName(tr("What to show beside the tables"));
    views_->setDocumentMode(true);
    views_->insertTab(FlameTab, flame_, tr("Flame graph"));
    views_->insertTab(RooflineTab, rooflinePage_, tr("Roofline"));
    views_->insertTab(AdviceTab, advice_, tr("Advice"));
    auto* row = new QHBoxLayout;
    row->setContentsMargins(8, 4, 6, 4);
    row->addWidget(headline_, 1);
    row->addWidget(parts_, 0, Qt::AlignTop);
    for (QWidget* part : std::initializer_list<QWidget*>{tables_, views_, foot_}) halves_->addWidget(part);
    foot_->hide();
    halves_->setSizes({tablesShare, viewsShare, 0});
    untied_->setText(tr("The files tie that work to no one op, so its partition is selected."));
    untied_->hide();
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(row);
    column->addWidget(halves_, 1);
    column->addWidget(untied_);
    setFocusProxy(flame_);

    connect(parts_, &QComboBox::activated, this, &ProfilePanel::showProfile);
    connect(&session, &Session::documentChanged, this, [this] {
        stale_ = true;
        refresh();
    });
    connect(&session, &Session::rowChanged, this, &ProfilePanel::showRow);
    connect(&building_, &Job::failed, &session, &Session::failed);
    connect(flame_, &FlameView::picked, this, &ProfilePanel::selectLayer);
    connect(roofline_, &RooflineView::picked, this, &ProfilePanel::selectLayer);
    connect(tables_, &SectionView::picked, this, [this](int table, int index) {
        if (table < std::ssize(rowLayers_)) selectLayer(rowLayers_[table][index]);
    });
    connect(advice_, &QTextBrowser::anchorClicked, this,
            [this](const QUrl& link) { selectOp(profile()->advice[link.fragment().toInt()].op); });
}

void ProfilePanel::resizeEvent(QResizeEvent* event) {
    QWidget::resizeEvent(event);
    arrange();
}

void ProfilePanel::placeViews() {
    const bool isStacked = arrangement_ == Arrangement::Stacked;
    halves_->setOrientation(isStacked ? Qt::Vertical : Qt::Horizontal);
    foot_->setOrientation(isStacked ? Qt::Horizontal : Qt::Vertical);
    views_->setVisible(arrangement_ == Arrangement::Tabs);
    foot_->setVisible(arrangement_ != Arrangement::Tabs);
    views_->clear();
    if (arrangement_ == Arrangement::Tabs) {
        views_->insertTab(FlameTab, flame_, tr("Flame graph"));
        views_->insertTab(RooflineTab, rooflinePage_, tr("Roofline"));
        views_->insertTab(AdviceTab, advice_, tr("Advice"));
        halves_->setSizes({tablesShare, viewsShare, 0});
        return;
    }
    QSplitter* holder = isStacked ? halves_ : foot_;
    holder->insertWidget(0, flame_);
    foot_->addWidget(rooflinePage_);
    foot_->addWidget(advice_);
    for (QWidget* view : std::initializer_list<QWidget*>{flame_, rooflinePage_, advice_}) view->show();
    if (isStacked) {
        foot_->setSizes({tablesShare, viewsShare});
        halves_->setSizes({tablesShare, tablesShare, 0, viewsShare});
    } else {
        foot_->setSizes({tablesShare, tablesShare, viewsShare / 2});
        halves_->setSizes({tablesShare, 0, viewsShare});
    }
}

void ProfilePanel::arrange() {
    constexpr int linesForAll = 23;
    constexpr int linesForStackedRoofline = 36;
    const int lines = height() / fontMetrics().lineSpacing();
    Arrangement wanted = Arrangement::Tabs;
    if (lines >= linesForAll)
        wanted = roofline_->isEmpty() || lines >= linesForStackedRoofline ? Arrangement::Stacked : Arrangement::Beside;
    const bool hasTabs = wanted == Arrangement::Tabs;
    // Beside the tables, its legend may take two lines.
    const int flameHeight = flame_->fullHeight() + (wanted == Arrangement::Beside ? fontMetrics().lineSpacing() : 0);
    flame_->setMaximumHeight(hasTabs ? QWIDGETSIZE_MAX : std::min(flameHeight, height() / 3));
    if (std::exchange(arrangement_, wanted) != wanted) placeViews();
    if (!hasTabs) return rooflinePage_->setVisible(!roofline_->isEmpty());
    const auto saves = [](const SpeedAdvice& each) { return each.saving.has_value(); };
    const auto savings = profile() ? std::ranges::count_if(profile()->advice, saves) : 0;
    views_->setTabVisible(RooflineTab, !profile() || !roofline_->isEmpty());
    views_->setTabText(AdviceTab, savings > 0 ? tr("Advice (%1)").arg(savings) : tr("Advice"));
}

QWidget* ProfilePanel::makeRooflinePage() {
    constexpr double highestPeak = 1e6;
    auto* row = new QHBoxLayout;
    row->setContentsMargins(6, 0, 6, 2);
    for (QDoubleSpinBox*& peak : peaks_) {
        const QString unit = &peak == peaks_.data() ? tr("GMAC/s") : tr("GB/s");
        peak = new QDoubleSpinBox;
        peak->setAccessibleName(tr("The device's peak in %1").arg(unit));
        peak->setToolTip(peak->accessibleName());
        peak->setRange(0, highestPeak);
        peak->setDecimals(1);
        peak->setSuffix(" " + unit);
        peak->setSpecialValueText(tr("best %1").arg(unit));
        peak->setKeyboardTracking(false);
        peak->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
        connect(peak, &QDoubleSpinBox::valueChanged, this, [this] {
            stale_ = true;
            refresh();
        });
        row->addWidget(peak);
    }
    auto* page = new QWidget;
    QVBoxLayout* column = makeColumn(page);
    column->addWidget(roofline_, 1);
    column->addLayout(row);
    return page;
}

void ProfilePanel::fillMenu(QMenu& menu, QPoint place) {
    const auto isAt = [&](const QWidget* part) {
        return part->isVisible() && part->rect().contains(part->mapFromGlobal(place));
    };
    tables_->fillMenu(menu, place);
    if (isAt(flame_)) flame_->fillMenu(menu, flame_->mapFromGlobal(place));
    if (isAt(roofline_)) {
        roofline_->fillMenu(menu, roofline_->mapFromGlobal(place));
        QAction* reset = menu.addAction(tr("Use the best rates seen as the roof"), this, [this] {
            for (QDoubleSpinBox* peak : peaks_) peak->setValue(0);
        });
        reset->setEnabled(peaks_[0]->value() > 0 || peaks_[1]->value() > 0);
    }
    if (isAt(advice_))
        menu.addAction(tr("Copy the advice"), this,
                       [this] { QGuiApplication::clipboard()->setText(advice_->toPlainText()); });
    menu.addAction(tr("Copy the summary"), this, [this] { QGuiApplication::clipboard()->setText(headline_->text()); });
}

const TimeProfile* ProfilePanel::profile() const {
    return report_ && parts_->currentIndex() >= 0 ? &report_->profiles[parts_->currentIndex()] : nullptr;
}

bool ProfilePanel::applies(const Document& document) const {
    return hasProfile(document);
}

int ProfilePanel::claim(const Document& document) const {
    // A timeline shows little of a model that a backend ran.
    return document.ran() && isAboutSpeed(document) && !document.sides[Target]->artifacts.work.empty() ? 1 : 0;
}

bool ProfilePanel::belongsInReport(const Document& document) const {
    return isAboutSpeed(document);
}

void ProfilePanel::setWatched(bool watched) {
    watched_ = watched;
    refresh();
}

void ProfilePanel::refresh() {
    if (!watched_ || !stale_ || !session_.document()) return;
    stale_ = false;
    const auto peak = [&](int which) {
        return peaks_[which]->value() > 0 ? std::optional(1e9 * peaks_[which]->value()) : std::nullopt;
    };
    const DocumentHandle document = session_.document();
    building_.start(
        [document, options = ProfileOptions{.peakMacs = peak(0), .peakBytes = peak(1)}](Progress& /*progress*/) {
            return profileDocument(*document, options);
        },
        [this, document](std::shared_ptr<const ProfileReport> report) {
            const QString before = parts_->currentText();
            flame_->setProfile(nullptr, nullptr);
            roofline_->setProfile(nullptr);
            report_ = std::move(report);
            shown_ = document;
            parts_->clear();
            for (const TimeProfile& each : report_->profiles)
                parts_->addItem(each.name.empty() ? tr("method %1").arg(parts_->count() + 1) : toQt(each.name));
            const auto busiest = std::ranges::max_element(report_->profiles, {},
                                                          [](const TimeProfile& each) { return each.runs.size(); });
            const int typical =
                report_->profiles.empty()
                    ? -1
                    : static_cast<int>(typicalProfile(report_->profiles, busiest->method) - report_->profiles.data());
            parts_->setCurrentIndex(parts_->findText(before) >= 0 ? parts_->findText(before) : typical);
            parts_->setVisible(parts_->count() > 1);
            showProfile();
        });
}

void ProfilePanel::showProfile() {
    const TimeProfile* current = profile();
    const ProfileChange* change = current ? report_->changeOf(*current) : nullptr;
    flame_->setProfile(current, change);
    roofline_->setProfile(current, {peaks_[0]->value() > 0, peaks_[1]->value() > 0});
    arrange();
    headline_->setText(current ? toQt(profileHeadline(*current, change)) : tr("No op was timed."));
    headline_->setToolTip(plainTip(headline_->text()));
    advice_->setHtml(current ? adviceHtml(SIZE_MAX, /*links=*/true) : QString());
    showTables();
    showRow();
}

void ProfilePanel::showTables() {
    const TimeProfile* current = profile();
    std::vector<Section> sections;
    rowLayers_.clear();
    if (!current) return tables_->setContent({});
    if (const ProfileChange* change = report_->changeOf(*current)) {
        sections.push_back(briefChangeSection(*change));
        std::vector<int>& layers = rowLayers_.emplace_back();
        for (const LayerChange& each : change->layers) layers.push_back(each.layers[Target]);
    }
    // The basis that the totals and the flame graph follow comes first.
    std::array bases = {TimeBasis::Measured, TimeBasis::Estimated, TimeBasis::Counted};
    std::stable_partition(bases.begin(), bases.end(), [&](TimeBasis basis) { return basis == current->basis; });
    for (const TimeBasis basis : bases) {
        std::vector<int> layers;
        for (int i = 0; i < std::ssize(current->layers); ++i) {
            if (current->layers[i].basis == basis) layers.push_back(i);
        }
        if (layers.empty()) continue;
        sections.push_back(briefLayerSection(*current, basis));
        rowLayers_.push_back(std::move(layers));
    }
    if (!current->stalls.empty()) {
        sections.push_back(stallSection(*current));
        std::vector<int>& layers = rowLayers_.emplace_back();
        for (const Stall& stall : current->stalls) layers.push_back(stall.layer);
    }
    if (current->total() > 0) std::ranges::move(totalSections(*current), std::back_inserter(sections));
    tables_->setContent(std::move(sections));
}

QString ProfilePanel::adviceHtml(std::size_t most, bool links) const {
    const TimeProfile& current = *profile();
    const auto faint = [](const std::string& text) {
        return QString("<span style='color: %1'>%2</span>").arg(theme().faint.name(), toQt(text).toHtmlEscaped());
    };
    QString html;
    for (std::size_t i = 0; i < std::min(most, current.advice.size()); ++i) {
        const SpeedAdvice& advice = current.advice[i];
        const QString topic = isOneOf(advice.code, "peak-memory dynamic-bound") ? tr("Memory") : tr("Time");
        const QString title = advice.saving ? tr("Saves %1").arg(toQt(savingText(current, advice))) : topic;
        html += QString("<p style='margin: 0 0 9px 0'><b>%1</b>%2<br>%3<br>%4</p>")
                    .arg(title, links ? QString(" &nbsp;<a href='#%1'>%2</a>").arg(i).arg(tr("select")) : QString(),
                         toQt(advice.message).toHtmlEscaped(), faint(join(advice.evidence, "; ")));
    }
    std::vector<std::string> notes = links ? profileNotes(current, *report_->target) : std::vector<std::string>();
    if (!report_->whyNotCompared.empty()) notes.push_back(report_->whyNotCompared);
    return html + faint(join(notes, " "));
}

void ProfilePanel::showRow() {
    const TimeProfile* current = profile();
    const OpRef op = current && shown_ == session_.document() && session_.row() >= 0
                         ? shown_->rows[session_.row()].ops[Target]
                         : OpRef();
    int selected = -1;
    for (int i = 0; op.exists() && selected < 0 && i < std::ssize(current->layers); ++i) {
        const TimedLayer& layer = current->layers[i];
        const OpId id = op.id(shown_->target());
        const bool holds = layer.op.method == id.method && layer.op.instruction == id.instruction &&
                           (layer.op.inner == id.inner || std::ranges::count(layer.fused, id.inner) > 0);
        if (holds && layer.role != TimedLayer::Role::Unlinked && layer.role != TimedLayer::Role::Rest) selected = i;
    }
    showLayer(selected);
}

void ProfilePanel::showLayer(int layer) {
    untied_->hide();
    flame_->setSelection(layer);
    roofline_->setSelection(layer);
    const ProfileChange* change = profile() ? report_->changeOf(*profile()) : nullptr;
    tables_->mark([this, layer, change](int table, int row) {
        if (change && table == 0) return std::ranges::count(change->layers[row].members[Target], layer) > 0;
        return layer >= 0 && table < std::ssize(rowLayers_) && rowLayers_[table][row] == layer;
    });
}

void ProfilePanel::selectLayer(int layer) {
    if (layer < 0) return;
    selectOp(profile()->layers[layer].op);
    // A backend's own work selects its call, which has many layers.
    showLayer(layer);
    untied_->setVisible(profile()->layers[layer].role == TimedLayer::Role::Unlinked);
}

void ProfilePanel::selectOp(OpId op) {
    if (shown_ != session_.document()) return;
    int row = shown_->rows.find(OpAddress::of(*report_->target, op));
    if (row < 0) row = shown_->rows.find(OpAddress::of(*report_->target, {op.method, op.instruction}));
    if (row >= 0) session_.select(row);
}

Picture ProfilePanel::picture() {
    constexpr std::size_t mostAdviceDrawn = 3;
    static constexpr int leastFlameHeight = 60;
    constexpr int heightUnderFlame = 500;
    const TimeProfile* current = profile();
    const auto text = std::make_shared<QTextDocument>();
    text->setDefaultFont(font());
    text->setDocumentMargin(10);
    text->setHtml(current ? adviceHtml(mostAdviceDrawn, /*links=*/false) +
                                leadersHtml(*current, report_->changeOf(*current))
                          : QString());
    const auto paint = [this, text](QPainter& painter, QSize area) {
        painter.fillRect(QRect({}, area), theme().surface);
        const int top = std::min(std::max(flame_->fullHeight(), leastFlameHeight), area.height() * 3 / 5);
        const int left = roofline_->isEmpty() ? 0 : area.width() * 11 / 20;
        flame_->paintAt(painter, {area.width(), top});
        painter.save();
        painter.translate(0, top);
        if (left > 0) roofline_->paintAt(painter, {left, area.height() - top});
        text->setTextWidth(area.width() - left);
        painter.translate(left, 0);
        painter.setClipRect(0, 0, area.width() - left, area.height() - top);
        QAbstractTextDocumentLayout::PaintContext context;
        context.palette.setColor(QPalette::Text, theme().text);
        text->documentLayout()->draw(&painter, context);
        painter.restore();
    };
    QStringList caption = {
        current && parts_->count() > 1 ? tr("Profile of %1").arg(parts_->currentText()) : tr("Profile"),
        headline_->text()};
    if (current)
        caption << toQt((report_->reference ? report_->reference->label + " to " : "") + report_->target->label + ". " +
                        join(profileNotes(*current, *report_->target), " "));
    Picture picture{{viewPictureWidth, flame_->fullHeight() + heightUnderFlame}, paint, caption};
    if (roofline_->isEmpty()) {
        text->setTextWidth(picture.size.width());
        const int top = std::max(flame_->fullHeight(), leastFlameHeight);
        picture.size.setHeight(picture.captionHeight() + std::max(top + qCeil(text->size().height()), top * 5 / 3 + 1));
    }
    return picture;
}

}  // namespace etscope
