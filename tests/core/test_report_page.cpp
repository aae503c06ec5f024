#include <QTest>

#include "core/report/explorer.h"
#include "tests/support/browser.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// report.html in a real browser.
class TestReportPage : public QObject {
    Q_OBJECT

    TempFolder scratch_;
    Path faulty_ = scratch_ / "faulty/report.html";
    std::optional<Browser> browser_;

    QString textOf(const QString& selector) {
        return browser_->evaluate(QString("document.querySelector('%1').innerText").arg(selector)).toString();
    }
    QString tip() { return browser_->evaluate("tip.hidden ? '' : tip.innerText").toString(); }
    /// The first cell of each row that can be seen.
    QStringList shownOps() {
        return browser_
            ->evaluate(
                "[...document.querySelectorAll('#ops tbody tr')].filter(row => row.offsetHeight)"
                ".map(row => row.cells[0].textContent)")
            .toVariant()
            .toStringList();
    }
    void sortBy(const QString& title) {
        const int column = browser_
                               ->evaluate(QString("[...document.querySelectorAll('#ops th')]"
                                                  ".findIndex(each => each.textContent == \"%1\")")
                                              .arg(title))
                               .toInt();
        browser_->click(browser_->placeOf(QString("#ops th:nth-child(%1) button").arg(column + 1)));
    }
    static double figureIn(const QString& text, const QString& name) {
        return text.section(name + " ", 1).section('\n', 0, 0).toDouble();
    }

private slots:
    void initTestCase() {
        if (Browser::program().isEmpty()) QSKIP("Chromium is not installed. `packaging/setup test` installs it.");
        QCOMPARE(run("report @cnn-fp32 @01 -o", faulty_.parent_path()).status, 0);
        browser_.emplace();
    }
    void cleanupTestCase() { browser_.reset(); }

    void itLoadsNothingAndRunsOnlyItsOwnScript() {
        browser_->open(faulty_);
        QCOMPARE(browser_->problems, QStringList());
        QCOMPARE(browser_->requests, QStringList{QUrl::fromLocalFile(faulty_.c_str()).toString()});
        QVERIFY(
            browser_->evaluate("document.images.length > 2 && [...document.images].every(each => each.naturalWidth)")
                .toBool());
        QCOMPARE(browser_->evaluate("getComputedStyle(document.querySelector('nav')).display"), "flex");

        const Path edited = scratch_.write(
            "edited.html",
            replaced(contentOf(faulty_), "<nav>",
                     "<script>document.title = 'ran'</script><img id=other src=faulty/heatmap.png><nav>"));
        browser_->open(edited);
        QCOMPARE(browser_->evaluate("document.title"), "FAIL: 01 against cnn-fp32");
        QCOMPARE(browser_->evaluate("other.naturalWidth"), 0);
    }

    void theOpsSortAndAreSearched() {
        browser_->open(faulty_);
        const QStringList all = shownOps();
        QCOMPARE(all[0], "#0 convolution");
        QCOMPARE(textOf("#ops .suspect td"), "#4 convolution");

        sortBy("Time");
        const auto keys = browser_
                              ->evaluate(
                                  "[...document.querySelectorAll('#ops tbody td:nth-last-child(2)[data-key]')]"
                                  ".map(cell => +cell.dataset.key)")
                              .toArray()
                              .toVariantList();
        QVERIFY(keys.size() > 20 &&
                std::ranges::is_sorted(keys, {}, [](const QVariant& key) { return key.toDouble(); }));
        sortBy("Op");
        QCOMPARE(shownOps(), all);
        sortBy("Op");
        QCOMPARE(shownOps().last(), all[0]);

        browser_->click(browser_->placeOf("#search"));
        browser_->type("CONVOLUTION suspect");
        QCOMPARE(shownOps(), QStringList{"#4 convolution"});
        QVERIFY(textOf("#found").startsWith(QString("1 of %1").arg(all.size())));
    }

    void theHeatmapTellsTheElementUnderThePointer() {
        browser_->open(faulty_);
        // Sixteen channels lie four by four, so this is in channel 5, which is the faulty one.
        browser_->point(browser_->placeOf("#tensor figure:last-child canvas", {0.37, 0.37}));
        const QString told = tip();
        QVERIFY2(told.startsWith("index [0, 5, "), qPrintable(told));
        const std::vector<int> index = *parseCounts(told.section("index ", 1).section('\n', 0, 0).toStdString());
        const StudyHandle device = study("01");
        const Run& first = device->capture->runs[0];
        const Tensor logged = first.outputsOf(first.steps[4])[0];
        const std::int64_t position = (index[1] * logged.shape()[2] + index[2]) * logged.shape()[3] + index[3];
        QVERIFY(std::abs(figureIn(told, "target") - logged.at(position)) < 1e-6);
        const double error = std::abs(figureIn(told, "target") - figureIn(told, "reference"));
        QVERIFY(error > 0 && std::abs(figureIn(told, "error") / error - 1) < 0.01);

        browser_->click(browser_->placeOf("#tensor canvas", {0.001, 0.001}));
        browser_->press("ArrowRight");
        browser_->press("ArrowDown");
        QVERIFY2(tip().startsWith("index [0, 0, 1, 1]"), qPrintable(tip()));
        browser_->press("Home");
        QVERIFY(tip().startsWith("index [0, 5, ") && figureIn(tip(), "error") >= figureIn(told, "error"));
        browser_->point(browser_->placeOf("h1"));
        QCOMPARE(tip(), "");
    }

    void theTimelineTellsTheOpUnderThePointerAndZooms() {
        browser_->open(faulty_);
        const QJsonValue shares = browser_->evaluate(
            "{ const slice = data.timeline.lanes[1].slices.find(each => each.suspect);"
            "[slice.start, slice.start + slice.duration].map(time => time / data.timeline.duration); }");
        constexpr double targetLane = 0.85;
        const QPointF start = browser_->placeOf("#timeline canvas", {shares[0].toDouble(), targetLane});
        const QPointF end = browser_->placeOf("#timeline canvas", {shares[1].toDouble(), targetLane});
        browser_->point((start + end) / 2);
        QVERIFY2(tip().startsWith("#4 convolution\nblock1.depthwise") && tip().contains("Target 01"),
                 qPrintable(tip()));
        const QPointF farRight = browser_->placeOf("#timeline canvas", {0.8, targetLane});
        browser_->point(farRight);
        QVERIFY(!tip().startsWith("#4 "));
        browser_->drag(start, end);
        browser_->point(farRight);
        QVERIFY(tip().startsWith("#4 "));
    }

    void itReadsWithoutScripts() {
        browser_->open(faulty_, false);
        const QString text = textOf("body");
        QVERIFY(text.contains("channel 5 of 16") && text.contains("groups") && shownOps().contains("#4 convolution"));
        QVERIFY(!text.contains("Point at") && !text.contains("positions"));
        QCOMPARE(browser_->evaluate("search.offsetHeight"), 0);
    }

    void hostileNamesStayText_data() {
        QTest::addColumn<QString>("name");
        // Each is as long as "convolution", so that it can take that name's place in the dump.
        for (const char* name : {"</script><u", "<!--<script", "<img src=x>", "\"'><u>&lt;\\"})
            QTest::newRow(name) << name;
    }
    void hostileNamesStayText() {
        QFETCH(QString, name);
        const Path capture = scratch_ / "<u onclick=f()>";
        std::filesystem::remove_all(capture);
        std::filesystem::copy(capturePath("01"), capture);
        std::filesystem::remove(capture / "model.bpte");
        writeFile(capture / "etdump.etdp",
                  replaced(contentOf(capture / "etdump.etdp"), "convolution", name.toStdString()));
        QCOMPARE(run("report -o hostile", capture, scratch_.path()).status, 0);

        browser_->open(scratch_ / "hostile/report.html");
        QVERIFY(shownOps().contains("#4 " + name));
        const double share = browser_
                                 ->evaluate(
                                     "{ const slice = data.timeline.lanes[0].slices[4];"
                                     "(slice.start + slice.duration / 2) / data.timeline.duration; }")
                                 .toDouble();
        browser_->point(browser_->placeOf("#timeline canvas", {share, 0.8}));
        QVERIFY2(tip().startsWith("#4 " + name) && tip().contains("<u onclick=f()>"), qPrintable(tip()));
        QCOMPARE(textOf("#tensor figcaption"), "<u onclick=f()>");
        QCOMPARE(browser_->evaluate("document.querySelectorAll('u, img:not([src^=data])').length"), 0);
        QCOMPARE(browser_->evaluate("document.scripts.length"), 2);
        QCOMPARE(browser_->problems, QStringList());
        QCOMPARE(browser_->requests.size(), 1);
    }

    void aLargeTensorKeepsItsWorstElementInASmallPage() {
        const Shape shape = {1, 3, 700, 500};
        std::vector<float> values(elementCount(shape), 1);
        const Tensor reference = Tensor::owning(DType::Float32, shape, values);
        values[(2 * 700 + 345) * 500 + 123] = 1.25;
        values[0] = 1.125;
        const Explorer explorer{ExploredTensor{
            "",
            {"a", "b"},
            *reduceTensor(reference, Tensor::owning(DType::Float32, shape, values), Progress::ignored())}};
        ReportPage page("Large", [](std::string text) { return text; });
        addExploredTensor(page, explorer);
        page.setData(explorerJson(explorer));
        const std::string html = page.html({});
        QVERIFY(html.size() < 800'000);

        browser_->open(scratch_.write("large.html", html));
        browser_->click(browser_->placeOf("#tensor canvas"));
        browser_->press("Home");
        QCOMPARE(tip(), "index [0, 2, 345, 123]\nreference 1\ntarget 1.25\nerror 0.25");

        values[777] = NAN;
        const auto withNan =
            reduceTensor(reference, Tensor::owning(DType::Float32, shape, values), Progress::ignored());
        QCOMPARE(withNan->positions[withNan->worst], 777U);
    }
};

ETSCOPE_TEST(TestReportPage)
#include "test_report_page.moc"
