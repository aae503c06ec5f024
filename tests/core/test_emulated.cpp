#include <QTest>

#include "core/devices/bisect.h"
#include "core/report/bisect_report.h"
#include "core/report/kernel_report.h"
#include "tests/support/running.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// What needs QEMU, the runner for Arm, or root.
class TestEmulated : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void initTestCase() {
        if (!qEnvironmentVariableIsSet("DEVICE_SERVERS")) QSKIP("`make test-devices` sets up what these need.");
    }

    void theRunnersNeedNothingOfTheDevice() {
        for (const std::string architecture : {"x86_64", "aarch64"}) {
            const TempFolder folder;
            const RunnerFiles runner = chooseRunner({}, architecture);
            const Path program = folder / "model.pte";
            std::filesystem::copy(barePath("int8/model.pte"), program);
            // The root has only the runner's folder, the program, a static emulator, and the kernel's own /proc and
            // /sys.
            const Path root = folder / "root";
            createFolder(root / folder.path().relative_path());
            std::filesystem::copy(program, root / program.relative_path());
            std::filesystem::copy(runner.program.parent_path(), root / "runner");
            const bool isOwn = architecture == ownArchitecture();
            if (!isOwn)
                std::filesystem::copy(
                    fmt::format("{}/qemu-{}-static", qgetenv("DEVICE_TOOLS").toStdString(), architecture),
                    root / "qemu");
            const Path start = writeScript(
                folder, "start",
                fmt::format("cd {} && mkdir proc sys && exec unshare --mount sh -c 'mount -t proc proc proc && mount "
                            "-t sysfs sysfs sys && "
                            "exec chroot . {} /runner/{} /runner/etscope-runner'\n",
                            shellWord(root), isOwn ? "" : "/qemu -cpu max,sme=off", runner.loader.filename().string()));
            runOnDevice({.program = {.path = program, .inputs = {barePath("int8/inputs.npz")}},
                         .folder = folder / "out",
                         .runner = start,
                         .repeats = 2});
            const Diagnosis result = checked({folder / "out"});
            QVERIFY2(result.verdict() == Verdict::Pass, headline(result).c_str());
        }
    }

    void armsKernelsAgreeAndAreNamed() {
        const TempFolder folder;
        for (const char* cpu : {"cortex-a53", "neoverse-n1"})
            QVERIFY(runOnDevice(requestToRun("small-fp16-xnnpack", folder / cpu, fmt::format("qemu:{}", cpu)))
                        ->isEmulated());
        const Diagnosis result = compared(folder / "cortex-a53", folder / "neoverse-n1");
        QVERIFY2(result.verdict() == Verdict::Pass, headline(result).c_str());
        const Table kernels = kernelTable(result, false);
        VERIFY_CONTAINS(kernels.rows.at(0)[1].text, "F32");
        VERIFY_CONTAINS(kernels.rows.at(0)[2].text, "F16");
        VERIFY_FAILS(runOnDevice(requestToRun("small", folder / "none", "qemu:z80")), "z80");
    }

    void bisectNamesWhatOldQemuGetsWrong() {
        const TempFolder folder;
        RunRequest request = requestToRun("cnn-xnnpack-int8", folder / "healthy", "qemu:max,sme=off");
        const Bisection healthy = bisectOnDevice(request, 1 << 20);
        QCOMPARE(healthy.end, Bisection::End::Clear);
        if (!healthy.analysis.diagnosis.target->capture->runFacts->machine.emulator.starts_with("QEMU 7.2"))
            QSKIP("Only QEMU 7.2 is known to have this fault.");
        request = requestToRun("cnn-xnnpack-int8", folder / "faulty", "qemu:max");
        const Bisection found = bisectOnDevice(request, 1 << 20);
        QVERIFY2(found.end == Bisection::End::Found, bisectionSentence(found).c_str());
        // It is in the kernels that use SME, and so no op that runs another may be blamed.
        for (const std::string& kernel : suspectKernels(found.analysis.diagnosis)) VERIFY_CONTAINS(kernel, "PQS8");
        QVERIFY(found.source && !found.source->module.empty());
    }
};

ETSCOPE_TEST(TestEmulated)
#include "test_emulated.moc"
