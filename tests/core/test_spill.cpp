#include <QTest>
#include <algorithm>

#include "core/base/spill.h"
#include "core/capture/capture.h"
#include "tests/support/dump_builder.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

class TestSpill : public QObject {
    Q_OBJECT

    /// Has temporary files go to that folder while it lives.
    static auto temporaryFilesIn(const Path& folder) {
        const QByteArray before = QByteArray::fromStdString(std::filesystem::temp_directory_path().string());
        qputenv("TMPDIR", folder.c_str());
        return qScopeGuard([before] { qputenv("TMPDIR", before); });
    }

private Q_SLOTS:
    void vectorsKeepTheirContentWhileOthersComeAndGo() {
        const TempFolder folder;
        const auto restore = temporaryFilesIn(folder.path());
        Seeded random(5);
        std::map<char, SpillVector<char>> held;
        std::size_t most = 0;
        for (int turn = 0; turn < 120; ++turn) {
            const auto mark = static_cast<char>(random.between(1, 40));
            const std::string expected(held[mark].size(), mark);
            QVERIFY(std::string_view(held[mark].data(), held[mark].size()) == expected);
            const std::int64_t size = random.between(1, std::int64_t{1} << random.between(12, 22));
            held[mark] = SpillVector<char>(size, mark);
            most = std::max(most, spilledBytes());
        }
        QVERIFY(most > 0);
        QVERIFY(std::filesystem::is_empty(folder.path()));
        held.clear();
        QCOMPARE(spilledBytes(), 0U);
    }

    void theHeapTakesAllWhereNoFileCanBeMade() {
        const TempFolder folder;
        {
            const auto restore = temporaryFilesIn(folder / "missing");
            const SpillVector<char> large(2 * unspilledBytes, 'x');
            QCOMPARE(large.back(), 'x');
            QCOMPARE(spilledBytes(), 0U);
        }
        const SpillVector<char> large(2 * unspilledBytes, 'x');
        QVERIFY(spilledBytes() >= large.size());
    }

    void aCaptureBeyondTheHeapsShareIsWholeAndSharesItsShapes() {
        const TempFolder folder;
        constexpr int runCount = 50;
        DumpBuilder dump;
        for (int run = 0; run < runCount; ++run) {
            const Tensor value = floats({static_cast<float>(run), 1});
            dump.block().kernel(0, "relu.out", {value}).finishRun({value});
        }
        dump.save(folder.path());
        const SpillVector<char> heapsShare(unspilledBytes);
        CaptureHandle capture = loadCapture({folder.path()});
        QVERIFY(spilledBytes() > 0);
        QCOMPARE(std::ssize(capture->runs), runCount);
        for (int run = 0; run < runCount; ++run) {
            const Tensor& logged = capture->runs[run].tensors.at(0);
            QCOMPARE(logged.at(0), run);
            QCOMPARE(&logged.shape(), &capture->runs[0].outputs.at(0).shape());
        }
        capture.reset();
        QCOMPARE(spilledBytes(), 0U);
    }
};

ETSCOPE_TEST(TestSpill)
#include "test_spill.moc"
