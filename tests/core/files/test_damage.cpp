#include <QTest>
#include <random>

#include "core/compare/comparison.h"
#include "core/health/health.h"
#include "core/report/json_report.h"
#include "tests/support/data.h"
#include "tests/support/examined.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/turns.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// Small changes to aligned bytes mostly pass the verifier, and so reach the analyses.
std::string damaged(std::string content, std::mt19937& random) {
    if (random() % 10 == 0) return content.substr(0, random() % content.size());
    for (auto count = 1 + random() % 3; count > 0; --count) {
        const std::size_t at = random() % content.size();
        char& low = content[at / 4 * 4];
        switch (random() % 4) {
        case 0: content[at] = static_cast<char>(random()); break;
        case 1: low = static_cast<char>(random() % 12); break;
        case 2: ++low; break;
        default: --low;
        }
    }
    return content;
}

}  // namespace

class TestDamage : public QObject {
    Q_OBJECT

private slots:
    void throwsOnlyErrors_data() {
        QTest::addColumn<int>("rounds");
        for (const char* name : {"branch", "loop", "kv-cache", "external", "per-channel", "oddities"})
            QTest::newRow(name) << turns(200);
        QTest::newRow("cnn-xnnpack") << turns(15);
    }

    void throwsOnlyErrors() {
        QFETCH(int, rounds);
        const Path source = capturePath(QTest::currentDataTag());
        const StudyHandle clean = openStudy({source});
        int analysed = 0;
        for (const auto& part : clean->capture->files.listed()) {
            const TempFolder folder(source);
            const std::string name = part.second.filename().string();
            const std::string content = contentOf(part.second);
            for (int seed = 0; seed < rounds; ++seed) {
                std::mt19937 random(seed);
                folder.write(name, damaged(content, random));
                try {
                    StudyHandle broken;
                    errorOf([&] { broken = openStudy({folder.path()}); });
                    if (!broken) continue;
                    infoJson(infoOf(broken));
                    errorOf([&] { diagnosisJson(seed % 2 ? compare(clean, broken) : compare(broken, clean)); });
                    errorOf([&] { diagnosisJson(verify(broken)); });
                    errorOf([&] {
                        diagnosisJson(replay(broken));
                        ++analysed;
                    });
                } catch (const std::exception& error) {
                    QFAIL(fmt::format("{}, seed {}: {}", name, seed, error.what()).c_str());
                }
            }
        }
        QVERIFY(analysed > rounds);
    }
};

ETSCOPE_TEST(TestDamage)
#include "test_damage.moc"
