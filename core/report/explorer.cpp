#include "core/report/explorer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/text/json_writer.h"

namespace etscope {
namespace {

using PlaneSizes = std::array<std::int64_t, 3>;

/// Of the axes longer than 1, the last two are a tile's rows and columns, and the others count the tiles.
PlaneSizes planesOf(Shape shape) {
    std::erase(shape, 1);
    PlaneSizes sizes = {1, 1, 1};
    for (const std::size_t axis : {2, 1}) {
        if (shape.empty()) break;
        sizes[axis] = shape.back();
        shape.pop_back();
    }
    sizes[0] = elementCount(shape);
    return sizes;
}

/// Merges along the axis that has the most cells. Tiles are mostly channels, which a fault often singles out, so they
/// count for less.
void chooseBlock(const PlaneSizes& sizes, ReducedTensor& reduced) {
    constexpr std::int64_t tilesCountLess = 64;
    PlaneSizes& cells = reduced.cells;
    reduced.block = {1, 1, 1};
    cells = sizes;
    while (cells[0] * cells[1] * cells[2] > ReducedTensor::mostCells) {
        const PlaneSizes weights = {cells[0] / tilesCountLess, cells[1], cells[2]};
        const auto axis = std::ranges::max_element(weights) - weights.begin();
        reduced.block[axis] += reduced.block[axis] / 8 + 1;
        cells[axis] = (sizes[axis] + reduced.block[axis] - 1) / reduced.block[axis];
    }
}

double errorToShow(double reference, double target) {
    if (reference == target || (std::isnan(reference) && std::isnan(target))) return 0;
    return std::isnan(target - reference) ? INFINITY : std::abs(target - reference);
}

/// Narrows a value to float, in such a way that a finite one stays finite.
float narrowedForPage(double value) {
    constexpr double largest = std::numeric_limits<float>::max();
    return static_cast<float>(std::isfinite(value) ? std::clamp(value, -largest, largest) : value);
}

template <typename Number>
std::string packedForPage(const std::vector<Number>& numbers) {
    return encodeBase64({reinterpret_cast<const std::uint8_t*>(numbers.data()), numbers.size() * sizeof(Number)});
}

void writeExploredTensor(JsonWriter& out, const ExploredTensor& tensor) {
    struct Pane {
        std::string role;
        std::string name;
        const std::vector<float>* values;
    };
    const ReducedTensor& reduced = tensor.reduced;
    std::vector<Pane> panes = {{"reference", tensor.names[Reference], &reduced.reference},
                               {"target", tensor.names[Target], &reduced.target},
                               {"error", "Absolute error", &reduced.errors}};
    std::erase_if(panes, [](const Pane& pane) { return pane.values->empty(); });
    out.field("shape", reduced.shape);
    out.field("tiles", reduced.cells[0]);
    out.field("rows", reduced.cells[1]);
    out.field("columns", reduced.cells[2]);
    out.field("worst", reduced.worst);
    out.field("positions", packedForPage(reduced.positions));
    out.objects("panes", panes, [&](const Pane& pane) {
        out.field("role", pane.role);
        out.field("name", pane.name);
        out.field("values", packedForPage(*pane.values));
    });
}

void writeExploredTimeline(JsonWriter& out, const Explorer& explorer) {
    double longest = 1;
    out.field("nanoseconds_per_tick", nanosecondsPerTick(explorer.unit));
    out.objects("lanes", explorer.lanes, [&](const ExploredLane& lane) {
        out.field("name", lane.name);
        out.field("side", lane.side == Target ? "target" : "reference");
        out.field("duration", lane.duration);
        out.objects("slices", lane.slices, [&](const ExploredLane::Slice& slice) {
            out.field("name", slice.name);
            out.field("place", slice.place);
            out.field("start", slice.start);
            out.field("duration", slice.duration);
            out.field("suspect", slice.suspect);
            longest = std::max(longest, slice.start + slice.duration);
        });
    });
    out.field("duration", longest);
}

void addScriptedPart(ReportPage& page, const std::string& heading, const char* id, const std::string& note) {
    page.addHtmlHeading(heading, /*scripted=*/true);
    page.addHtml(fmt::format("<div class=\"scripted\" hidden><p class=\"note\">{}</p><div id=\"{}\"></div></div>\n",
                             escapeHtml(printable(note)), id));
}

/// A figure as JavaScript reads it.
std::string sortKeyOf(double figure) {
    if (std::isinf(figure)) return figure > 0 ? "Infinity" : "-Infinity";
    return fmt::format("{:.9g}", figure);
}

}  // namespace

std::optional<ReducedTensor> reduceTensor(const Tensor& reference, const Tensor& target, const Progress& progress) {
    if (!target.hasData() || target.count() == 0 || target.count() > limits::heatmapCells) return std::nullopt;
    const bool paired = reference.hasData() && reference.shape() == target.shape();
    const PlaneSizes sizes = planesOf(target.shape());
    ReducedTensor reduced{target.shape()};
    chooseBlock(sizes, reduced);
    const std::size_t count = reduced.cells[0] * reduced.cells[1] * reduced.cells[2];
    std::vector<double> worst(count, -1);
    reduced.positions.resize(count);

    constexpr std::int64_t atOnce = 1 << 14;
    std::array<std::vector<double>, 2> values;
    for (std::int64_t first = 0; first < target.count(); first += atOnce) {
        progress.check();
        for (std::vector<double>& side : values) side.resize(std::min(atOnce, target.count() - first));
        target.read(first, values[Target]);
        if (paired) reference.read(first, values[Reference]);
        for (std::int64_t i = 0; i < std::ssize(values[Target]); ++i) {
            const std::int64_t position = first + i;
            const std::int64_t tile = position / sizes[2] / sizes[1] / reduced.block[0];
            const std::int64_t row = position / sizes[2] % sizes[1] / reduced.block[1];
            const std::int64_t column = position % sizes[2] / reduced.block[2];
            const std::int64_t cell = (tile * reduced.cells[1] + row) * reduced.cells[2] + column;
            const double error = errorToShow(values[Reference][i], values[Target][i]);
            if (error <= worst[cell]) continue;
            worst[cell] = error;
            reduced.positions[cell] = static_cast<std::uint32_t>(position);
        }
    }
    for (std::size_t cell = 0; cell < count; ++cell) {
        reduced.target.push_back(narrowedForPage(target.at(reduced.positions[cell])));
        if (!paired) continue;
        reduced.reference.push_back(narrowedForPage(reference.at(reduced.positions[cell])));
        reduced.errors.push_back(narrowedForPage(worst[cell]));
    }
    reduced.worst = std::ranges::max_element(worst) - worst.begin();
    return reduced;
}

void addExploredTensor(ReportPage& page, const Explorer& explorer) {
    if (!explorer.tensor) return;
    const ReducedTensor& reduced = explorer.tensor->reduced;
    const std::int64_t merged = reduced.block[0] * reduced.block[1] * reduced.block[2];
    const char* kept = reduced.errors.empty() ? "largest" : "worst";
    addScriptedPart(
        page, "The tensor", "tensor",
        joinSentences({explorer.tensor->title, reduced.cells[0] > 1 ? "Each tile is a plane of the last two axes." : "",
                       merged > 1 ? fmt::format("A cell shows the {} of up to {} elements.", kept, merged) : "",
                       fmt::format("The frame starts on the {} element.", kept),
                       "Point at a cell, or use the arrow keys and Home. NaN is magenta and infinity cyan."}));
}

void addExploredTimeline(ReportPage& page, const Explorer& explorer) {
    if (explorer.lanes.empty()) return;
    addScriptedPart(
        page, "Timeline", "timeline",
        joinSentences({explorer.timelineNote,
                       "Point at a slice, drag across a stretch to zoom in, and double-click to zoom out."}));
}

void addExploredOps(ReportPage& page, const Explorer& explorer) {
    const Table& table = explorer.ops;
    if (table.rows.empty()) return;
    const std::vector<std::string> titles = table.titles();
    std::string head;
    std::vector<std::string> rows(table.rows.size());
    for (std::size_t column = 0; column < titles.size(); ++column) {
        if (table.isBlank(column)) continue;
        const char* style = titles[column] == table.headings[column] ? "" : " class=\"number\"";
        head += fmt::format("<th{}>{}</th>", style, escapeHtml(titles[column]));
        for (std::size_t row = 0; row < rows.size(); ++row) {
            const TableCell& cell = table.rows[row][column];
            rows[row] += fmt::format("<td{}{}>{}</td>", style,
                                     cell.figure ? fmt::format(" data-key=\"{}\"", sortKeyOf(*cell.figure)) : "",
                                     escapeHtml(printable(cell.text)));
        }
    }
    std::string body;
    for (std::size_t row = 0; row < rows.size(); ++row) {
        const bool isSuspect = std::ranges::binary_search(explorer.suspects, row);
        body += fmt::format("<tr{}>{}</tr>\n", isSuspect ? " class=\"suspect\"" : "", rows[row]);
    }
    page.addHtmlHeading("Ops");
    if (!explorer.opsNote.empty())
        page.addHtml(fmt::format("<p class=\"note\">{}</p>\n", escapeHtml(explorer.opsNote)));
    page.addHtml(fmt::format(
        "<div hidden><input id=\"search\" type=\"search\" placeholder=\"Search the ops\" aria-label=\"Search the ops\">"
        "<span id=\"found\" class=\"note\"></span></div>\n"
        "<div id=\"ops\" class=\"table\"><table>\n<thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody></table></div>\n",
        head, body));
}

std::string explorerJson(const Explorer& explorer) {
    JsonWriter out;
    out.object([&] {
        if (explorer.tensor) out.object("tensor", [&] { writeExploredTensor(out, *explorer.tensor); });
        if (!explorer.lanes.empty()) out.object("timeline", [&] { writeExploredTimeline(out, explorer); });
    });
    // The indentation would be half of a long timeline's bytes. No string holds a bare line break.
    const std::string indented = out.text();
    std::string json;
    for (const std::string_view line : split(indented, '\n')) json += trimmed(line);
    return json;
}

}  // namespace etscope
