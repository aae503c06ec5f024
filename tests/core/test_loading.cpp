#include "core/program/interface.h"
#include "core/program/loading.h"
#include "tests/support/bare.h"
#include "tests/support/command.h"
#include "tests/support/suite.h"
#include "tests/support/zip_builder.h"

using namespace etscope;
using namespace etscope::test;

/// Why a runtime does not load or run a program.
class TestLoading : public QObject {
    Q_OBJECT

    Findings explained(const std::string& program, const std::string& log) const {
        return explainLog(*loadCapture({barePath(program) / "model.pte"}), folder_.write("log.txt", log));
    }

    static Findings heldAgainst(const std::string& program, const Path& runtime) {
        return checkRuntimes(*loadCapture({barePath(program) / "model.pte"}), {runtime});
    }

    /// As a compiler leaves them: each name ends in a NUL.
    static std::string libraryWith(const std::vector<std::string>& names, std::string_view maker = "executorch") {
        return fmt::format("\177ELF{}{}{}{}", maker, '\0', join(names, std::string(1, '\0')), '\0');
    }

    static std::vector<std::string> needsOf(const std::string& program) {
        const CaptureHandle capture = loadCapture({barePath(program) / "model.pte"});
        std::vector<std::string> names = backendsOf(*capture->program);
        std::ranges::copy(kernelsOf(*capture->program), std::back_inserter(names));
        return names;
    }

    TempFolder folder_;

private slots:
    void realLogsNameWhatIsAtFault() {
        const Findings backend = explained("gelu", contentOf(barePath("logs/backend.txt")));
        QCOMPARE(backend.size(), 1U);
        QCOMPARE(backend[0].message, "The runtime lacks the backend VulkanBackend, which #0 calls.");
        VERIFY_CONTAINS(backend[0].fix, "-DEXECUTORCH_BUILD_VULKAN=ON");

        const Findings kernels = explained("gelu", contentOf(barePath("logs/kernel.txt")));
        VERIFY_CONTAINS(findingOf(kernels, FindingCode::MissingKernel).message,
                        "7 kernels: cortex_m::quantize_per_tensor.out,");
        VERIFY_CONTAINS(findingOf(kernels, FindingCode::LogMismatch).message, "which this program does not have");

        const Result shape = run("check &downloaded/model.pte --log &downloaded/crash.txt");
        QCOMPARE(shape.status, 1);
        VERIFY_CONTAINS(shape.out, "The app gives input 0 other sizes");
        VERIFY_CONTAINS(shape.out, "but received (1, 3, 64, 64)");
    }

    void eachMessageAndCodeIsExplained_data() {
        QTest::addColumn<QString>("log");
        QTest::addColumn<QString>("code");
        QTest::addColumn<QString>("part");
        const QString logcat = "12-31 10:00:00.123  4321  4350 E ExecuTorch: ";
        const QString console = "E 00:00:00.001234 executorch:method.cpp:1] ";
        const auto row = [](const char* name, const QString& log, const char* code, const char* part) {
            QTest::newRow(name) << log << code << part;
        };
        row("kernel", logcat + "Missing operator: [3] llama::custom_sdpa.out", "missing-kernel", "KERNELS_LLM");
        row("dtype", console + "Input 1 has unexpected scalar type: expected Long but was Int.", "input-dtype",
            "Input 1 of forward is int64[1]");
        row("count", console + "Input 1 has not been set.", "input-count", "takes 2 inputs");
        row("bound",
            logcat + "Attempted to resize a bounded tensor with a maximum capacity of 31 elements to 40 elements.\n" +
                logcat + "Error resizing tensor at input 0",
            "input-shape", "int64 up to [1, 31]");
        row("failed",
            console + "Check failed (index < size): out of range\n" + console +
                "KernelCall failed at instruction 0:1 in operator quantized_decomposed::embedding_4bit.dtype_out: 0x12",
            "op-failed", "#1 quantized_decomposed::embedding_4bit.dtype_out of forward failed");
        row("delegate", logcat + "CALL_DELEGATE execute failed at instruction 82: 0x1", "op-failed",
            "It holds choose_qparams_affine");
        row("method", console + "No method named 'encode' in program", "missing-method", "This program has: forward");
        row("data", "RuntimeError: Failed to load method forward, error: 0x2: external_data_map is null",
            "missing-weights", ".ptd");
        row("0x10", "ExecutorchRuntimeException: [ExecuTorch Error 0x10] Operation not supported", "input-shape",
            "As a guess");
        row("0x12", "RuntimeError: method->set_inputs() for method 'forward' failed with error 0x12", "input-dtype",
            "As a guess");
        row("0x14", "RuntimeError: loading method forward failed with error 0x14", "missing-kernel",
            "one or more of 2 kernels: llama::");
        row("0x20", "Error Domain=org.pytorch.executorch.error Code=32", "missing-backend",
            "As a guess, the runtime lacks the backend XnnpackBackend");
        row("0x23", "RuntimeError: Failed to load program, error: 0x:23", "invalid-program", "This file is whole");
        row("others", "12-31 10:00:00.123  99  99 E Bluetooth: connect failed with error 0x20", "runtime-clear",
            "no error of");
    }
    void eachMessageAndCodeIsExplained() {
        QFETCH(QString, log);
        QFETCH(QString, code);
        QFETCH(QString, part);
        const Findings findings = explained("llama", log.toStdString() + "\n");
        QCOMPARE(nameOf(findings.at(0).code), code.toStdString());
        VERIFY_CONTAINS(findings[0].message + findings[0].fix, part.toStdString());
        QCOMPARE(countOf(findings, FindingCode::LogMismatch), 0);
    }

    void aRuntimeIsHeldToEveryName() {
        const std::vector<std::string> all = needsOf("llama");
        QCOMPARE(heldAgainst("llama", folder_.write("libfull.so", libraryWith(all))).at(0).code,
                 FindingCode::RuntimeClear);
        for (const std::string& name : all) {
            std::vector<std::string> fewer = all;
            // A longer name is another kernel's.
            std::ranges::replace(fewer, name, name + "_backward");
            const Findings findings = heldAgainst("llama", folder_.write("libfewer.so", libraryWith(fewer)));
            QCOMPARE(findings.size(), 1U);
            QCOMPARE(findings[0].severity, Severity::Error);
            VERIFY_CONTAINS(findings[0].message, name);
            VERIFY_CONTAINS(findings[0].message, "As inferred");
        }
    }

    void eachProcessorOfAPackageCountsByItself() {
        const std::vector<std::string> all = needsOf("gelu");
        const Path package = folder_.write("app.apk", zipOf({{"classes.dex", "VulkanBackend"},
                                                             {"lib/arm64-v8a/libexecutorch.so", libraryWith(all)},
                                                             {"lib/x86_64/libexecutorch.so", libraryWith({})},
                                                             {"lib/x86_64/libtorch.so", libraryWith(all, "pytorch")}}));
        const Findings findings = heldAgainst("gelu", package);
        QCOMPARE(findings.size(), 1U);
        VERIFY_CONTAINS(findings[0].message, "the runtime for x86_64 lacks the backend VulkanBackend");
    }

    void librariesOfAFolderAddUp() {
        const TempFolder libraries;
        int number = 0;
        for (const std::string& name : needsOf("llama"))
            libraries.write(fmt::format("lib{}.so", number++), libraryWith({name}));
        QCOMPARE(heldAgainst("llama", libraries.path()).at(0).code, FindingCode::RuntimeClear);
        VERIFY_FAILS(heldAgainst("llama", barePath("logs")), "logs: it is no library of ExecuTorch");
    }
};

ETSCOPE_TEST(TestLoading)
#include "test_loading.moc"
