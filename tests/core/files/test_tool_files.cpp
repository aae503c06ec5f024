// What other tools print or write, where that is no dump and no trace.
#include <QTest>

#include "core/backends/lookup.h"
#include "core/compare/comparison.h"
#include "tests/support/data.h"
#include "tests/support/examined.h"
#include "tests/support/expect.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

std::string printedOutputsOf(const Capture& capture) {
    std::string log = "I [executorch:arm_executor_runner.cpp:1] Printing outputs.\r\n";
    for (const Run& each : capture.runs) {
        for (std::size_t slot = 0; slot < each.outputs.size(); ++slot) {
            for (std::int64_t i = 0; i < each.outputs[slot].count(); ++i)
                log += fmt::format("Output[{}][{}]: (float) {:f}\r\n", slot, i, each.outputs[slot].at(i));
        }
    }
    return log;
}

std::string rowStarting(const Section& section, std::string_view first) {
    for (const TableRow& row : section.table.rows) {
        if (row[0].text == first) return join(row.texts(), "|");
    }
    return {};
}

}  // namespace

class TestToolFiles : public QObject {
    Q_OBJECT

private slots:
    void printedOutputsAreASide() {
        const StudyHandle reference = study("cnn-fp32");
        const TempFolder folder;
        const auto verdictOn = [&](const std::string& log) {
            return compare(reference, openSide({folder.write("uart.log", log)}, capturePath("cnn-fp32")),
                           {{.rtol = 0, .atol = 0}})
                .verdict();
        };
        const std::string log = printedOutputsOf(*reference->capture);
        QCOMPARE(verdictOn(log), Verdict::Pass);
        const double value = reference->capture->runs[0].outputs[0].at(3);
        QCOMPARE(verdictOn(replaced(log, fmt::format("{:f}", value), fmt::format("{:f}", value + 2e-6))),
                 Verdict::Fail);
        VERIFY_FAILS(verdictOn(replaced(log, "Output[0][4]", "lost")), "line 7 should give element 4 of output 0");
        VERIFY_FAILS(verdictOn(log.substr(0, log.size() - 5)), "should give element");
    }

    void velasPrintedSummaryComparesWithItsFile() {
        const Artifacts file =
            readArtifacts({dataPath("arm/u55/intermediates/output/out_summary_Ethos_U55_High_End_Embedded.csv")});
        const Artifacts log = readArtifacts({dataPath("arm/vela-u55-256.log")});
        VERIFY_CONTAINS(log.items.at(0).summary, "Ethos_U55_256, Shared_Sram, 6932 cycles");
        const Section section = compareVelaFiles(file, log).at(0);
        VERIFY_CONTAINS(rowStarting(section, "cycles_total"), "|6932|-");
        QCOMPARE(rowStarting(section, "nn_macs"), "nn_macs|106988|106988|");
    }

    void readsSummariesAndCounters() {
        const TempFolder folder;
        const auto lastTable = [&](const std::string& text) {
            return readArtifacts({folder.write("gpu.csv", text)}).items.at(0).sections.back();
        };
        QCOMPARE(rowStarting(lastTable("Time (%),Total Time (us),Num Calls,Avg (us),Name\n100.0,30,3,10,cudaMalloc\n"),
                             "cudaMalloc"),
                 "cudaMalloc|3|30 µs|10 µs");
        QCOMPARE(
            rowStarting(
                lastTable(
                    "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n1,add,SQ_WAVES,1.6e1\n2,add,SQ_WAVES,32\n"),
                "add"),
            "add|SQ_WAVES|2|24|48");
        QCOMPARE(
            rowStarting(lastTable("Index,KernelName,gpu-id,grd,wgr,sig,obj,Wavefronts\n0,add,0,64,64,0x0,0x7f,5\n"),
                        "add"),
            "add|Wavefronts|1|5|5");
        VERIFY_CONTAINS(
            readArtifacts({folder.write("gpu.csv", "Total Time (ps),Instances,Name\n1,1,add\n")}).items.at(0).problem,
            "unknown time unit ps");
    }

    void aTraceOfTheCpuAloneIsLinked() {
        const TempFolder folder(capturePath("small"));
        folder.write("trace.json", replaced(contentOf(dataPath("traces/kineto.json")), "\"kernel\"", "\"other\""));
        const Artifacts found = findArtifacts(*loadCapture({folder.path()}));
        QVERIFY(!rowStarting(found.linksOf(0, 2).at(0)->sections.at(0), "aten::convolution").empty());
    }
};

ETSCOPE_TEST(TestToolFiles)
#include "test_tool_files.moc"
