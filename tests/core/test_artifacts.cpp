#include <QTest>
#include "core/backends/artifacts.h"
#include "core/capture/backend_events.h"
#include "core/formats/gpu/vulkan.h"
#include "core/report/artifact_report.h"
#include "tests/support/command.h"
#include "tests/support/dump_builder.h"
#include "tests/support/examined.h"
#include "tests/support/expect.h"
#include "tests/support/program_builder.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"

using namespace etscope;
using namespace etscope::test;

namespace {

const Artifact& itemOf(const Artifacts& artifacts, std::string_view kind) {
    const auto found = std::ranges::find(artifacts.items, kind, &Artifact::kind);
    if (found == artifacts.items.end()) qFatal("there is no artifact of the kind %s", std::string(kind).c_str());
    return *found;
}

/// "tosa exact, tosa-debug exact", sorted.
QString linksOf(const Artifacts& artifacts, int instruction, int method = 0) {
    QStringList words;
    for (const ArtifactLink* link : artifacts.linksOf(method, instruction))
        words << (artifacts.items[link->artifact].kind + (link->exact ? " exact" : " inferred")).c_str();
    words.sort();
    return words.join(", ");
}

/// The cells of one column that are not empty.
QString column(const Section& section, const std::string& title) {
    const auto titles = section.table.titles();
    QStringList cells;
    for (const auto& row : section.table.rows)
        cells << row.at(std::ranges::find(titles, title) - titles.begin()).text.c_str();
    cells.removeAll("");
    return cells.join(' ');
}

Artifacts artifactsOf(const Path& path, const ArtifactOptions& options = {}) {
    return findArtifacts(*loadCapture({path}), options);
}

/// A dump of one delegate call in each run, with whatever `inside` adds to the first.
template <typename Inside>
Artifacts ofOneCall(Inside inside) {
    const TempFolder folder;
    DumpBuilder dump;
    inside(dump.block());
    dump.span("DELEGATE_CALL", 0, 1000, 9000).span("Method::execute", noInstruction, 900, 9100).save(folder.path());
    return artifactsOf(folder.path());
}

}  // namespace

class TestArtifacts : public QObject {
    Q_OBJECT

private slots:
    void joinsEachPartitionToItsOwnFiles() {
        const Artifacts found = artifactsOf(dataPath("arm/u55"));
        QCOMPARE(linksOf(found, 5),
                 "ethos-u-stream exact, tosa exact, tosa exact, tosa-debug exact, vela-database exact, "
                 "vela-layers exact, vela-output exact, vela-summary exact");
        QCOMPARE(linksOf(found, 1), "ethos-u-stream exact, tosa inferred");
        QCOMPARE(linksOf(found, 3), "");
        QCOMPARE(findingOf(found.findings, FindingCode::ArtifactsOverwritten).instruction, 1);
        // Both partitions have an operator of this name, and debug.json is about the later one.
        for (const ArtifactLink* link : found.linksOf(0, 1)) {
            if (found.items[link->artifact].kind == "tosa")
                QCOMPARE(column(found.items[link->artifact].sections[0], "module"), "");
        }
    }

    void givesCyclesAndSourceByLayer() {
        const Artifacts found = artifactsOf(dataPath("arm/u55"));
        const Section& layers = itemOf(found, "vela-layers").sections[0];
        double cycles = 0;
        for (const QString& cell : column(layers, "cycles").split(' ')) cycles += cell.toDouble();
        QCOMPARE(cycles, itemOf(found, "vela-summary").as<VelaSummary>()->cycles);
        const auto depthwise =
            std::ranges::find_if(layers.table.rows, [](const auto& row) { return row[0].text == "DepthwiseConv2D"; });
        VERIFY_CONTAINS(join(depthwise->texts(), " "), "block2.depthwise models.py:18");
        QVERIFY(!column(layers, "link").contains("inferred"));
    }

    void recordsInsideTheOperatorsSurviveALaterPartition() {
        const Artifacts found = artifactsOf(dataPath("arm/u85"));
        const Section& operators = found.items[found.linksOf(0, 1).back()->artifact].sections[0];
        QVERIFY(column(operators, "operator").startsWith("TRANSPOSE CONV2D RESCALE"));
        QVERIFY(column(operators, "module").contains("block1.depthwise"));
    }

    void leavesOutAnotherCapturesSubfolder() {
        const TempFolder folder(capturePath("small"));
        createFolder(folder / "other");
        folder.write("other/gpu.csv", contentOf(dataPath("traces/nsight-trace.csv")));
        QCOMPARE(artifactsOf(folder.path()).items.size(), 1U);
        folder.write("other/etdump.bin", contentOf(folder / "etdump.etdp"));
        QVERIFY(artifactsOf(folder.path()).items.empty());
    }

    void findsTheFolderThatTheCompileSpecNames() {
        const TempFolder folder(dataPath("arm/u85"));
        createFolder(folder / "run");
        folder.rename("model.pte", "run/model.pte");
        QVERIFY(linksOf(artifactsOf(folder / "run"), 5).contains("vela-output exact"));
        folder.rename("intermediates", "other");
        QCOMPARE(linksOf(artifactsOf(folder / "run"), 5), "ethos-u-stream exact");
        QVERIFY(linksOf(findArtifacts(*loadCapture({.path = folder / "run", .artifacts = {folder / "other"}})), 5)
                    .contains("vela-output exact"));
    }

    void neverLinksAnotherExportsVelaFiles() {
        const TempFolder folder(dataPath("arm/u85"));
        folder.write("model.pte", contentOf(dataPath("arm/u55/model.pte")));
        const Artifacts found = artifactsOf(folder.path());
        QVERIFY(!linksOf(found, 5).contains("vela") && !linksOf(found, 5).contains("tosa exact"));
        QCOMPARE(countOf(found.findings, FindingCode::ArtifactsMismatch), 2);
    }

    void neverLinksATableThatAnEarlierRunLeft() {
        for (const auto& [name, kind] :
             {std::pair("out_per-layer.csv", "vela-layers"), {"out_debug.xml", "vela-database"}}) {
            const TempFolder folder(dataPath("arm/u55"));
            const std::string file = std::string("intermediates/output/") + name;
            folder.write(file, contentOf(dataPath("arm/u85/" + file)));
            const Artifacts found = artifactsOf(folder.path());
            QVERIFY(!linksOf(found, 5).contains(kind) && linksOf(found, 5).count("vela-") == 3);
            VERIFY_CONTAINS(findingOf(found.findings, FindingCode::ArtifactsMismatch).message, name);
            QCOMPARE(std::ranges::count(found.items, "25 layers, 9483 cycles estimated", &Artifact::summary), 1);
        }
        QCOMPARE(countOf(artifactsOf(dataPath("arm/u85")).findings, FindingCode::ArtifactsMismatch), 0);
    }

    void warnsWhereTosaPartitionsShareTheirRecords() {
        const TempFolder folder(dataPath("arm/u55/intermediates"));
        MethodBuilder method;
        const Tensor layout(DType::Int8, {1});
        for (const Path& path : filesIn(folder.path())) {
            if (!path.filename().string().starts_with("output_tag")) continue;
            method.delegate("TOSABackend", {method.planned(layout), method.planned(layout)}, contentOf(path));
        }
        folder.write("model.pte", buildProgram({method}));
        const Artifacts found = artifactsOf(folder.path());
        const int loser = findingOf(found.findings, FindingCode::ArtifactsOverwritten).instruction.value();
        QVERIFY(!linksOf(found, loser).contains("tosa-debug") &&
                linksOf(found, 1 - loser).contains("tosa-debug exact"));
        QCOMPARE(countOf(found.findings, FindingCode::ArtifactsOverwritten), 1);
        QVERIFY(!column(itemOf(found, "tosa-debug").sections[0], "from").contains("schema"));
    }

    void comparesVelaByLayer() {
        const std::vector<VelaLayer> before = {
            {"Conv2D", "Conv2D", "a", false, 100}, {"Add", "Add", "#1", false, 10}, {"Mul", "Mul", "m", false, 5}};
        const std::vector<VelaLayer> after = {{"Add", "Add", "#7", true, {}}, {"Conv2D", "Conv2D", "a", false, 130}};
        const Section section = compareVelaLayers(before, after);
        QCOMPARE(column(section, "change"), "+30");
        QCOMPARE(column(section, "runs on"), "NPU to CPU");
        QCOMPARE(column(section, "paired by"), "order (inferred) name reference only");
        VERIFY_CONTAINS(run("artifacts %arm/u55 %arm/u85").out, "In all, 9483 against");
    }

    void readsTheOldCompilersTableAndCpuFallbacks() {
        const auto old = readVelaLayers(
            "TFLite_operator,NNG Operator,SRAM Usage,Peak%,Op Cycles,Network%,NPU,SRAM AC,DRAM AC,OnFlash AC,"
            "OffFlash AC,MAC Count,Network%,Util%,Name\nCONV_2D,Conv2DBias,64,1,200.0,1,1,0,0,0,0,9,1,NaN,a,b\n");
        QCOMPARE(std::tie(old.at(0).original, old[0].name, old[0].cycles, old[0].stagingBytes),
                 std::tuple("CONV_2D", "a,b", 200.0, 64.0));
        const TempFolder folder;
        const Path table =
            folder.write("x.csv", replaced(contentOf(dataPath("arm/u55/intermediates/output/out_per-layer.csv")),
                                           "DepthwiseConv2D,NPU", "DepthwiseConv2D,CPU"));
        VERIFY_CONTAINS(readArtifacts({table}).items.at(0).summary, "on the CPU: DepthwiseConv2D");
    }

    void timesLayersFromThePmuTrace() {
        const TempFolder folder;
        folder.write("pmu.json", contentOf(dataPath("traces/pmu.json")));
        folder.write(
            "out_debug.xml",
            "<debug source='x'><table name='perf'>id,source_id,name,op_cycles\n7,1,a,3\n8,2,b,4</table>"
            "<table name='group'>id,group_id\n9,8</table><table name='queue'>offset,optimised_id,scheduled_id\n"
            "256,1,7\n464,2,8\n600,3,9</table></debug>");
        QCOMPARE(column(itemOf(readArtifacts({folder.path()}), "vela-database").sections[0], "simulated"), "30 60");
        // A later inference adds nothing to the last layer, and a trace that ends within that gives it no time.
        const std::string trace = contentOf(folder / "pmu.json");
        for (const auto& [text, times] : {std::pair(replaced(trace, "}}\n]", "}}, {\"ts\": 9000}]"), "30 60"),
                                          {replaced(trace, "900", "150"), "30"}}) {
            folder.write("pmu.json", text);
            QCOMPARE(column(itemOf(readArtifacts({folder.path()}), "vela-database").sections[0], "simulated"), times);
        }
    }

    void linksAPmuTraceOnlyToALonePartition() {
        const TempFolder folder(dataPath("arm/u55"));
        folder.write("pmu.json", contentOf(dataPath("traces/pmu.json")));
        QVERIFY(!linksOf(artifactsOf(folder.path()), 5).contains("pmu-trace"));
        folder.remove("intermediates/output_tag1_TOSA-1.0+INT+int16+int4+u55.tosa");
        QVERIFY(linksOf(artifactsOf(folder.path()), 5).contains("pmu-trace inferred"));
    }

    void readsVgf() {
        std::string file = "VGF1" + std::string(140, '\0');
        file[9] = 4;
        file[16] = '\x80';
        file[24] = 16;
        const TempFolder folder;
        QCOMPARE(column(readArtifacts({folder.write("a.vgf", file)}).items.at(0).sections[0], "bytes"), "16 0 0 0");
        VERIFY_CONTAINS(readArtifacts({folder.write("a.vgf", file.substr(0, 140))}).items.at(0).problem,
                        "cut short within its modules");
        const Artifacts found = ofOneCall([](DumpBuilder& dump) {
            dump.backendSpan("VGF_NEURAL_STATISTICS", 0, 2000, 2001,
                             "{\"schema\": \"executorch.vgf.neural_statistics\", \"available\": true, \"segments\": "
                             "[{\"segment_id\": 0, \"statistics_info\": {\"available\": true, \"size\": 48}, "
                             "\"debug_database\": {\"reason\": \"off\"}}]}");
        });
        QCOMPARE(column(found.items.at(0).sections.at(0), "bytes"), "48");
    }

    void linksVulkanDispatchesToGraphOpsAndShaders() {
        const TempFolder checkout;
        checkout.write("conv.glsl", "void main() {}\n");
        checkout.write("pointwise.glsl", "\n");
        checkout.write(
            "all.yaml",
            "conv:\n  shader_variants: [{NAME: conv2d}]\npointwise:\n  shader_variants: [{NAME: conv2d_pw}]\n");
        const Artifacts found = artifactsOf(capturePath("cnn-vulkan"), {checkout.path()});
        const Section& dispatches = itemOf(found, "backend-events").sections[0];
        QCOMPARE(column(dispatches, "module"),
                 "stem block1.expand block1.depthwise block1.project block1 widen block2.expand block2.depthwise "
                 "block2.project block2");
        QCOMPARE(column(dispatches, "node"), "0 1 2 3 4 5 6 7 8 9 10");
        QVERIFY(!column(dispatches, "link").contains("exact"));  // the record's own map names another graph's handles
        QVERIFY(column(dispatches, "template").startsWith("conv.glsl pointwise.glsl conv.glsl pointwise.glsl"));
        QCOMPARE(itemOf(found, "shader").text, "void main() {}\n");
    }

    void readsEveryReleasesVulkanNames() {
        QCOMPARE(readVulkanDispatch("binary_add_float_12", "")->node, 12);
        const std::array<std::uint32_t, 6> sizes = {16, 16, 2, 8, 4, 2};
        const auto sized = readVulkanDispatch("binary_add_float_12", {reinterpret_cast<const char*>(sizes.data()), 24});
        QVERIFY(!sized->node && sized->index == 12 && sized->shader == "binary_add_float" &&
                sized->localSize == Shape({8, 4, 2}));
        QCOMPARE(eventLabel("{Blit_Float_to_Float, \"dispatch_id\": 3}"), "Blit_Float_to_Float");
        const std::string op =
            "{\"operator\": {\"name\": \"aten.clamp.default\", \"delegate_node_id\": 4, \"args\": [{\"value\": -inf}, "
            "{\"sizes\": [2, 3]}]}, ";
        const auto current = readVulkanDispatch(op + "\"kernel_name\": \"clamp\", \"dispatch_id\": 1}", "");
        QVERIFY(current->node == 4 && current->outputShape == Shape({2, 3}));
        QCOMPARE(readVulkanDispatch(op + "\"kernel_name\": \"image_to_nchw_float\", \"dispatch_id\": 2}", "")->op, "");
        QVERIFY(!readVulkanDispatch("ETVK_EXECUTE", ""));
    }

    void eachBackendsEventsKeepTheirMeaning() {
        VERIFY_CONTAINS(itemOf(artifactsOf(capturePath("cnn-xnnpack")), "backend-events").sections[0].note,
                        "Starts are made up");
        const Artifacts qnn = ofOneCall([](DumpBuilder& dump) {
            dump.backendSpan("conv:OpId_3 (cycles)", 0, 0, 123456).backendSpan("RPC (us)", 0, 0, 77);
        });
        QCOMPARE(qnn.items.at(0).summary, "2 counters");
        QCOMPARE(column(qnn.items[0].sections[0], "median"), "123456 77");
        const Artifacts coreMl = ofOneCall([](DumpBuilder& dump) {
            dump.backendSpan("var_1:conv", 0, 2000, 3500, "{\"preferredComputeUnit\": \"NE\"}");
        });
        QCOMPARE(coreMl.items.at(0).sections[0].title, "Estimates");
        QCOMPARE(column(coreMl.items[0].sections[0], "unit"), "NE");
    }

    void comparesWhatBackendsLoggedByName() {
        const TempFolder a, b;
        DumpBuilder()
            .block()
            .tensor(0, floats({1, 2}), "x@0")
            .tensor(0, floats({3, 4}), "y@0")
            .delegate(0, {floats({1})})
            .finishRun({floats({1})})
            .save(a.path());
        DumpBuilder()
            .block()
            .tensor(0, floats({3, 5}), "output_y@0")
            .tensor(0, floats({1, 2}), "x_0")
            .tensor(0, floats({0}), "z@0")
            .delegate(0, {floats({1})})
            .finishRun({floats({1})})
            .save(b.path());
        const Diagnosis result = compare(openStudy({a.path()}), openStudy({b.path()}));
        VERIFY_CONTAINS(findingOf(result.findings, FindingCode::UnmatchedBackendTensors).message, "logged: z@0.");
        const auto& pairs = result.backendTensors;
        QCOMPARE(pairs.size(), 2U);
        QVERIFY(pairs[0].name == "output_y@0" && pairs[0].tensors.diff.maxAbs == 1 &&
                pairs[1].tensors.diff.maxAbs == 0);
    }

    void readsProfilerTables() {
        const auto read = [](const char* name) {
            return readArtifacts({dataPath(std::string("traces/") + name)}).items.at(0);
        };
        QCOMPARE(column(read("rocprof-v1.csv").sections[0], "total"), "7 ns 3 ns");  // the times are beyond 2^53
        QCOMPARE(column(read("rocprof-v3.csv").sections[0], "grid"), "512×2×1 32×1×1");
        QCOMPARE(read("nsight-trace.csv").summary, "4 kernel launches, 1 memory operation on Example GPU (0)");
        QCOMPARE(column(read("nsight-summary.csv").sections[0], "total"), "62.5 µs 22 µs");
        const JsonDocument ops = json("ops %traces/nsight-trace.csv");
        QCOMPARE(ops.root()["ops"].items().at(1)["name"].text(), "scale");
        QCOMPARE(ops.root()["ops"].items()[1]["mean"].number(), 31000);
        QCOMPARE(
            readGpuTable(
                "Dispatch_Id,Kernel_Name,Counter_Name,Start_Timestamp,End_Timestamp\n1,k,A,1,5\n1,k,B,1,5\n2,k,A,6,9\n")
                .spans.size(),
            2U);
    }

    void linksKinetoByOpAndShape() {
        const TempFolder folder(capturePath("small"));
        const std::string trace = contentOf(dataPath("traces/kineto.json"));
        folder.write("trace.json", trace);
        const Artifacts found = artifactsOf(folder.path());
        QCOMPARE(linksOf(found, 2), "kineto inferred");
        QCOMPARE(column(found.linksOf(0, 2)[0]->sections[0], "name"), "conv_kernel_2");
        QCOMPARE(linksOf(found, 6), "");
        folder.write("trace.json", replaced(trace, "[1, 2, 6, 6]", "[1, 2, 7, 7]"));
        // The clamps still fit, but with other convolutions it is another model.
        const Artifacts other = artifactsOf(folder.path());
        QVERIFY(other.links.empty() && countOf(other.findings, FindingCode::UnlinkedArtifacts) == 1);
    }

    void linksBurstsOnlyIfOneOffsetFits() {
        for (const std::uint64_t second : {300'000, 900'000}) {
            const TempFolder folder;
            DumpBuilder dump;
            for (const std::uint64_t start : {std::uint64_t{100'000}, second})
                dump.block()
                    .span("DELEGATE_CALL", 0, start, start + 60'000)
                    .span("Method::execute", noInstruction, start, start + 61'000);
            dump.save(folder.path());
            folder.write("gpu.csv", contentOf(dataPath("traces/nsight-trace.csv")));
            const Artifacts found = artifactsOf(folder.path());
            QCOMPARE(linksOf(found, 0, -1), second == 300'000 ? "nsight inferred" : "");
            QCOMPARE(found.kernels.size(), second == 300'000 ? 5U : 0U);
            for (const PlacedKernel& kernel : found.kernels)
                QVERIFY(kernel.start >= 1e5 + 2e5 * kernel.run && kernel.end <= 1.6e5 + 2e5 * kernel.run);
        }
    }

    void linksNoBurstsToABackendThatLogsItsOwnEvents() {
        for (const bool logs : {false, true}) {
            const TempFolder folder;
            DumpBuilder dump;
            if (dump.block(); logs) dump.backendSpan("Add (ND) #1", 0, 2000, 3000);
            dump.span("DELEGATE_CALL", 0, 1000, 900'000)
                .span("Method::execute", noInstruction, 900, 901'000)
                .save(folder.path());
            folder.write("gpu.csv", contentOf(dataPath("traces/nsight-trace.csv")));
            QCOMPARE(artifactsOf(folder.path()).kernels.empty(), logs);
        }
    }

    void tablesSurviveHowTheyAreSaved() {
        const TempFolder folder;
        for (const char* name :
             {"traces/nsight-summary.csv", "traces/rocprof-v3.csv", "arm/u55/intermediates/output/out_per-layer.csv"}) {
            const std::string plain = replaced(contentOf(dataPath(name)), "\r", "");
            const auto figures = [&](const std::string& text) {
                const Artifact item = readArtifacts({folder.write("a.csv", text)}).items.at(0);
                return item.problem.empty() ? lowerCase(item.summary + item.sections[0].table.text()) : item.problem;
            };
            std::string wide = "\xff\xfe";
            for (const char letter : plain) wide += {letter, '\0'};
            std::string progress;
            for (int done = 1; done <= 100; ++done) progress += fmt::format("\rExporting 5000 events: [{}%]", done);
            for (const std::string& variant :
                 {"\xef\xbb\xbf" + plain, replaced(plain, "\n", "\r\n"), replaced(plain, "\n", "\r\r\n"),
                  replaced(plain, ",", ";"), lowerCase(plain), "Report, of today\n\n" + plain + "\n\n",
                  fmt::format("{}\n{}", progress, plain), wide})
                QCOMPARE(figures(variant), figures(plain));
        }
        VERIFY_FAILS(readVelaLayers("NNG Operator;Op Cycles;Peak%;Name\nAdd;1.376;8,5;a\n"),
                     "a point among decimal commas");
        QCOMPARE(readVelaLayers("Name,NNG Operator,Op Cycles\n#460,Add,3\n胺江孵含,Add,4\nTotal,,7\n").size(), 2U);
        VERIFY_FAILS(readGpuTable("Name;Calls;TotalDurationNs\nk;2;1,234\n"), "line 2, TotalDurationNs is \"1,234\"");
        VERIFY_FAILS(readGpuTable("Name,Calls,TotalDurationNs\nk,2,3.6E+15\n"), "a spreadsheet has rounded");
    }

    void aFailureNamesTheFilesThatBearOnIt() {
        const TempFolder checkout;
        checkout.write("conv2d.glsl", "\n");
        const std::string shader = (checkout / "conv2d.glsl").string();
        VERIFY_CONTAINS(run("compare @cnn-fp32 @cnn-vulkan-fp16 --preset backend --executorch", checkout.path()).out,
                        shader);
        VERIFY_CONTAINS(run("verify @cnn-vulkan-fp16 --preset backend --executorch", checkout.path()).out, shader);
        QVERIFY(!contains(run("compare @cnn-fp32 @cnn-vulkan --executorch", checkout.path()).out, shader));
    }

    void aDamagedFileLeavesTheRestUsable() {
        const TempFolder folder(dataPath("arm/u55"));
        folder.cut("intermediates/debug.json", 5000);
        const Result result = run("artifacts", folder.path());
        QCOMPARE(result.status, 2);
        VERIFY_CONTAINS(result.err, "debug.json: line");
        VERIFY_CONTAINS(result.out, "9483 cycles");
    }
};

ETSCOPE_TEST(TestArtifacts)
#include "test_artifacts.moc"
