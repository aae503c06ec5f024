#include <QTextBrowser>

#include "app/gui/panels/timeline_panel.h"
#include "tests/support/suite.h"
#include "tests/support/window.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

/// Where the timeline and Details lay a fault.
class TestFaultColours : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void onlyTheTrackAtFaultIsRed() {
        for (const Side atFault : bothSides) {
            MainWindow window(false);
            openIn(window, {captureText(atFault == Target ? "cnn-fp32" : "01"),
                            captureText(atFault == Target ? "01" : "cnn-fp32")});
            window.workbench().reveal("timeline");
            Job::waitForAll();
            TimelineView& view = window.workbench().panel<TimelinePanel>().view();
            const QImage image = view.grab().toImage();
            std::array<int, 2> red{};
            for (int lane = 0; lane < std::ssize(view.data()->lanes); ++lane)
                red[view.data()->lanes[lane].side] += countPixels(image, 0xffd42a3a, view.laneRect(lane).toRect());
            QVERIFY(red[atFault] > 0);
            QCOMPARE(red[otherThan(atFault)], 0);
        }
    }

    void detailsNameTheSuspectOnTheOpThatShowsItsDamage() {
        MainWindow window(false);
        openIn(window, {pathText(samplePath("shapes-float")), pathText(samplePath("shapes-int8"))});
        const QString details = named<QTextBrowser>(window, "Details")->toPlainText();
        QVERIFY(details.contains("Suspect: clipped") && details.contains("4.3 dB"));
    }
};

ETSCOPE_TEST(TestFaultColours)
#include "test_fault_colours.moc"
