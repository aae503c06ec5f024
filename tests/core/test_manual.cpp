#include <QTest>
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
                // With no display the window cannot open, so its picture is taken.
                if (!isOneOf(split(words, ' ')[0],
                             "run bisect devices check info ops compare verify replay quant profile tap artifacts "
                             "score matrix history screenshot "
                             "report "
                             "samples --help --version"))
                    words = words == "--sample" ? "--version" : fmt::format("screenshot {} -o window.png", words);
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

    /// A `console` block of a guide shows commands on the samples, each with its output. `make pictures` renews those.
    void theGuidesShowWhatTheProgramSays() {
        const TempFolder folder;
        QCOMPARE(run("samples", folder.path()).status, 0);
        std::vector<Path> guides = filesIn(dataPath("../../docs/guides"));
        QVERIFY(!guides.empty());
        for (const std::string page : {"commands.md", "language-models.md"})
            guides.push_back(dataPath("../../docs/" + page));
        for (const Path& guide : guides) {
            const std::string text = contentOf(guide);
            const std::vector<std::string_view> lines = split(text, '\n');
            constexpr std::string_view prompt = "$ etscope ";
            int shown = 0;
            for (std::size_t i = 0; i + 1 < lines.size(); ++i) {
                if (!lines[i].starts_with(prompt)) continue;
                const std::string_view command = lines[i].substr(prompt.size());
                const Result result = run(std::string(command.substr(0, command.find(" |"))), {}, folder.path());
                const bool silent = lines[i + 1].starts_with("$ ") || lines[i + 1] == "```";
                const bool same = silent ? result.out.empty() : contains(result.out, lines[i + 1]);
                QVERIFY2(same && (result.status == 0 || result.status == 1),
                         fmt::format("{}: {}\n{}{}", guide.string(), lines[i], result.out, result.err).c_str());
                ++shown;
            }
            QVERIFY2(shown >= 2, guide.c_str());
        }
    }
};

ETSCOPE_TEST(TestManual)
#include "test_manual.moc"
