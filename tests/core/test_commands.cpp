#include <QProcess>
#include <QTest>

#include "core/formats/tensors/npy.h"
#include "core/formats/text/json.h"
#include "core/report/save_tensors.h"
#include "core/tensor/summary.h"
#include "tests/support/bare.h"
#include "tests/support/command.h"
#include "tests/support/data.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

JsonDocument expected(const std::string& name) {
    return JsonDocument(contentOf(dataPath("expected/" + name + ".json")));
}

/// The first of `items` with the same integers under `keys` as `wanted`.
Json matching(const Json& items, const Json& wanted, std::initializer_list<const char*> keys) {
    for (const Json& item : items.items()) {
        if (std::ranges::all_of(keys, [&](auto key) { return item[key].integer() == wanted[key].integer(); }))
            return item;
    }
    return Json();
}

bool agree(const Json& actual, const Json& wanted) {
    const double number = wanted.number().value_or(NAN);
    return std::isnan(number) ? !wanted.text().empty() && actual.text() == wanted.text()
                              : std::abs(actual.number().value_or(NAN) - number) <= 1e-9 * std::abs(number);
}

}  // namespace

class TestCommands : public QObject {
    Q_OBJECT

private slots:
    void exitStatus() {
        for (const auto& [words, status] :
             std::initializer_list<std::pair<const char*, int>>{{"info @failed-run", 0},
                                                                {"ops @loop", 0},
                                                                {"compare @cnn-fp32 @cnn-fp32-moved", 0},
                                                                {"compare @gpt-fp32 @gpt-tanh-gelu", 0},
                                                                {"compare @cnn-fp32 @cnn-fp16", 0},
                                                                {"compare @cnn-fp32 @cnn-fp16 --preset backend", 1},
                                                                {"check @cnn-fp16", 0},
                                                                {"check @01", 1},
                                                                {"check @cnn-timing-a", 2},
                                                                {"compare @cnn-fp32 @cnn-fp16 --atol 1", 0},
                                                                {"verify @cnn-fp32", 0},
                                                                {"verify @cnn-int8", 1},
                                                                {"verify @cnn-fp32-one-case --case 1", 0},
                                                                {"verify @cnn-fp32-one-case --case 0", 1},
                                                                {"replay @cnn-fp16", 0},
                                                                {"replay @01", 1},
                                                                {"info @cnn-fp16-stock", 0},
                                                                {"info @absent", 2},
                                                                {"verify @cnn-timing-a", 2},
                                                                {"verify @cnn-fp32 --case 3", 2},
                                                                {"verify @cnn-fp32 --run 3", 2},
                                                                {"compare @cnn-fp32", 2},
                                                                {"info", 2},
                                                                {"info @loop --bogus", 2},
                                                                {"verify @loop --atol -1", 2},
                                                                {"verify @loop --preset other", 2}}) {
            const Result result = run(words);
            QVERIFY2(result.status == status && (status == 2) == !result.err.empty(), words);
        }
    }

    void badUsageIsAnErrorInJsonToo() {
        VERIFY_CONTAINS(json("verify @loop --preset other").root()["error"].text(), "--preset");
    }

    void help() {
        for (const std::string command : {"info", "ops", "compare", "verify", "replay"}) {
            VERIFY_CONTAINS(run("--help").out, command);
            const Result result = run(command + " --help");
            QVERIFY(result.status == 0 && contains(result.out, "--json"));
        }
    }

    void info() {
        const JsonDocument one = json("info @cnn-fp32-one-case");
        const Json first = one.root()["runs"].items().at(0);
        QVERIFY(one.root()["schema"].integer() == 1 && first["method"].text() == "forward");
        QVERIFY(first["case"].integer() == 1);
        QVERIFY(json("info @cnn-fp16-stock").root()["findings"].items().at(0)["code"].text() == "damaged-dump");
        VERIFY_CONTAINS(run("info @cnn-fp32-one-case").out, "1 (inferred from its inputs)");
    }

    void opsGivesTheInspectorsTimes() {
        const JsonDocument all = expected("timing");
        for (const char* name : {"cnn-timing-a", "cnn-timing-b"}) {
            const Json ops = all.root()[name];
            QVERIFY(!ops.items().empty());
            const JsonDocument actual = json(fmt::format("ops @{}", name));
            for (const Json& wanted : ops.items()) {
                for (const auto& [key, figure] : wanted.members())
                    QVERIFY(agree(matching(actual.root()["ops"], wanted, {"instruction"})[key], figure));
            }
        }
        VERIFY_CONTAINS(run("ops @cnn-fp32").out, "models.py:17");
    }

    void compareGivesNumPysFigures() {
        const JsonDocument all = expected("pairs");
        for (const auto& [names, pairs] : all.root().members()) {
            const auto sides = split(names, ' ');
            const JsonDocument actual = json(fmt::format("compare @{} @{} --run 0", sides[0], sides[1]));
            for (const Json& wanted : pairs.items()) {
                const auto tensors = matching(actual.root()["ops"], wanted, {"reference", "target"})["tensors"].items();
                for (const char* key : {"max_abs", "mse", "snr_db", "cosine"})
                    QVERIFY2(!tensors.empty() && agree(tensors[0][key], wanted[key]), std::string(names).c_str());
            }
        }
    }

    void samplesAreCopiedOverNothing() {
        const TempFolder folder;
        folder.write("models.py", "mine");
        QCOMPARE(run("samples", folder.path()).status, 0);
        QCOMPARE(contentOf(folder / "models.py"), "mine");
        QCOMPARE(run("samples", folder / "models.py").status, 2);
        const Result wrong = run("verify", folder / "selfie");
        QCOMPARE(wrong.status, 1);
        VERIFY_CONTAINS(wrong.out, "Error enters at #2 flip");
    }

    void verifyGivesTheRuntimesVerdicts() {
        const JsonDocument all = expected("verify");
        for (const auto& [name, cases] : all.root().members()) {
            for (const auto& [key, flags] :
                 {std::pair("passes_1e5_1e8", ""), {"passes_1e3_1e5", " --rtol 1e-3 --atol 1e-5"}}) {
                const JsonDocument actual = json(fmt::format("verify @{} --preset runtime{}", name, flags));
                for (const Json& wanted : cases.items())
                    QVERIFY(matching(actual.root()["runs"], wanted, {"case"})["verdict"].text() ==
                            (wanted[key].boolean() == true ? "pass" : "fail"));
            }
        }
    }

    void namesThePlantedFault() {
        for (const char* words : {"compare @cnn-fp32 @01", "replay @01"}) {
            const JsonDocument result = json(words);
            const Json suspect = result.root()["suspects"].items().at(0);
            QVERIFY(suspect["instruction"].integer() == 4 && suspect["cause"].text() == "channel");
            VERIFY_CONTAINS(run(words).out, "#4");
        }
        const std::string text = run("compare @cnn-fp32 @01").out;
        for (const char* part : {"FAIL", "rtol", "atol", "cnn-fp32/etdump.etdp", "01/etdump.etdp"})
            VERIFY_CONTAINS(text, part);
        const JsonDocument replayed = json("replay @cnn-fp32 --run 0");
        QVERIFY(replayed.root()["replayed"].integer() == 23 && replayed.root()["total"].integer() == 23);
    }

    void picksRuns() {
        const JsonDocument result = json("compare @cnn-fp32 @cnn-fp16 --run 2");
        const auto runs = result.root()["runs"].items();
        QVERIFY(runs.size() == 1 && runs[0]["reference_run"].integer() == 2 && runs[0]["target_run"].integer() == 2);
        QCOMPARE(run("compare @cnn-flaky @cnn-flaky --atol 0 --rtol 0 --reference-run 0 --target-run 5").status, 1);
    }

    void savesTheFailingTensors() {
        const TempFolder folder;
        VERIFY_CONTAINS(run("compare @cnn-fp32 @06 --save-tensors", folder / "new").out, "run0-output0-target.npy");
        const auto saved = [&](const char* name) {
            const FileHandle file = mapFile(folder / "new" / name);
            return readNpy(file->bytes(), file);
        };
        QVERIFY(identical(saved("run0-output0-reference.npy"), study("cnn-fp32")->capture->runs[0].outputs[0]));
        QCOMPARE(summarise(saved("run0-op6-target.npy")).nans, 1);
        QCOMPARE(run("verify @cnn-fp32 --save-tensors", folder / "none").status, 0);
        QVERIFY(!exists(folder / "none"));
    }

    void suspectsOfOnePartitionAreSavedApart() {
        const TempFolder folder;
        Diagnosis diagnosis = checked({samplePath("shapes-int8")});
        const std::size_t ofOne = saveFailingTensors(diagnosis, folder / "one").size();
        QVERIFY(ofOne > 0);
        diagnosis.suspects.push_back(diagnosis.suspects.at(0));
        saveFailingTensors(diagnosis, folder / "two");
        QCOMPARE(filesIn(folder / "two").size(), 2 * ofOne);
    }
};

ETSCOPE_TEST(TestCommands)
#include "test_commands.moc"
