#include <QRegularExpression>
#include <QTest>
#include "core/report/json_fields.h"
#include "tests/support/command.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

class TestManual : public QObject {
    Q_OBJECT

private slots:
    /// Runs each line of a `sh` block that starts with a command of etscope's, among real captures with the manual's
    /// names. It must exit as its comment says, or else with 0. A block after "<!-- file: NAME -->" is saved under that
    /// name.
    void everyCommandOfTheManualWorks() {
        const TempFolder folder;
        for (const auto& [name, source] : {std::pair("cpu", "runs/cnn-fp32"),
                                           {"phone", "faults/01"},
                                           {"gpu", "runs/cnn-vulkan"},
                                           {"before", "runs/cnn-timing-a"},
                                           {"after", "runs/cnn-timing-b"},
                                           {"runs", "runs"},
                                           {"u55", "arm/u55"},
                                           {"u85", "arm/u85"},
                                           {"tosa", "tosa/twins"},
                                           {"board", "tosa/twins"},
                                           {"failed-test", "arm/failed-test"},
                                           {"ref.npy", "tensors/ref.npy"},
                                           {"out.npy", "tensors/out.npy"},
                                           {"out.bin", "tensors/out.bin"},
                                           {"trace.json", "traces/kineto.json"},
                                           {"pytorch.safetensors", "tensors/small.safetensors"},
                                           {"float", "cases/quant/float"},
                                           {"int8", "cases/quant/int8-a"},
                                           {"vulkan", "cases/inside/vulkan-gelu"},
                                           {"xnnpack", "runs/small"},
                                           {"model.pte", "../../resources/sample/downloaded/model.pte"},
                                           {"x.npy", "../../resources/sample/downloaded/input0.npy"},
                                           {"y.npy", "../../resources/sample/downloaded/output0.npy"},
                                           {"logcat.txt", "../../resources/sample/downloaded/crash.txt"}})
            std::filesystem::create_symlink(dataPath(source), folder / name);
        std::vector<Path> pages = filesIn(dataPath("../../docs"));
        pages.push_back(dataPath("../../README.md"));
        const std::string help = run("--help").out;
        int commands = 0;
        for (const Path& page : pages) {
            const std::string text = page.extension() == ".md" ? contentOf(page) : "";
            std::string_view fence;
            std::string file;
            std::string content;
            for (const std::string_view line : split(text, '\n')) {
                if (line.starts_with("<!-- file: ")) file = split(line, ' ')[2];
                if (line.starts_with("```")) {
                    if (!fence.empty() && !file.empty()) folder.write(std::exchange(file, {}), content);
                    fence = fence.empty() ? line : "";
                    content.clear();
                    continue;
                }
                content.append(line).push_back('\n');
                std::string words =
                    QString(std::string(line.substr(0, line.find(" #"))).c_str()).simplified().toStdString();
                if (fence != "```sh" || !words.starts_with("etscope ")) continue;
                words.erase(0, 8);
                // test_sample opens the sample in a real window. Of other windows, a picture is taken.
                if (words == "--sample") continue;
                if (!contains(help, fmt::format("\n  {} ", split(words, ' ')[0])))
                    words = fmt::format("screenshot {} -o window.png", words);
                const Result result = run(words, {}, folder.path());
                QVERIFY2(result.status == (contains(line, "exits with 1") ? 1 : 0),
                         fmt::format("{}: {}\n{}{}", page.string(), line, result.out, result.err).c_str());
                ++commands;
            }
        }
        QVERIFY(commands >= 20);
        VERIFY_CONTAINS(contentOf(folder / "etscope.xml"), "failures=\"0\"");
        VERIFY_CONTAINS(contentOf(folder / "etscope.md"), "expected-fail");
    }

    void everyLinkOfTheManualLeadsSomewhere() {
        std::vector<Path> pages = {dataPath("../../README.md"), dataPath("../../CHANGELOG.md")};
        for (const auto& entry : std::filesystem::recursive_directory_iterator(dataPath("../../docs"))) {
            if (entry.path().extension() == ".md") pages.push_back(entry.path());
        }
        const QRegularExpression link(R"(\]\(([^)#:]*)(?:#([^)]*))?\))");
        int links = 0;
        for (const Path& page : pages) {
            for (const QRegularExpressionMatch& match : link.globalMatch(QString::fromStdString(contentOf(page)))) {
                const std::string file = match.captured(1).toStdString();
                const Path target = file.empty() ? page : page.parent_path() / file;
                const QString anchor = match.captured(2);
                QVERIFY2(std::filesystem::exists(target) && (anchor.isEmpty() || anchorsOf(target).contains(anchor)),
                         fmt::format("{}: {}", page.string(), match.captured().toStdString()).c_str());
                ++links;
            }
        }
        QVERIFY(links >= 100);
    }

    void theReferenceListsEveryFieldThatIsPrinted() {
        const TempFolder folder;
        const std::string reference = run("reference fields").out;
        const QRegularExpression key(R"re(^ *"(\w+)": )re", QRegularExpression::MultilineOption);
        for (const std::string command :
             {"info &selfie", "info %ran/version-1", "ops &selfie", "check &selfie", "replay &selfie", "devices",
              "check &downloaded/model.pte --input &downloaded/input0.npy --output &downloaded/output0.npy",
              "tap &downloaded/model.pte -o tapped", "compare &cpu-fp32 &device-fp16",
              "compare &story-float &story-4bit --max-kl 0.03 --min-top1 0.5", "compare &denoiser &denoiser-cured",
              "quant &shapes-float &shapes-int8 --target-snr 50", "profile &denoiser &denoiser-cured",
              "profile &story-float", "profile %arm/u55", "artifacts %arm/u55 %arm/u85",
              "score &denoiser &denoiser-cured", "history %gate/history-version-1"}) {
            const QString printed = QString::fromStdString(run(command + " --json", {}, folder.path()).out);
            QVERIFY2(printed.count(key) >= 4, command.c_str());
            for (const QRegularExpressionMatch& match : key.globalMatch(printed)) {
                const std::string field = match.captured(1).toStdString();
                QVERIFY2(contains(reference, "`" + field + "`"), fmt::format("{}: {}", command, field).c_str());
            }
        }
    }

    void theReferenceListsNoFieldThatTheCodeLacks() {
        std::string code;
        for (const std::string folder :
             {"core/report", "core/gate", "core/profile", "core/formats/executorch", "app/cli", "app/cli/commands"}) {
            for (const Path& file : filesIn(dataPath("../../" + folder))) {
                if (file.filename() != "json_fields.cpp") code += contentOf(file);
            }
        }
        for (const DescribedFields& row : jsonFields()) {
            for (const std::string_view field : split(row.names, ' ')) {
                // The writers put the side's name before some fields.
                const std::string rest = replaced(replaced(std::string(field), "reference_", "_"), "target_", "_");
                QVERIFY2(contains(code, fmt::format("\"{}\"", field)) || (rest != field && contains(code, rest + '"')),
                         std::string(field).c_str());
            }
        }
    }

    void theReferenceGivesTheProgramsOwnTables() {
        const std::string all = run("reference").out;
        for (const char* item : {"- `buffer-mismatch`: The debug buffer", "- `clipped`: Has a", "- `set-range`: Give",
                                 "`gelu`: it ", "- Axes of a tensor: 16."})
            VERIFY_CONTAINS(all, item);
        QVERIFY(!contains(run("reference causes").out, "buffer-mismatch"));
        QCOMPARE(run("reference nothing").status, 2);
    }

private:
    /// The fragments by which links name a page's headings.
    static QStringList anchorsOf(const Path& page) {
        const QRegularExpression heading("^#+ (.*)", QRegularExpression::MultilineOption);
        const QRegularExpression punctuation("[^\\w -]");
        QStringList anchors;
        for (const QRegularExpressionMatch& match : heading.globalMatch(QString::fromStdString(contentOf(page))))
            anchors << match.captured(1).toLower().remove(punctuation).replace(' ', '-');
        return anchors;
    }
};

ETSCOPE_TEST(TestManual)
#include "test_manual.moc"
