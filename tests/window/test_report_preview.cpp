#include <QCheckBox>
#include <QDropEvent>
#include <QLineEdit>
#include <QListWidget>
#include <QMimeData>
#include <QPushButton>
#include <QRegularExpression>
#include <QTextBrowser>
#include <QToolButton>

#include "app/gui/export/export_dialogs.h"
#include "app/gui/export/report_preview.h"
#include "app/gui/panels/timeline_panel.h"
#include "core/session/summary.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/window.h"
#include "widgets/annotator.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

/// The pictures of a report, and its preview.
class TestReportPreview : public QObject {
    Q_OBJECT

    static constexpr QRgb ink = 0xffff2d3f;
    const QStringList faulty_ = {captureText("cnn-fp32"), captureText("01")};

    static QImage imageAt(const Path& path) { return QImage(pathText(path)); }
    static QStringList picturesIn(const Path& folder) {
        QStringList names;
        for (const auto& match :
             QRegularExpression(R"(\]\((.*)\.png\))").globalMatch(toQt(contentOf(folder / "report.md"))))
            names << match.captured(1);
        return names;
    }
    static ReportPreview& openPreview(MainWindow& window) {
        window.activateWindow();
        std::ignore = QTest::qWaitForWindowActive(&window);
        QTest::keyClick(&window, Qt::Key_R, Qt::ControlModifier);
        Job::waitForAll();
        auto* preview = qobject_cast<ReportPreview*>(QApplication::activeModalWidget());
        if (!preview) qFatal("Ctrl+R shows no preview");
        preview->activateWindow();
        std::ignore = QTest::qWaitForWindowActive(preview);
        return *preview;
    }
    static void writeTo(ReportPreview& preview, const Path& path) {
        auto* field = named<QLineEdit>(preview, "Folder or ZIP");
        field->setFocus();
        field->setText(pathText(path));
        QTest::keyClick(field, Qt::Key_Return);
        Job::waitForAll();
    }
    static QCheckBox& option(const ReportPreview& preview, const QString& word) {
        const auto boxes = preview.findChildren<QCheckBox*>();
        return **std::ranges::find_if(boxes,
                                      [&](const QCheckBox* box) { return box->text().remove('&').contains(word); });
    }
    static void tick(const ReportPreview& preview, const QString& word) {
        QCheckBox& box = option(preview, word);
        QTest::mouseClick(&box, Qt::LeftButton, {}, {8, box.height() / 2});
        Job::waitForAll();
    }
    static void drawOn(MainWindow& window, const char* view) {
        ExportDialog dialog(window.workbench(), view, &window);
        dialog.show();
        Job::waitForAll();
        drag(*dialog.findChild<Annotator*>(), {200, 250}, {320, 330});
        dialog.reject();
    }

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void itsOwnPicturesOweNothingToTheWindow() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {pathText(samplePath("shapes-float")), pathText(samplePath("shapes-int8"))});
        writeReport(window, {folder / "fresh"});

        Workspace used = window.workbench().workspace();
        Viewpoint& viewpoint = used.viewpoint;
        viewpoint.selection = window.session().document()->rows[2].key;
        viewpoint.timeline = {std::array{9e6, 9.1e6}, true, "backend", true};
        viewpoint.heatmap = {.logarithmic = true, .zoom = 4, .marksClipped = true};
        viewpoint.graph = {.unfolded = std::vector<std::string>(), .colouring = "time", .zoom = 3};
        viewpoint.trials = {{"stages.0.act1", QuantTrial::Kind::Cure}};
        viewpoint.layerChart = "curve";
        window.open(used);
        window.resize(1000, 600);
        Job::waitForAll();
        window.workbench().bringForward("quantisation");
        Job::waitForAll();
        QCOMPARE(window.workbench().viewpoint().trials.size(), 1U);
        writeTo(openPreview(window), folder / "used");

        const QStringList names = picturesIn(folder / "fresh");
        QVERIFY(names.contains("quantisation") && names.contains("timeline") && names.contains("heatmap"));
        QCOMPARE(picturesIn(folder / "used"), names);
        for (const QString& name : names) {
            const std::string file = name.toStdString() + ".png";
            QVERIFY2(imageAt(folder / "used" / file) == imageAt(folder / "fresh" / file), file.c_str());
        }
    }

    void aKeptPictureOutlastsASwapAndAWorkspace() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, faulty_);
        drawOn(window, "heatmap");
        writeReport(window, {folder / "before"});
        const QImage kept = imageAt(folder / "before/picture-1.png");
        QVERIFY(countPixels(kept, ink) > 300);
        // It is the report's own heatmap with a box on it, so it takes that one's place.
        QVERIFY(!picturesIn(folder / "before").contains("heatmap"));

        window.session().swapSides();
        Job::waitForAll();
        ExportDialog dialog(window.workbench(), "heatmap", &window);
        Job::waitForAll();
        QVERIFY(dialog.picture().annotations.empty());
        saveWorkspace(folder / "swapped.etscope", window.workbench().workspace());
        MainWindow again(false);
        openIn(again, {pathText(folder / "swapped.etscope")});
        writeReport(again, {folder / "after"});
        QCOMPARE(imageAt(folder / "after/picture-1.png"), kept);
        QVERIFY(picturesIn(folder / "after").contains("heatmap"));
        VERIFY_CONTAINS(contentOf(folder / "after/report.md"), "were otherwise. Reference: cnn-fp32. Target: 01.");
    }

    void aPictureOfOtherCapturesStartsUnticked() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, faulty_);
        drawOn(window, "heatmap");
        const auto turnTo = [&](const char* target) {
            Setup setup = window.session().setup();
            setup.target = {capturePath(target)};
            window.session().change(setup);
            Job::waitForAll();
        };
        turnTo("02");
        ReportPreview& preview = openPreview(window);
        auto* list = preview.findChild<QListWidget*>();
        QCOMPARE(list->item(0)->checkState(), Qt::Unchecked);
        list->setFocus();
        QTest::keyClick(list, Qt::Key_Space);
        writeTo(preview, folder / "ticked");
        saveWorkspace(folder / "ticked.etscope", window.workbench().workspace());
        MainWindow again(false);
        openIn(again, {pathText(folder / "ticked.etscope")});
        writeReport(again, {folder / "again"});
        QVERIFY(picturesIn(folder / "again").contains("picture-1"));

        turnTo("03");
        ReportPreview& third = openPreview(window);
        QTest::keyClick(third.findChild<QListWidget*>(), Qt::Key_Down, Qt::ControlModifier);
        writeTo(third, folder / "third");
        QVERIFY(!picturesIn(folder / "third").contains("picture-1"));
        turnTo("01");
        writeReport(window, {folder / "own"});
        QVERIFY(picturesIn(folder / "own").contains("picture-1"));
    }

    void theDialogsFitASmallWindow() {
        constexpr QSize small(960, 510);
        MainWindow window(false);
        openIn(window, faulty_);
        window.resize(small);
        ExportDialog picture(window.workbench(), "heatmap", &window);
        ReportPreview preview(window.workbench(), &window);
        for (QDialog* dialog : std::initializer_list<QDialog*>{&picture, &preview}) {
            dialog->show();
            Job::waitForAll();
            QCOMPARE(dialog->size().boundedTo(small), dialog->size());
        }
    }

    void theTimelineOfValuesDrawsTheNamedRun() {
        MainWindow window(false);
        openIn(window, {pathText(samplePath("story-float")), pathText(samplePath("story-window"))});
        window.workbench().bringForward("timeline");
        TimelinePanel& panel = window.workbench().panel<TimelinePanel>();
        for (const RunId run : {window.session().run(), RunId(1), RunId(2)}) {
            window.session().chooseRun(run);
            Job::waitForAll();
            QCOMPARE(panel.view().data()->runs[Target], run);
        }
        QVERIFY(panel.picture().caption.join(' ').contains("the colour of its worst run"));
        // Where it is low, each side keeps a lane that has room for labels.
        panel.view().setFixedHeight(panel.view().minimumHeight());
        double tallest = 0;
        for (std::size_t lane = 0; lane < panel.view().data()->lanes.size(); ++lane)
            tallest = std::max(tallest, panel.view().laneRect(lane).height());
        QVERIFY(tallest >= panel.fontMetrics().height() - 4);
    }

    void aPictureOfAnOldWorkspaceIsFrozenAsItOpens() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, {pathText(dataPath("workspaces/version-3.etscope"))});
        QVERIFY(!window.session().conclusion().exhibits.at(0).frozen.png.empty());
        writeReport(window, {folder / "before"});
        window.session().swapSides();
        Job::waitForAll();
        writeReport(window, {folder / "after"});
        const QImage drawn = imageAt(folder / "before/picture-1.png");
        QVERIFY(countPixels(drawn, 0xfffffbe6) > 300);
        QCOMPARE(imageAt(folder / "after/picture-1.png"), drawn);
        QVERIFY(window.close());  // with no question about saving
    }

    void aDamagedPictureSaysSo() {
        QVERIFY(countPixels(thawedStill({"AAAA", {400, 200}}).image, theme().window.rgb()) < 400 * 200);
        const TempFolder folder;
        saveWorkspace(folder / "huge.etscope", {.setup = {.target = {capturePath("01")}},
                                                .conclusion = {.exhibits = {{.frozen = {"AAAA", {400, 200'000}}}}}});
        VERIFY_FAILS(loadWorkspace(folder / "huge.etscope"), "a picture in it has no size, or one above");
    }

    void picturesAreOrderedCaptionedAndDropped() {
        const TempFolder folder;
        MainWindow window(false);
        window.resize(960, 540);
        openIn(window, faulty_);
        window.session().select(9);
        Job::waitForAll();
        window.workbench().bringForward("heatmap");
        Job::waitForAll();
        for (int press = 0; press < 2; ++press) QTest::keyClick(&window, Qt::Key_D, Qt::ControlModifier);
        QCOMPARE(window.session().conclusion().exhibits.size(), 1U);
        writeReport(window, {folder / "plain"});
        QStringList expected = picturesIn(folder / "plain");
        QVERIFY(expected.size() >= 5 && expected[0] == "picture-1");

        ReportPreview& preview = openPreview(window);
        QVERIFY(QRect(0, 0, 940, 500).contains(QRect({}, preview.minimumSizeHint())));
        auto* list = named<QListWidget>(preview, "Pictures of the report");
        const auto* text = named<QTextBrowser>(preview, "The report");
        const auto shownPictures = [&] { return text->toPlainText().count(QChar::ObjectReplacementCharacter); };
        QCOMPARE(list->count(), expected.size());
        QCOMPARE(shownPictures(), expected.size());
        QVERIFY(text->toPlainText().contains("channel 5 of 16"));

        QTest::keyClick(list, Qt::Key_Down, Qt::ControlModifier);
        expected.move(0, 1);
        QTest::keyClick(list, Qt::Key_F2);
        QTest::keyClicks(QApplication::focusWidget(), "Still <b>wrong</b> here");
        QTest::keyClick(QApplication::focusWidget(), Qt::Key_Return);
        QVERIFY(preview.isVisible() && text->toPlainText().contains("Still <b>wrong</b> here"));
        QTest::keyClick(list, Qt::Key_End);
        QTest::keyClick(list, Qt::Key_Delete);
        QCOMPARE(shownPictures(), expected.size() - 1);
        QTest::keyClick(list, Qt::Key_Space);
        QCOMPARE(shownPictures(), expected.size());

        QTest::mouseClick(named<QToolButton>(preview, "Move the picture up"), Qt::LeftButton);
        expected.move(expected.size() - 1, expected.size() - 2);
        list->scrollToItem(list->item(2));
        QTest::mouseClick(list->viewport(), Qt::LeftButton, {}, list->visualItemRect(list->item(2)).center());
        QTest::mouseClick(named<QToolButton>(preview, "Leave the picture out"), Qt::LeftButton);
        const std::string dropped = expected.takeAt(2).toStdString() + ".png";
        writeTo(preview, folder / "arranged");
        QCOMPARE(picturesIn(folder / "arranged"), expected);
        QVERIFY(!std::filesystem::exists(folder / "arranged" / dropped));
        VERIFY_CONTAINS(contentOf(folder / "arranged/report.html"), "<figcaption>Still &lt;b&gt;wrong&lt;/b&gt; here");

        saveWorkspace(folder / "arranged.etscope", window.workbench().workspace());
        MainWindow again(false);
        openIn(again, {pathText(folder / "arranged.etscope")});
        writeReport(again, {folder / "again"});
        QCOMPARE(picturesIn(folder / "again"), expected);
        VERIFY_CONTAINS(contentOf(folder / "again/report.md"), "Still");
    }

    void strippingShowsInThePreviewAndLeavesOutPicturesOfText() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, faulty_);
        drawOn(window, "source");
        ReportPreview& preview = openPreview(window);
        const auto* text = named<QTextBrowser>(preview, "The report");
        QVERIFY(text->toPlainText().contains("relu6"));
        tick(preview, "captures");
        tick(preview, "source text");
        QVERIFY(!text->toPlainText().contains("relu6"));
        QVERIFY(!option(preview, "captures").isChecked() && !option(preview, "captures").isEnabled());
        writeTo(preview, folder / "stripped");
        QVERIFY(!picturesIn(folder / "stripped").contains("picture-1"));

        ReportPreview& next = openPreview(window);
        QVERIFY(option(next, "source text").isChecked());
        tick(next, "source text");
        writeTo(next, folder / "whole");
        QVERIFY(picturesIn(folder / "whole").contains("picture-1"));
    }

    void aZipWithTheCapturesOpensByADrop() {
        const TempFolder folder;
        MainWindow window(false);
        openIn(window, faulty_);
        drawOn(window, "errors");
        ReportPreview& preview = openPreview(window);
        QVERIFY(!option(preview, "captures").isChecked());
        tick(preview, "captures");
        QVERIFY(named<QLineEdit>(preview, "Folder or ZIP")->text().endsWith("report-01.zip"));
        writeTo(preview, folder / "sent.zip");
        writeTo(openPreview(window), folder / "alone.zip");

        MainWindow other(false);
        openIn(other, {captureText("small")});
        other.openPaths({pathText(folder / "alone.zip")});
        QVERIFY2(other.problem().contains("without its captures"), qPrintable(other.problem()));
        QMimeData files;
        files.setUrls({QUrl::fromLocalFile(pathText(folder / "sent.zip"))});
        QDragEnterEvent enter({50, 50}, Qt::CopyAction, &files, Qt::LeftButton, {});
        QDropEvent drop({50, 50}, Qt::CopyAction, &files, Qt::LeftButton, {});
        QApplication::sendEvent(&other, &enter);
        QApplication::sendEvent(&other, &drop);
        Job::waitForAll();
        QCOMPARE(other.problem(), "");
        QCOMPARE(summaryOf(*other.session().document()).sentence, summaryOf(*window.session().document()).sentence);
        QVERIFY(other.session().conclusion().exhibits.at(0).frozen ==
                window.session().conclusion().exhibits.at(0).frozen);
    }
};

ETSCOPE_TEST(TestReportPreview)
#include "test_report_preview.moc"
