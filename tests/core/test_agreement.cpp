#include <QTest>

#include "core/base/error.h"
#include "tests/support/cases.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// As the command would exit.
int exitStatusOf(const Diagnosis& diagnosis) {
    return diagnosis.ruling.verdict == CellVerdict::Error ? 2 : isAccepted(diagnosis.ruling.verdict) ? 0 : 1;
}

QStringList blamedBy(const Diagnosis& diagnosis) {
    QStringList ops;
    for (const Suspect& suspect : diagnosis.suspects)
        ops << QString::fromStdString(
            fmt::format("{} {}", opLabel(*diagnosis.target->capture, suspect.op), nameOf(suspect.cause.kind)));
    return ops;
}

}  // namespace

/// Whatever the capture and the flags, the commands tell one story.
class TestAgreement : public QObject {
    Q_OBJECT

private slots:

    void theCommandsAgree_data() {
        QTest::addColumn<QString>("capture");
        std::vector<Path> captures;
        for (const auto& entry : std::filesystem::recursive_directory_iterator(dataPath(""))) {
            const Path& file = entry.path();
            if (file.stem() == "model" && file.extension() != ".ptd" && exists(file.parent_path() / "etdump.etdp"))
                captures.push_back(file.parent_path());
        }
        std::ranges::sort(captures);
        QVERIFY(captures.size() > 100);
        const std::size_t stride = captures.size() / turns(static_cast<int>(captures.size()));
        for (std::size_t i = 0; i < captures.size(); i += stride)
            QTest::newRow(captures[i].lexically_relative(dataPath("")).c_str()) << captures[i].c_str();
    }
    void theCommandsAgree() {
        using Kind = Comparison::Kind;
        QFETCH(QString, capture);
        const CaptureRequest request{capture.toStdString()};
        const OpenedHandle opened = openCapture(request, std::nullopt, Progress::ignored());
        const auto ask = [&](Kind kind, const CompareOptions& options = {}, const MatrixFile& rules = {}) {
            return analyse({kind, {}, request, options}, {{opened}, &rules}).diagnosis;
        };
        const Diagnosis verified = ask(Kind::Bundled);
        const Diagnosis replayed = ask(Kind::Replay);
        const Diagnosis quantised = ask(Kind::Unquantised);
        const Diagnosis checked = ask(Kind::Bundled, {.thorough = true});

        for (const Diagnosis* each : {&verified, &replayed, &quantised, &checked}) {
            QVERIFY2(exitStatusOf(*each) != 0 || !each->error(), "a pass beside an error");
            QVERIFY2(exitStatusOf(*each) != 1 || exitStatusOf(checked) == 1, "check does not fail though another does");
            QVERIFY2((exitStatusOf(*each) == 2) == !each->shortfall.empty(), "no verdict, and no reason why");
        }
        for (const Diagnosis* each : {&replayed, &checked})
            QVERIFY2(exitStatusOf(*each) != 0 || each->coverage().work >= 0.9, "a pass on what was not judged");
        if (exitStatusOf(verified) == 2) return;

        MatrixFile idle;
        idle.rules.push_back({.reason = "matches nothing", .op = "no_such_op"});
        const Diagnosis ruled = ask(Kind::Bundled, {}, idle);
        QCOMPARE(exitStatusOf(ruled), exitStatusOf(verified));
        QCOMPARE(blamedBy(ruled), blamedBy(verified));
        if (!replayed.suspects.empty() || !quantised.suspects.empty())
            QVERIFY2(verified.reason != Reason::Noise && verified.reason != Reason::StrictLimits,
                     "a fault is called noise");
        if (!replayed.suspects.empty() && exitStatusOf(verified) == 1)
            QVERIFY2(blamedBy(verified).contains(blamedBy(replayed)[0]), "verify does not name what replay found");
    }

    void leavingOutTheSuspectsChangesNoVerdict() {
        const std::vector<PlantedFault> faults = plantedFaults();
        Seeded random(25);
        for (int turn = 0; turn < turns(40); ++turn) {
            const PlantedFault& fault = faults[random.between(0, std::ssize(faults) - 1)];
            const StudyHandle reference = study(fault.reference);
            const StudyHandle target = study(fault.name);
            CompareOptions options{.tolerance = {static_cast<Preset>(random.between(0, std::ssize(presetNames) - 1))}};
            const int withSuspects = exitStatusOf(compare(reference, target, options));
            options.findSuspects = false;
            VERIFY_THAT(exitStatusOf(compare(reference, target, options)) == withSuspects, "fault {} under {}",
                        fault.name, nameOf(*options.tolerance.preset));
            // The default lets no planted fault through that the backend preset stops.
            QVERIFY(exitStatusOf(compare(reference, target)) >=
                    exitStatusOf(compare(reference, target, {.tolerance = {Preset::Backend}})));
        }
    }
};

ETSCOPE_TEST(TestAgreement)
#include "test_agreement.moc"
