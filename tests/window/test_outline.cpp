// A large capture is shown as soon as its outputs are judged, and its ops are examined after that.

#include <QTest>

#include "app/gui/panels/timeline_panel.h"
#include "app/gui/shell/workbench.h"
#include "core/base/output.h"
#include "core/session/summary.h"
#include "tests/support/dump_builder.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"

using namespace etscope;
using namespace etscope::test;

class TestOutline : public QObject {
    Q_OBJECT

    /// Opens the pair, calls `meanwhile` when the outline is shown, and returns what the banner said of each document.
    std::vector<std::string> bannersOf(MainWindow& window, const std::function<void()>& meanwhile) {
        std::vector<std::string> said;
        const QObject context;
        connect(&window.session(), &Session::documentChanged, &context, [&] {
            const DocumentSummary summary = summaryOf(*window.session().document());
            said.push_back(summary.word + ": " + summary.sentence);
            if (said.size() == 1) QMetaObject::invokeMethod(&window, meanwhile, Qt::QueuedConnection);
        });
        openIn(window, {pathText(folder_ / "a"), pathText(folder_ / "b")});
        return said;
    }
    static int selectedStep(MainWindow& window) {
        return window.session().document()->rows[window.session().row()].ops[Target].step;
    }

    /// A trace of 10 MB: 500 kernels of 1 µs, one in every 2 µs, and then `ending`.
    Path longTrace(const std::string& ending) {
        std::string text = R"({"schemaVersion": 1, "traceEvents": [{})";
        for (int i = 0; i < 500; ++i)
            text += fmt::format(R"(,{{"ph":"X","cat":"kernel","name":"k","ts":{},"dur":1}})", 2 * i) +
                    std::string(20'000, ' ');
        return folder_.write("long.json", text + ending);
    }

    TempFolder folder_;

private Q_SLOTS:
    void initTestCase() {
        const Tensor large = floats(std::vector<float>(1 << 20, 1));
        for (const auto& [name, scale] : {std::pair("a", 1.F), std::pair("b", 2.F)}) {
            const Tensor wrong = floats({scale, 2 * scale, 3 * scale, 5 * scale});
            createFolder(folder_ / name);
            DumpBuilder dump;
            dump.block().kernel(0, "relu.out", {floats({1, 2})}).kernel(1, "expand_copy.out", {large});
            dump.kernel(2, "mul.out", {wrong}).kernel(3, "abs.out", {wrong}).finishRun({wrong}).save(folder_ / name);
        }
    }

    void theVerdictComesFirstAndThenTheOp() {
        MainWindow window(false);
        const std::vector<std::string> said = bannersOf(window, [] {});
        QCOMPARE(said.size(), 2U);
        QCOMPARE(said[0], "FAIL: 1 of 1 output differs. The ops have not been examined yet.");
        VERIFY_CONTAINS(said[1], "enters at #2 mul");
        QCOMPARE(selectedStep(window), 2);
    }

    void aLongTraceShowsItsTimelineBeforeItsTables() {
        std::string text = "{\"schemaVersion\": 1, \"traceEvents\": [{}";
        for (int i = 0; i < 50'000; ++i)
            text += fmt::format(",{{\"ph\":\"X\",\"cat\":\"kernel\",\"name\":\"k\",\"ts\":{},\"dur\":1}}", 2 * i);
        const Setup setup{Comparison::Kind::Bundled, {}, {folder_.write("trace.json", text + "]}")}};
        const DocumentHandle first = loadDocument(setup, nullptr, Progress::ignored(), {}, true);
        QVERIFY(first->isOutline() && first->sides[Target]->artifacts.items.empty());
        const DocumentHandle second = loadDocument(setup, first, Progress::ignored());
        QCOMPARE(&second->target(), &first->target());
        QCOMPARE(second->sides[Target]->artifacts.items.size(), 1U);
    }

    void theStartOfALongerOneIsShownAndLabelledAsAPart() {
        const Setup setup{Comparison::Kind::Bundled, {}, {longTrace("]}")}};
        MainWindow window(false);
        TimelineView& timeline = window.workbench().panel<TimelinePanel>().view();
        std::vector<DocumentHandle> seen;
        connect(&window.session(), &Session::documentChanged, &window,
                [&] { seen.push_back(window.session().document()); });
        const TimelineView::Range late = {900'000, 950'000};
        window.open({.setup = setup, .viewpoint = {.timeline = {.range = late}}});
        Job::waitForAll();
        QCOMPARE(seen.size(), 2U);
        QCOMPARE(summaryOf(*seen[0]).word, "PARTLY READ");
        QCOMPARE(seen[0]->target().label, "long.json (in part)");
        QVERIFY(seen[0]->target().runs[0].events.size() < 250);
        QCOMPARE(seen[1]->target().label, "long.json");
        QCOMPARE(seen[1]->target().runs[0].events.size(), 500U);
        QVERIFY(timeline.chosenRange() == late);

        const Setup pair{Comparison::Kind::Captures, setup.target, setup.target};
        QCOMPARE(loadDocument(pair, nullptr, Progress::ignored(), {}, true)->target().runs[0].events.size(), 500U);
    }

    void theStartOfATraceThatIsCutShortStaysBesideTheError() {
        MainWindow window(false);
        window.openPaths({pathText(longTrace(",{"))});
        Job::waitForAll();
        VERIFY_CONTAINS(window.problem().toStdString(), "long.json: line 1 is not valid JSON");
        QCOMPARE(summaryOf(*window.session().document()).word, "PARTLY READ");
        refuseToOverwriteInputs();
        VERIFY_FAILS(requireWritable(folder_ / "long.json"), "it is an input");
    }

    void readingATraceCanBeCancelled() {
        Progress progress;
        progress.cancel();
        QVERIFY_THROWS_EXCEPTION(Cancelled, loadCapture({dataPath("traces/kineto.json")}, progress));
    }

    void whoeverHasMovedKeepsTheirPlace() {
        MainWindow window(false);
        const auto move = [&] { window.session().select(window.session().document()->rows.find(OpAddress{{}, 1})); };
        QCOMPARE(bannersOf(window, move).size(), 2U);
        QCOMPARE(selectedStep(window), 1);
    }

    void cancellingLeavesTheOutlineUntilAReload() {
        MainWindow window(false);
        QCOMPARE(bannersOf(window, [&] { window.session().cancel(); }).size(), 1U);
        QVERIFY(window.session().document()->isOutline());
        window.session().reload();
        Job::waitForAll();
        QCOMPARE(window.session().document()->diagnosis.suspects.size(), 1U);
    }
};

ETSCOPE_TEST(TestOutline)
#include "test_outline.moc"
