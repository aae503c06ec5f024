#include <QComboBox>
#include <QCryptographicHash>
#include <QDir>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QLabel>
#include <QLineEdit>
#include <QProcess>
#include <QTemporaryDir>
#include <QTextBrowser>
#include <QXmlStreamReader>

#include "app/gui/export/export_dialogs.h"
#include "app/gui/panels/ops_panel.h"
#include "app/gui/panels/tensor_panel.h"
#include "app/gui/panels/timeline_panel.h"
#include "core/base/error.h"
#include "core/formats/tensors/npy.h"
#include "tests/support/suite.h"
#include "tests/support/window.h"
#include "widgets/annotator.h"
#include "widgets/theme.h"

using namespace etscope;
using namespace etscope::test;

namespace {

QByteArray contentOf(const QString& path) {
    QFile file(path);
    return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

struct Finished {
    int status;
    QByteArray out;
};

Finished run(const QStringList& arguments, const QString& folder = {}) {
    QProcess process;
    process.setWorkingDirectory(folder);
    process.start(ETSCOPE_PROGRAM, arguments);
    process.waitForFinished();
    return {process.exitStatus() == QProcess::NormalExit ? process.exitCode() : -1,
            process.readAllStandardOutput() + process.readAllStandardError()};
}

/// The names of an XML document's elements, and all of its text.
std::pair<QSet<QString>, QString> parseXml(const QByteArray& bytes) {
    std::pair<QSet<QString>, QString> found;
    QXmlStreamReader reader(bytes);
    while (!reader.atEnd()) {
        if (reader.readNext() == QXmlStreamReader::StartElement) found.first << reader.name().toString();
        found.second += reader.text();
    }
    return reader.hasError() ? decltype(found)() : found;
}

}  // namespace

class TestExports : public QObject {
    Q_OBJECT

    QTemporaryDir scratch_;
    const QStringList faulty_ = {captureText("cnn-fp32"), captureText("01")};

private Q_SLOTS:
    void initTestCase() { applyTheme(false); }

    void screenshotsHaveTheSizeAskedFor() {
        const QString file = scratch_.filePath("shot.png");
        for (const QString view : {"window", "timeline", "heatmap", "errors"}) {
            QCOMPARE(run(QStringList{"screenshot", "--view", view, "--size", "800x500", "--scale", "2", "-o", file} +
                         faulty_)
                         .status,
                     0);
            const QImage image(file);
            QCOMPARE(image.size(), QSize(1600, 1000));
            // Each view shows the suspect: in red, or as the brightest error.
            const QRgb red = view == "timeline" ? 0xffd42a3a : theme().fail.rgb();
            QVERIFY2(countPixels(image, view == "heatmap" ? 0xfffcffa4 : red) > 20, qPrintable(view));
        }
        const Finished missing = run(QStringList{"screenshot", "--op", "99", "-o", file} + faulty_);
        QCOMPARE(missing.status, 2);
        QVERIFY(missing.out.contains("there is no op #99"));
    }

    void aPictureStandsAloneAndTakesMarks() {
        MainWindow window(false);
        openIn(window, faulty_);
        ExportDialog dialog(window.workbench(), "heatmap", &window);
        dialog.show();
        Job::waitForAll();
        QWidget* canvas = dialog.findChildren<QWidget*>().first();
        for (QWidget* child : dialog.findChildren<QWidget*>())
            canvas = dynamic_cast<Annotator*>(child) ? child : canvas;
        const QImage plain = dialog.picture().toImage();
        drag(*canvas, {200, 200}, {320, 280});
        const Picture picture = dialog.picture();
        QCOMPARE(picture.annotations.size(), 1);
        QCOMPARE(countPixels(plain, 0xffff2d3f), 0);
        QVERIFY(countPixels(picture.toImage(), 0xffff2d3f) > 300);
        const QString text = parseXml(picture.toSvg()).second;
        for (const char* part : {"#4 convolution", "models.py:18", "Reference: cnn-fp32", "Target: 01",
                                 "rows are axis 2", "rtol 0.001", "0.135"})
            QVERIFY2(text.contains(part), part);
    }

    void annotationsCanBeMovedEditedAndUndone() {
        Annotator annotator;
        annotator.resize(600, 400);
        annotator.setPreview({}, {600, 400});
        const std::vector<Annotation>& marks = annotator.annotations();
        drag(annotator, {100, 100}, {200, 160});
        drag(annotator, {150, 100}, {590, 100});
        QVERIFY(marks.size() == 1 && boundsOf(marks[0]) == QRectF(500, 100, 100, 60));
        drag(annotator, {500, 100}, {450, 50});
        QCOMPARE(boundsOf(marks[0]), QRectF(450, 50, 150, 110));

        annotator.setTool(Annotation::Kind::Note);
        annotator.setNoteText("first");
        QTest::mouseClick(&annotator, Qt::LeftButton, {}, {598, 398});
        annotator.setNoteText("second thoughts");
        QVERIFY(marks[1].text == "second thoughts" && QRectF(0, 0, 600, 400).contains(boundsOf(marks[1])));
        QTest::keyClick(&annotator, Qt::Key_Delete);
        QCOMPARE(marks.size(), 1U);
        annotator.undo();
        annotator.undo();
        QCOMPARE(marks[1].text, "first");
        annotator.redo();
        QCOMPARE(marks[1].text, "second thoughts");

        annotator.setTool(Annotation::Kind::Arrow);
        QTest::mouseClick(&annotator, Qt::LeftButton, {}, {20, 300});
        for (const Qt::Key key : {Qt::Key_Space, Qt::Key_Right, Qt::Key_Right, Qt::Key_Up, Qt::Key_Space})
            QTest::keyClick(&annotator, key);
        QVERIFY(marks.size() == 3 && toPoint(marks[2].to) == QPointF(40, 290));
    }

    void theUsersOwnSuspectAndPicturesReachTheReport() {
        MainWindow window(false);
        openIn(window, faulty_);
        window.session().select(10);
        Job::waitForAll();
        window.session().conclude({window.session().selectedKey(), "It is <new>."});
        for (const bool first : {true, false}) {
            ExportDialog dialog(window.workbench(), "errors", &window);
            dialog.show();
            Job::waitForAll();
            if (first) drag(*dialog.findChild<Annotator*>(), {200, 300}, {320, 380});
            QCOMPARE(dialog.picture().annotations.size(), 1U);
            dialog.reject();
        }
        const QString folder = scratch_.filePath("own");
        writeReport(window, {pathOf(folder), true});
        QVERIFY(countPixels(QImage(folder + "/picture-1.png"), 0xffff2d3f) > 300 &&
                !QFile::exists(folder + "/picture-2.png"));
        QVERIFY(contentOf(folder + "/report.html").contains("#10 convolution (widen, models.py:"));
        QVERIFY(contentOf(folder + "/report.html").contains("It is &lt;new&gt;."));
        QCOMPARE(QJsonDocument::fromJson(contentOf(folder + "/reproducer/op.json"))["instruction"].toInt(), 10);
    }

    void exportsWaitTheirTurnAndAReportKeepsToOneDocument() {
        MainWindow window(false);
        openIn(window, faulty_);
        std::vector<int> written;
        for (const int number : {1, 2, 3})
            window.writeInBackground([&, number](Progress&) { written.push_back(number); }, {});
        const QImage suspect = pictureOf(window.workbench(), "heatmap").toImage(1.5);
        const QString folder = scratch_.filePath("meanwhile");
        prepareReport(window.workbench(), {pathOf(folder)},
                      [&](const Writing& write) { window.writeInBackground(write, {}); });
        openIn(window, {captureText("small")});
        QCOMPARE(written, std::vector({1, 2, 3}));
        QVERIFY(contentOf(folder + "/report.md").startsWith("# FAIL: 01 against cnn-fp32"));
        QCOMPARE(QImage(folder + "/heatmap.png"), suspect);
    }

    void theReportSaysEverythingAndItsCommandReproducesIt() {
        const QString folder = scratch_.filePath("report");
        const QString data = pathText(dataPath(""));
        QCOMPARE(
            run({"report", "--atol", "0.002", "--reproducer", "-o", folder, "runs/cnn-fp32", "faults/01"}, data).status,
            0);
        const QString text = contentOf(folder + "/report.md");
        const QString hash =
            QCryptographicHash::hash(contentOf(faulty_[1] + "/etdump.etdp"), QCryptographicHash::Sha256).toHex();
        for (const QString& part :
             QStringList{"# FAIL: 01 against cnn-fp32", "channel 5 of 16", "y = F.relu6(self.depthwise(y))", "## Time",
                         "logging-overhead", hash, "](heatmap.png)"})
            QVERIFY2(text.contains(part), qPrintable(part));
        const QString html = contentOf(folder + "/report.html");
        QVERIFY(html.contains(contentOf(folder + "/heatmap.png").toBase64()));
        QCOMPARE(html.count("src=\""), html.count("src=\"data:"));

        const QString command = text.section("    etscope ", 1).section('\n', 0, 0).replace('\'', '"');
        const Finished again = run(QProcess::splitCommand(command), data);
        QCOMPARE(again.status, 1);
        QVERIFY(again.out.contains("atol 0.002"));

        const QJsonObject op = QJsonDocument::fromJson(contentOf(folder + "/reproducer/op.json")).object();
        const QJsonArray arguments = op["ops"][0]["arguments"].toArray();
        QCOMPARE(arguments[8]["name"].toString(), "groups");
        QCOMPARE(arguments[8]["value"].toInt(), 16);
        const FileHandle input = mapFile(pathOf(folder + "/reproducer/" + arguments[0]["tensor"].toString() + ".npy"));
        const StudyHandle device = study("01");
        const Run& first = device->capture->runs[0];
        QVERIFY(identical(readNpy(input->bytes(), input), first.outputsOf(first.steps[3])[0]));
    }

    void aReportAlsoShowsTheOpThatItIsAskedFor() {
        const QString folder = scratch_.filePath("asked");
        QCOMPARE(run(QStringList{"report", "--op", "9", "-o", folder} + faulty_).status, 0);
        MainWindow window(false);
        openIn(window, faulty_);
        QCOMPARE(QImage(folder + "/heatmap.png"), pictureOf(window.workbench(), "heatmap").toImage(1.5));
        window.session().select(9);
        Job::waitForAll();
        QCOMPARE(QImage(folder + "/selected.png"), pictureOf(window.workbench(), "heatmap").toImage(1.5));
    }

    void aStrippedReportHasNoPathsAndNoSourceText() {
        const QString folder = scratch_.filePath("stripped");
        const QString cut = scratch_.filePath("cut");
        std::filesystem::copy(capturePath("01"), pathOf(cut));
        QFile(cut + "/debug_output.bin").resize(60000);  // its finding names the file
        QCOMPARE(run({"report", faulty_[0], cut, "--strip", "-o", folder}).status, 0);
        for (const char* name : {"/report.md", "/report.html"}) {
            const QString text = contentOf(folder + name);
            QVERIFY(text.contains("short-buffer") && text.contains("#4"));
            for (const QString& secret : QStringList{scratch_.path(), "tests/data", "/home/user", "relu6"})
                QVERIFY2(!text.contains(secret), qPrintable(secret));
        }
    }

    void theTraceHoldsEveryEvent() {
        const QString file = scratch_.filePath("trace.json");
        QCOMPARE(run({"ops", captureText("cnn-vulkan"), "--trace", file}).status, 0);
        const CaptureHandle capture = study("cnn-vulkan")->capture;
        qsizetype events = 0;
        for (const auto* runs : {&capture->runs, &capture->loads}) {
            for (const Run& each : *runs) events += std::ssize(each.events);
        }
        QList<QJsonValue> slices;
        for (const auto& event : QJsonDocument::fromJson(contentOf(file))["traceEvents"].toArray()) {
            if (event.toObject()["ph"] == "X") slices << event;
        }
        QCOMPARE(slices.size(), events);
        const auto execute = std::find_if(slices.begin(), slices.end(),
                                          [](const QJsonValue& slice) { return slice["name"] == "Method::execute"; });
        QCOMPARE((*execute)["dur"].toDouble(), static_cast<double>(capture->runs[0].duration()) / 1000);
    }

    void hostileNamesStayTextEverywhere() {
        // As long as "convolution", so that it can take that name's place in the dump.
        const QByteArray hostile = "=<u>|![](\"&";
        const QString folder = scratch_.filePath("<i>x");
        std::filesystem::copy(capturePath("01"), pathOf(folder));
        QFile::remove(folder + "/model.bpte");
        writeFile(pathOf(folder + "/etdump.etdp"),
                  contentOf(folder + "/etdump.etdp").replace("convolution", hostile).toStdString());
        MainWindow window(false);
        openIn(window, {folder, folder});
        window.session().select(4);
        Job::waitForAll();
        QVERIFY(named<QTextBrowser>(window, "Details")->toPlainText().startsWith("#4 " + hostile));
        for (const QLabel* label : window.findChildren<QLabel*>())
            QVERIFY(label->textFormat() == Qt::PlainText || !label->text().contains(hostile));
        for (const char* view : {"heatmap", "timeline", "errors"}) {
            const auto [elements, text] = parseXml(pictureOf(window.workbench(), view).toSvg());
            QVERIFY(text.contains(hostile) && text.contains("<i>x") && !elements.contains("u"));
        }

        const QString report = scratch_.filePath("hostile");
        writeReport(window, {pathOf(report)});
        QTextDocument rendered;
        for (const QString& markdown : {QString(contentOf(report + "/report.md")),
                                        toQt(window.workbench().panel<OpsPanel>().table().markdown())}) {
            rendered.setMarkdown(markdown);
            QVERIFY2(rendered.toPlainText().contains(hostile), qPrintable(markdown));
        }
        const QString html = contentOf(report + "/report.html");
        rendered.setHtml(html);
        QVERIFY(rendered.toPlainText().contains(hostile) && !html.contains("<u>") && !html.contains("<i>"));

        QVERIFY(run({"ops", folder, "--csv"}).out.contains(",\"'=<u>|![](\"\"&.out\","));
        QCOMPARE(QJsonDocument::fromJson(run({"ops", folder, "--json"}).out)["ops"][0]["name"].toString(),
                 hostile + ".out");
        QCOMPARE(run({"ops", folder, "--trace", report + "/trace.json"}).status, 0);
        QVERIFY(QJsonDocument::fromJson(contentOf(report + "/trace.json")).isObject());
    }

    void aWorkspaceOfVersion1OpensWhole() {
        const QString file = pathText(dataPath("workspaces/version-1.etscope"));
        MainWindow window(false);
        openIn(window, {file});
        QCOMPARE(window.problem(), "");
        QCOMPARE(window.session().selection()->op().label(), "#6 convolution");
        QCOMPARE(window.workbench().panel<TimelinePanel>().view().range(), TimelineView::Range({9e6, 14e6}));
        QCOMPARE(window.workbench().panel<TensorPanel>().view().zoom(), 2.5);

        // Saved again from the window, it says all that it said before. The paths differ with the folder.
        const QString copy = scratch_.filePath("again.etscope");
        saveWorkspace(pathOf(copy), window.workbench().workspace());
        QJsonObject before = QJsonDocument::fromJson(contentOf(file)).object();
        const QJsonObject after = QJsonDocument::fromJson(contentOf(copy)).object();
        for (const char* side : {"reference", "target"}) {
            QJsonObject request = before[side].toObject();
            for (const char* key : {"path", "buffer"}) {
                if (request.contains(key))
                    request[key] =
                        QDir(QFileInfo(scratch_.path()).canonicalFilePath())
                            .relativeFilePath(
                                QFileInfo(QFileInfo(file).dir().filePath(request[key].toString())).canonicalFilePath());
            }
            for (const char* added : {"artifacts", "tensors"}) request[added] = after[side][added];
            before[side] = request;
        }
        before["version"] = Workspace::version;
        before["rules"] = after["rules"];
        // Later versions only add fields.
        const std::function<QJsonObject(QJsonObject, const QJsonObject&)> within = [&](QJsonObject all,
                                                                                       const QJsonObject& old) {
            for (const QString& key : all.keys()) {
                if (!old.contains(key)) all.remove(key);
                if (old[key].isObject()) all[key] = within(all[key].toObject(), old[key].toObject());
            }
            return all;
        };
        QCOMPARE(QJsonDocument(within(after, before)).toJson(), QJsonDocument(before).toJson());
    }

    void aWorkspaceMovesWithItsCaptures() {
        const Path home = pathOf(scratch_.filePath("here"));
        createFolder(home);
        std::filesystem::copy(capturePath("branch"), home / "run");
        saveWorkspace(home / "w.etscope", {{.target = {home / "run"}}});
        const Path moved = pathOf(scratch_.filePath("there"));
        std::filesystem::rename(home, moved);
        QCOMPARE(loadCapture(loadWorkspace(moved / "w.etscope").setup.target)->runs.size(), 3U);
    }

    void aBadWorkspaceIsRefusedWithItsCause_data() {
        QTest::addColumn<QByteArray>("from");
        QTest::addColumn<QByteArray>("to");
        QTest::addColumn<QString>("cause");
        QTest::newRow("newer") << QByteArray("\"version\": 1") << QByteArray("\"version\": 99") << "it has version 99";
        QTest::newRow("decimal comma") << QByteArray("0.02") << QByteArray("\"0,02\"") << "\"atol\" is not a number";
        QTest::newRow("unknown preset") << QByteArray("torch") << QByteArray("jax") << "\"preset\" is not a known name";
        QTest::newRow("not JSON") << QByteArray("\"notes\":") << QByteArray("notes") << "line 33 is not valid JSON";
    }
    void aBadWorkspaceIsRefusedWithItsCause() {
        QFETCH(QByteArray, from);
        QFETCH(QByteArray, to);
        QFETCH(QString, cause);
        const QString file = scratch_.filePath("bad.etscope");
        writeFile(pathOf(file),
                  contentOf(pathText(dataPath("workspaces/version-1.etscope"))).replace(from, to).toStdString());
        const Finished refused = run({"screenshot", file, "-o", scratch_.filePath("none.png")});
        QCOMPARE(refused.status, 2);
        QVERIFY2(QString(refused.out).contains(file + ": ") && QString(refused.out).contains(cause), refused.out);
    }
};

ETSCOPE_TEST(TestExports)
#include "test_exports.moc"
