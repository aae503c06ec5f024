#include <QTest>
#include <future>

#include <fstream>
#include "core/devices/device_list.h"
#include "tests/support/command.h"
#include "tests/support/running.h"
#include "tests/support/suite.h"

using namespace etscope;
using namespace etscope::test;

/// Runs programs through ssh and adb. Those are stand-ins that start a shell here, unless tests/devices/with-servers
/// has started the real servers. Either way the device shares this machine's files, so the tests can look at what it
/// keeps.
class TestRemote : public QObject {
    Q_OBJECT

    bool hasServers() const { return qEnvironmentVariableIsSet("DEVICE_SERVERS"); }
    Path home() const { return hasServers() ? Path(qgetenv("DEVICE_SERVERS").toStdString()) : standIns_.path(); }

    /// Each file on the device, with its inode, which a file that is sent again does not keep.
    std::map<Path, FileIdentity> held() const {
        std::map<Path, FileIdentity> files;
        for (const Path& folder : foldersIn(home() / "cache/etscope")) {
            for (const Path& file : filesIn(folder)) files[file] = *mapFile(file)->identity();
        }
        return files;
    }

    /// Calls one of the scripts that act on the connection or the device.
    int cause(const char* event) const { return QProcess::execute((home() / event).c_str(), {}); }

    const TempFolder standIns_;

private Q_SLOTS:
    void initTestCase_data() {
        QTest::addColumn<QString>("device");
        QTest::newRow("ssh") << "ssh:board";
        QTest::newRow("adb") << "adb:127.0.0.1:5555";
    }

    void initTestCase() {
        if (hasServers()) return;
        for (const char* client : {"ssh", "adb"}) {
            writeScript(standIns_, client, R"sh(cd "$(dirname "$0")"
[[ $1 == devices ]] && exec printf 'List of devices attached\n127.0.0.1:5555\tdevice model:Board\nR5C\tunauthorized\n\n'
[[ $* == *board* || $* == *5555* ]] || { echo "no route to it" >&2; exit 255; }
echo "A greeting from the login shell"
XDG_CACHE_HOME=$PWD/cache sh -c "${@: -1}" | sh -c 'echo $$ >wire; exec cat'
statuses=("${PIPESTATUS[@]}")
exit $((statuses[1] == 0 ? statuses[0] : 255))
)sh");
        }
        writeScript(standIns_, "cut", "kill -KILL $(cat \"$(dirname \"$0\")/wire\")\n");
        writeScript(standIns_, "mend", "");
        createFolder(standIns_ / ".ssh");
        standIns_.write(".ssh/config", "Host board *.example # and no other\n");
        qputenv("HOME", standIns_.path().c_str());
        qputenv("PATH", QByteArray(standIns_.path().c_str()) + ":" + qgetenv("PATH"));
    }

    void init() {
        QFETCH_GLOBAL(QString, device);
        QCOMPARE(cause("mend"), 0);
        cleanDevice(device.toStdString());
        QVERIFY(!isFolder(home() / "cache/etscope"));
    }

    void itIsListed() {
        QFETCH_GLOBAL(QString, device);
        const std::vector<ListedDevice> devices = listDevices();
        const auto found = std::ranges::find(devices, device.toStdString(), &ListedDevice::name);
        QVERIFY(found != devices.end());
        QCOMPARE(found->state, device.startsWith("adb") ? ListedDevice::State::Ready : ListedDevice::State::Untried);
        QVERIFY(std::ranges::none_of(devices, [](const ListedDevice& each) { return contains(each.name, "example"); }));
    }

    void itGivesWhatThisMachineDoesAndIsSentNothingTwice() {
        QFETCH_GLOBAL(QString, device);
        const TempFolder folder;
        const Path awkward = folder / "a b'; touch $HOME `x`.bpte";
        std::filesystem::copy(capturePath("cnn-xnnpack") / "model.bpte", awkward);
        const RunRequest request{
            .program = {awkward}, .folder = folder / "there", .device = device.toStdString(), .repeats = 3};
        const CaptureHandle there = runOnDevice(request);
        QVERIFY(!there->runFacts->failure && there->timingPass);
        runOnDevice(requestToRun("cnn-xnnpack", folder / "here"));
        QCOMPARE(compared(folder / "here", folder / "there").worstSnr(), INFINITY);

        const std::map<Path, FileIdentity> before = held();
        QCOMPARE(before.size(), chooseRunner({}, ownArchitecture()).all().size() + 1);
        runOnDevice(request);
        QVERIFY(held() == before);
        for (const auto& [file, identity] : before) {
            using std::filesystem::perms;
            QCOMPARE(std::filesystem::status(file).permissions() & (perms::group_all | perms::others_all), perms::none);
            if (file.filename() == "content")
                std::fstream(file, std::ios::in | std::ios::out) << "damaged on the device";
        }
        // A file that was damaged is sent again.
        QVERIFY(!runOnDevice(request)->runFacts->failure);
        QVERIFY(!runOnDevice(requestToRun("external", folder / "weights", request.device))->runFacts->failure);
    }

    void itKeepsOnlyTheLatestPrograms() {
        QFETCH_GLOBAL(QString, device);
        const TempFolder folder;
        for (int old = 0; old < 12; ++old) {
            createFolder(home() / fmt::format("cache/etscope/etscope-file-{}", old));
            writeFile(home() / fmt::format("cache/etscope/etscope-file-{}/content", old), "old");
        }
        runOnDevice(requestToRun("small", folder.path(), device.toStdString()));
        // Eight earlier ones, this program, and the runner.
        QCOMPARE(foldersIn(home() / "cache/etscope").size(), 10U);
    }

    void nothingIsSentForAProgramThatCannotLoad() {
        QFETCH_GLOBAL(QString, device);
        const TempFolder folder;
        VERIFY_FAILS(runOnDevice(requestToRun("cnn-vulkan", folder.path(), device.toStdString())), "lacks the backend");
        QVERIFY(held().empty());
    }

    void aDeviceThatIsNotThereIsNamed() {
        QFETCH_GLOBAL(QString, device);
        const TempFolder folder;
        const std::string absent = device.startsWith("adb") ? "adb:absent" : "ssh:127.0.0.1:2223";
        VERIFY_FAILS(runOnDevice(requestToRun("small", folder.path(), absent)), absent + ": it cannot be reached: ");
    }

    void aLostConnectionKeepsWhatArrived_data() {
        QTest::addColumn<QString>("event");
        QTest::newRow("cut") << "cut";
        if (hasServers()) QTest::newRow("silent") << "silence";
    }

    void aLostConnectionKeepsWhatArrived() {
        QFETCH_GLOBAL(QString, device);
        QFETCH(QString, event);
        const TempFolder folder;
        RunRequest request = requestToRun("cnn-vulkan", folder / "out", device.toStdString());
        request.runner = faultyRunner(folder, "hang");
        auto running = std::async(std::launch::async, [&] { return runOnDevice(request); });
        const auto isGone = waitForHang(folder);
        // The records from before the op have to get through.
        QTest::qWait(500);
        QCOMPARE(cause(qPrintable(event)), 0);
        const CaptureHandle kept = running.get();
        VERIFY_CONTAINS(kept->runFacts->failure->message, "the connection was lost");
        QVERIFY(!kept->runs.at(0).tensors.empty());
        const Diagnosis result = checked({request.folder});
        QVERIFY(!result.shortfall.empty());
        QCOMPARE(std::ranges::count(result.suspects, Suspect::Basis::Stopped, &Suspect::basis), 0);
        QCOMPARE(cause("mend"), 0);
        QTRY_VERIFY_WITH_TIMEOUT(isGone(), 60'000);
    }

    void cancellingStopsTheRunnerThere() {
        QFETCH_GLOBAL(QString, device);
        const TempFolder folder;
        RunRequest request = requestToRun("cnn-vulkan", folder / "out", device.toStdString());
        request.runner = faultyRunner(folder, "hang");
        Progress progress;
        auto running = std::async(std::launch::async, [&] { return runOnDevice(request, progress); });
        const auto isGone = waitForHang(folder);
        progress.cancel();
        QVERIFY_THROWS_EXCEPTION(Cancelled, running.get());
        QTRY_VERIFY_WITH_TIMEOUT(isGone(), 30'000);
    }

    void exampleRunnerLeavesNoFilesThere() {
        QFETCH_GLOBAL(QString, device);
        const TempFolder folder;
        RunRequest request = requestToRun("cnn-fp32-one-case", folder / "out", device.toStdString());
        request.program.testCase = 0;
        const std::string start = "[[ -f ${1#--bundled_program_path=} ]] || exit 3\n";
        request.runner = writeScript(folder, "example_runner",
                                     start + fmt::format("cp {0}/etdump.etdp {0}/debug_output.bin .\n",
                                                         shellWord(capturePath("cnn-fp32-one-case"))));
        const CaptureHandle made = runOnDevice(request);
        QVERIFY(std::ranges::equal(made->runs.at(0).tensors, study("cnn-fp32-one-case")->capture->runs.back().tensors,
                                   identical));
        QCOMPARE(held().size(), 1U);

        request.runner = writeScript(folder, "example_runner", start + "echo 'it went wrong'; exit 4\n");
        VERIFY_FAILS(runOnDevice(request), "exited with 4, and said: it went wrong");
        request.runner = writeScript(
            folder, "example_runner",
            start + fmt::format("echo \"process $$ hangs\" >{}; exec sleep 600\n", shellWord(folder / "hanging")));
        request.seconds = 3;
        VERIFY_FAILS(runOnDevice(request), "was stopped after 3 s");
        const auto isGone = waitForHang(folder);
        QTRY_VERIFY_WITH_TIMEOUT(isGone(), 30'000);
        QTRY_COMPARE(foldersIn(home() / "cache/etscope").size(), 3U);
    }

    void aFullDiskThereIsSaid() {
        QFETCH_GLOBAL(QString, device);
        if (!hasServers()) QSKIP("It needs a small file system, which `make test-devices` mounts.");
        const TempFolder folder;
        QCOMPARE(cause("fill"), 0);
        VERIFY_FAILS(runOnDevice(requestToRun("small", folder.path(), device.toStdString())),
                     "The device's disk is full");
        const Path carried = carriedRunner(ownArchitecture()).parent_path();
        for (const auto& [file, identity] : held())
            QVERIFY2(contentOf(file) == contentOf(carried / file.filename()), file.c_str());
        QCOMPARE(cause("mend"), 0);
        QVERIFY(!runOnDevice(requestToRun("small", folder.path(), device.toStdString()))->runFacts->failure);
    }
};

ETSCOPE_TEST(TestRemote)
#include "test_remote.moc"
