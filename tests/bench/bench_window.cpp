// Measures the window on large data: the time of a frame while panning and zooming, and the longest that the UI
// thread is kept from its events. Each frame is given against one of the same view on the sample.

#include <fmt/core.h>

#include <QApplication>
#include <QElapsedTimer>
#include <QTemporaryDir>
#include <iostream>
#include <random>

#include "app/gui/export/pictures.h"
#include "app/gui/export/report_export.h"
#include "app/gui/panels/graph_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/timeline_panel.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/shell/workbench.h"
#include "tests/support/data.h"
#include "tests/support/dump_builder.h"
#include "tests/support/program_builder.h"
#include "widgets/theme.h"

using namespace etscope;

namespace {

/// Times every event that the UI thread handles.
class TimedApplication : public QApplication {
public:
    using QApplication::QApplication;

    bool notify(QObject* receiver, QEvent* event) override {
        if (receiver->thread() != thread()) return QApplication::notify(receiver, event);
        QElapsedTimer timer;
        timer.start();
        const bool handled = QApplication::notify(receiver, event);
        longest_ = std::max(longest_, static_cast<double>(timer.nsecsElapsed()) / 1e6);
        return handled;
    }
    double takeLongest() { return std::exchange(longest_, 0); }

private:
    double longest_ = 0;
};

/// Zooms all the way in and out again, panning on the way, and gives the milliseconds of each frame.
template <typename View>
Distribution frames(Workbench& workbench, std::string_view panel, View& view) {
    // A view that is out of sight is never drawn, and would seem to take no time.
    workbench.bringForward(panel);
    Job::waitForAll();
    if (!view.isVisible()) throw std::runtime_error(fmt::format("The panel {} is not in sight.", panel));
    std::vector<double> times;
    for (const int zoom : {Qt::Key_W, Qt::Key_S}) {
        for (int i = 0; i < 36; ++i) {
            for (const int key : {zoom, static_cast<int>(i % 2 == 0 ? Qt::Key_A : Qt::Key_D)}) {
                QElapsedTimer timer;
                timer.start();
                view.navigate(key);
                view.repaint();
                times.push_back(static_cast<double>(timer.nsecsElapsed()) / 1e6);
            }
        }
    }
    return distributionOf(times);
}

void printFrames(std::string_view what, const Distribution& large, const Distribution& small) {
    fmt::print("{:<44} median {:.1f} ms, p90 {:.1f} ms, worst {:.1f} ms; {:.1f} times the sample's median\n", what,
               large.p50, large.p90, large.max, large.p50 / small.p50);
}

/// 1,000 runs of 500 ops, each of which is two events.
void writeEvents(const Path& folder) {
    constexpr std::array names = {"convolution.out", "relu.out", "add.out", "addmm.out", "_softmax.out"};
    test::DumpBuilder dump;
    std::mt19937 random(1);
    std::uint64_t clock = 0;
    for (int run = 0; run < 1000; ++run) {
        dump.block();
        const std::uint64_t start = clock;
        for (int op = 0; op < 500; ++op) {
            const std::uint64_t duration = (op % 5 == 0 ? 20000 : 2000) + random() % 1000;
            dump.span(std::string("native_call_") + names[op % names.size()], op, clock + 50, clock + duration - 50);
            dump.span("OPERATOR_CALL", op, clock, clock + duration);
            clock += duration + 100;
        }
        dump.span("Method::execute", noInstruction, start, clock);
    }
    createFolder(folder);
    dump.save(folder);
}

/// 250 blocks of 20 ops, each with attention, a mask that all share, and two residual connections. It has no modules
/// to fold, so all its ops are laid out at once.
void writeTransformer(const Path& file) {
    test::MethodBuilder method;
    const Tensor layout(DType::Float32, {16, 16});
    const int weight = method.constant(Tensor::owning(DType::Float32, {16, 16}, std::vector<float>(256, 1)));
    const int mask = method.input(layout);
    int x = method.input(layout);
    const auto one = [&](const char* op, int a) { return method.kernel(op, {a}, layout); };
    const auto two = [&](const char* op, int a, int b) { return method.kernel(op, {a, b}, layout); };
    for (int block = 0; block < 250; ++block) {
        const int normed = two("mul", x, one("rsqrt", two("mul", x, x)));
        const int scores = two("mm", two("mm", normed, weight), one("t_copy", two("mm", normed, weight)));
        x = two("add", x,
                two("mm", two("mm", one("exp", two("add", scores, mask)), two("mm", normed, weight)), weight));
        const int gate = two("mm", x, weight);
        x = two("add", x, two("mm", two("mul", two("mul", gate, one("sigmoid", gate)), two("mm", x, weight)), weight));
    }
    method.method.outputs = {x};
    createFolder(file.parent_path());
    writeFile(file, test::buildProgram({method}));
}

void writeTensor(const Path& folder, float noise) {
    std::mt19937 random(2);
    std::normal_distribution<float> normal;
    std::vector<float> values(std::size_t{4096} * 4096);
    for (float& value : values) {
        value = normal(random);
        value += noise * normal(random);
    }
    const Tensor tensor = Tensor::owning(DType::Float32, {4096, 4096}, std::move(values));
    createFolder(folder);
    test::DumpBuilder().block().kernel(0, "mm.out", {tensor}).finishRun({tensor}).save(folder);
}

}  // namespace

int main(int argc, char** argv) {
    TimedApplication application(argc, argv);
    applyTheme(false);
    if (argc > 1) {
        // Up to the first full picture: of an empty window for "empty", or else of two captures.
        MainWindow first(false);
        first.show();
        if (argv[1] == std::string_view("verdict")) {
            // Prints the seconds from the request to open some captures until the window first shows them.
            first.grab();
            QElapsedTimer timer;
            timer.start();
            first.openPaths(QApplication::arguments().mid(2));
            const auto shown = [&] {
                const DocumentHandle& document = first.session().document();
                return document && (!document->isTimed() || first.workbench().panel<TimelinePanel>().view().data());
            };
            while (!shown() && first.problem().isEmpty()) QApplication::processEvents(QEventLoop::WaitForMoreEvents);
            first.grab();
            std::cout << static_cast<double>(timer.elapsed()) / 1000 << std::flush;
            std::_Exit(first.problem().isEmpty() ? 0 : 2);
        }
        if (argc > 2) first.openPaths({argv[1], argv[2]});
        Job::waitForAll();
        std::_Exit(first.grab().isNull() || !first.problem().isEmpty() ? 2 : 0);
    }
    const QTemporaryDir scratch;
    const Path folder = pathOf(scratch.path());
    writeEvents(folder / "events");
    writeTransformer(folder / "transformer/model.pte");
    writeTensor(folder / "reference", 0);
    writeTensor(folder / "target", 1e-3F);

    MainWindow window(false);
    window.show();
    const auto open = [&](std::string_view what, const Workspace& workspace) {
        application.takeLongest();
        window.open(workspace);
        Job::waitForAll();
        if (!window.problem().isEmpty()) throw std::runtime_error(window.problem().toStdString());
        for (const int row : {1, 0}) {
            window.session().select(row);
            Job::waitForAll();
        }
        fmt::print("{:<44} the UI thread was busy for at most {:.1f} ms at once\n", what, application.takeLongest());
    };
    const auto pair = [](const Path& reference, const Path& target) {
        return Setup{Comparison::Kind::Captures, CaptureRequest{reference}, {target}};
    };
    TimelineView& timeline = window.workbench().panel<TimelinePanel>().view();
    HeatmapView& heatmap = window.workbench().panel<TensorPanel>().view();
    QApplication::processEvents();

    open("Opening the sample, first of all", {pair(test::capturePath("cnn-fp32"), test::capturePath("01"))});
    const Distribution smallTimeline = frames(window.workbench(), "timeline", timeline);
    const Distribution smallHeatmap = frames(window.workbench(), "heatmap", heatmap);
    GraphView& graph = window.workbench().panel<GraphPanel>().view();
    const Distribution smallGraph = frames(window.workbench(), "graph", graph);
    QElapsedTimer timer;
    timer.start();
    window.open({.setup = setupOf({folder / "transformer"}), .viewpoint = {.view = "graph"}});
    Job::waitForAll();
    graph.repaint();
    fmt::print("{:<44} its {} boxes were drawn after {} ms\n", "Opening a transformer of 5,000 ops",
               graph.layoutOf(Target)->boxes.size(), timer.elapsed());
    printFrames("Graph frames", frames(window.workbench(), "graph", graph), smallGraph);
    open("Opening 1,000,000 events on each side",
         {.setup = pair(folder / "events", folder / "events"), .viewpoint = {.timeline = {.allRuns = true}}});
    printFrames("Timeline frames", frames(window.workbench(), "timeline", timeline), smallTimeline);
    open("Opening two 4096x4096 tensors", {pair(folder / "reference", folder / "target")});
    printFrames("Heatmap frames", frames(window.workbench(), "heatmap", heatmap), smallHeatmap);

    application.takeLongest();
    prepareReport(window.workbench(), {folder / "report"}, [](const Writing&) {});
    Job::waitForAll();
    fmt::print("{:<44} the UI thread was busy for at most {:.1f} ms at once\n", "Drawing the pictures of their report",
               application.takeLongest());
}
