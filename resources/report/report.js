// Lets the reader explore report.html. Names come from a model's files, so they only ever go into textContent or onto
// a canvas. core/report/explorer.cpp writes the data.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const tip = append(document.body, "div");
tip.id = "tip";
tip.hidden = true;
tip.setAttribute("role", "status");

function append(parent, tag, className = "", text = "") {
    const element = parent.appendChild(document.createElement(tag));
    element.className = className;
    element.textContent = text;
    return element;
}

function colourOf(name) {
    return getComputedStyle(document.documentElement).getPropertyValue("--" + name);
}

function showTip(lines, x, y) {
    const gap = 14;
    tip.textContent = lines.join("\n");
    tip.hidden = false;
    tip.style.left = "0";
    const fitsRight = x + gap + tip.offsetWidth < document.documentElement.clientWidth;
    const fitsBelow = y + gap + tip.offsetHeight < innerHeight;
    tip.style.left = Math.max(0, fitsRight ? x + gap : x - gap - tip.offsetWidth) + "px";
    tip.style.top = (fitsBelow ? y + gap : y - gap - tip.offsetHeight) + "px";
}

function hideTip() {
    tip.hidden = true;
}

function numberText(value, digits) {
    return String(Number(value.toPrecision(digits))).replace("Infinity", "inf");
}

// The table of ops.

function exploreOps(box) {
    const body = box.querySelector("tbody");
    const rows = [...body.rows];
    const headings = [...box.querySelectorAll("th")];
    const collator = new Intl.Collator("en", {numeric: true});
    const sortBy = (column) => {
        const sign = headings[column].getAttribute("aria-sort") === "ascending" ? -1 : 1;
        for (const heading of headings) heading.removeAttribute("aria-sort");
        headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
        const order = (left, right) => {
            const [a, b] = [left.cells[column], right.cells[column]];
            // An empty cell goes last in either direction.
            if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
            if (!a.dataset.key || !b.dataset.key) return sign * collator.compare(a.textContent, b.textContent);
            return sign * (Math.sign(a.dataset.key - b.dataset.key) || 0);
        };
        body.append(...[...rows].sort(order));
    };
    headings.forEach((heading, column) => {
        const title = heading.textContent;
        heading.textContent = "";
        append(heading, "button", "", title);
        heading.addEventListener("click", () => sortBy(column));
    });

    const search = document.getElementById("search");
    const found = document.getElementById("found");
    const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
    const filter = () => {
        const words = search.value.toLowerCase().split(/\s+/);
        rows.forEach((row, index) => {
            row.hidden = !words.every((word) => texts[index].includes(word));
        });
        found.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}. Click a heading to sort.`;
    };
    search.addEventListener("input", filter);
    search.parentElement.hidden = false;
    filter();
}

// The heatmap.

const valueColours = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const errorColours = [[0, 0, 4], [87, 16, 110], [188, 55, 84], [249, 142, 9], [252, 255, 164]];
const nanColour = [255, 0, 255];
const infinityColour = [0, 255, 255];

function decoded(text, Type) {
    return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

function rangeOf(arrays) {
    let [low, high] = [Infinity, -Infinity];
    for (const values of arrays) {
        for (const value of values.filter(Number.isFinite)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
    return low <= high ? [low, high] : [0, 0];
}

function shade(value, [low, high], colours) {
    if (!Number.isFinite(value)) return Number.isNaN(value) ? nanColour : infinityColour;
    const place = (high > low ? (value - low) / (high - low) : 0) * (colours.length - 1);
    const below = Math.min(Math.floor(place), colours.length - 2);
    return colours[below].map((part, i) => part + (colours[below + 1][i] - part) * (place - below));
}

// Gives each cell a pixel. Tiles lie in a grid that is about square, and a lone row wraps onto several lines.
function layOut({tiles, rows, columns}) {
    const count = tiles * rows * columns;
    const wraps = tiles === 1 && rows === 1;
    const tileWidth = wraps && count > 16 ? 2 ** Math.ceil(Math.log2(count) / 2) : columns;
    const tileHeight = wraps ? Math.ceil(count / tileWidth) : rows;
    const across = Math.min(tiles, Math.ceil(Math.sqrt(tiles * (tileHeight + 1) / (tileWidth + 1))));
    const width = across * (tileWidth + 1) - 1;
    const height = Math.ceil(tiles / across) * (tileHeight + 1) - 1;
    const cellAt = new Int32Array(width * height).fill(-1);
    const pixelOf = new Int32Array(count);
    for (let cell = 0; cell < count; ++cell) {
        const [tile, within] = [Math.floor(cell / (rows * columns)), cell % (rows * columns)];
        const x = (tile % across) * (tileWidth + 1) + (within % tileWidth);
        const y = Math.floor(tile / across) * (tileHeight + 1) + Math.floor(within / tileWidth);
        pixelOf[cell] = y * width + x;
        cellAt[pixelOf[cell]] = cell;
    }
    return {width, height, cellAt, pixelOf};
}

function indexText(position, shape) {
    const index = [];
    for (const size of [...shape].reverse()) {
        index.unshift(position % size);
        position = Math.floor(position / size);
    }
    return `[${index.join(", ")}]`;
}

function exploreTensor(box, tensor) {
    const positions = decoded(tensor.positions, Uint32Array);
    const panes = tensor.panes.map((pane) => ({...pane, values: decoded(pane.values, Float32Array)}));
    const {width, height, cellAt, pixelOf} = layOut(tensor);
    const valueRange = rangeOf(panes.filter((pane) => pane.role !== "error").map((pane) => pane.values));
    const row = append(box, "div", "panes");
    let chosen = tensor.worst;

    const mark = (cell) => {
        chosen = cell;
        for (const {marker} of panes) {
            marker.style.left = 100 * (pixelOf[cell] % width) / width + "%";
            marker.style.top = 100 * Math.floor(pixelOf[cell] / width) / height + "%";
        }
    };
    const describe = (cell, x, y) => {
        mark(cell);
        const figures = panes.map(({role, values}) => `${role} ${numberText(values[cell], role === "error" ? 3 : 7)}`);
        showTip([`index ${indexText(positions[cell], tensor.shape)}`, ...figures], x, y);
    };
    const describeAtMarker = (pane, cell) => {
        mark(cell);
        const place = pane.marker.getBoundingClientRect();
        describe(cell, place.right, place.bottom);
    };

    for (const pane of panes) {
        const isError = pane.role === "error";
        const range = isError ? [0, rangeOf([pane.values])[1]] : valueRange;
        const colours = isError ? errorColours : valueColours;
        const figure = append(row, "figure");
        append(figure, "figcaption", "name " + pane.role, pane.name);
        const frame = append(figure, "div", "pane");
        const canvas = Object.assign(append(frame, "canvas"), {width, height, tabIndex: 0});
        canvas.setAttribute("aria-label", `${pane.name}. The arrow keys move from cell to cell.`);
        // A long, thin plane is stretched.
        canvas.style.aspectRatio = Math.min(Math.max(width / height, panes.length > 1 ? 0.75 : 2), 6);
        const image = new ImageData(width, height);
        pane.values.forEach((value, cell) => image.data.set([...shade(value, range, colours), 255], 4 * pixelOf[cell]));
        canvas.getContext("2d").putImageData(image, 0, 0);
        pane.marker = append(frame, "div", "marker");
        pane.marker.style.width = 100 / width + "%";
        pane.marker.style.height = 100 / height + "%";
        append(figure, "div", "scale").style.background =
            `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;
        const ends = append(figure, "div", "ends");
        for (const end of range) append(ends, "span", "", numberText(end, 3));

        canvas.addEventListener("pointermove", (event) => {
            const area = canvas.getBoundingClientRect();
            const x = Math.min(Math.floor((event.clientX - area.left) / area.width * width), width - 1);
            const y = Math.floor((event.clientY - area.top) / area.height * height);
            const cell = cellAt[y * width + x] ?? -1;
            if (cell < 0) return hideTip();
            describe(cell, event.clientX, event.clientY);
        });
        canvas.addEventListener("keydown", (event) => {
            if (event.key === "Home") {
                event.preventDefault();
                return describeAtMarker(pane, tensor.worst);
            }
            const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width}[event.key];
            if (!step) return;
            event.preventDefault();
            let pixel = pixelOf[chosen] + step;
            while (cellAt[pixel] === -1) pixel += step;
            describeAtMarker(pane, cellAt[pixel] ?? chosen);
        });
        for (const name of ["pointerleave", "blur"]) canvas.addEventListener(name, hideTip);
    }
    mark(chosen);
}

// The timeline.

function timeText(ticks, nanosecondsPerTick) {
    if (!nanosecondsPerTick) return numberText(ticks, 4) + " cycles";
    const nanoseconds = ticks * nanosecondsPerTick;
    const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([least]) => nanoseconds >= least) ?? [1, "ns"];
    return `${numberText(nanoseconds / size, 4)} ${unit}`;
}

function exploreTimeline(box, timeline) {
    const [axisHeight, titleHeight, sliceHeight, padding, leastDrag] = [22, 20, 22, 4, 4];
    const laneHeight = titleHeight + sliceHeight + padding;
    const canvas = append(box, "canvas");
    const height = axisHeight + laneHeight * timeline.lanes.length;
    const time = (ticks) => timeText(ticks, timeline.nanoseconds_per_tick);
    let [from, to] = [0, timeline.duration];
    let drag = null;
    const xOf = (ticks) => (ticks - from) / (to - from) * canvas.clientWidth;
    const ticksAt = (x) => from + x / canvas.clientWidth * (to - from);
    const topOf = (lane) => axisHeight + lane * laneHeight + titleHeight;

    const drawAxis = (context) => {
        const least = (to - from) * 110 / canvas.clientWidth;
        const power = 10 ** Math.floor(Math.log10(least));
        const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
        for (let count = Math.ceil(from / step); count * step < to; ++count) {
            context.fillStyle = colourOf("border");
            context.fillRect(Math.round(xOf(count * step)), 0, 1, height);
            context.fillStyle = colourOf("faint");
            context.fillText(time(count * step), xOf(count * step) + padding, axisHeight / 2);
        }
    };
    const drawLane = (context, lane, top) => {
        const [own, fail] = [colourOf(lane.side), colourOf("fail")];
        context.fillStyle = colourOf("text");
        context.fillText(lane.name, padding, top - titleHeight / 2);
        // Suspects are drawn last, so that no neighbour covers a thin one.
        for (const slice of [...lane.slices].sort((a, b) => a.suspect - b.suspect)) {
            const left = Math.max(xOf(slice.start), 0);
            const room = Math.min(xOf(slice.start + slice.duration), canvas.clientWidth) - left;
            if (room < 0) continue;
            context.fillStyle = slice.suspect ? fail : own;
            context.fillRect(left, top, Math.max(room - 1, slice.suspect ? 2 : 0.7), sliceHeight);
            context.fillStyle = "#fff";
            if (room > 30 && context.measureText(slice.name).width + 2 * padding < room)
                context.fillText(slice.name, left + padding, top + sliceHeight / 2);
        }
    };
    const draw = () => {
        canvas.style.height = height + "px";
        canvas.width = canvas.clientWidth * devicePixelRatio;
        canvas.height = height * devicePixelRatio;
        const context = canvas.getContext("2d");
        context.scale(devicePixelRatio, devicePixelRatio);
        context.font = "12px system-ui, sans-serif";
        context.textBaseline = "middle";
        drawAxis(context);
        timeline.lanes.forEach((lane, index) => drawLane(context, lane, topOf(index)));
        context.fillStyle = "#0003";
        if (drag) context.fillRect(drag.from, 0, drag.to - drag.from, height);
    };
    const describe = (event) => {
        const lane = timeline.lanes[Math.floor((event.offsetY - axisHeight) / laneHeight)];
        // Of the slices that share a pixel, a suspect stands for it, or else the longest.
        const [left, right] = [ticksAt(event.offsetX - 0.5), ticksAt(event.offsetX + 0.5)];
        const [slice] = (lane?.slices ?? [])
            .filter((each) => each.start <= right && each.start + each.duration >= left)
            .sort((a, b) => b.suspect - a.suspect || b.duration - a.duration);
        if (!slice) return hideTip();
        const share = numberText(100 * slice.duration / lane.duration, 2);
        const figures = `${time(slice.duration)}, ${share}% of the run, from ${time(slice.start)}`;
        showTip([slice.name, slice.place, figures, lane.name].filter(Boolean), event.clientX, event.clientY);
    };

    canvas.addEventListener("pointerdown", (event) => {
        if (event.button !== 0) return;
        canvas.setPointerCapture(event.pointerId);
        drag = {from: event.offsetX, to: event.offsetX};
    });
    canvas.addEventListener("pointermove", (event) => {
        if (!drag) return describe(event);
        drag.to = event.offsetX;
        hideTip();
        draw();
    });
    canvas.addEventListener("pointerup", () => {
        if (drag && Math.abs(drag.to - drag.from) > leastDrag) {
            const [start, end] = [ticksAt(drag.from), ticksAt(drag.to)].sort((a, b) => a - b);
            from = Math.max(start, 0);
            to = Math.max(end, from + 1);
        }
        drag = null;
        draw();
    });
    canvas.addEventListener("dblclick", () => {
        [from, to] = [0, timeline.duration];
        draw();
    });
    canvas.addEventListener("pointerleave", hideTip);
    addEventListener("resize", draw);
    draw();
}

for (const element of document.querySelectorAll(".scripted")) element.hidden = false;
if (document.getElementById("ops")) exploreOps(document.getElementById("ops"));
if (data.tensor) exploreTensor(document.getElementById("tensor"), data.tensor);
if (data.timeline) exploreTimeline(document.getElementById("timeline"), data.timeline);
