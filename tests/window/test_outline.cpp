// A large capture is shown as soon as its outputs are judged, and its ops are examined after that.

#include <QTest>

#include "app/gui/shell/workbench.h"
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
        QCOMPARE(window.session().document()->comparison.suspects.size(), 1U);
    }
};

ETSCOPE_TEST(TestOutline)
#include "test_outline.moc"
