#include <QTest>

#include "core/formats/json.h"
#include "core/formats/pickle.h"
#include "core/formats/torch_save.h"
#include "tests/support/data.h"
#include "tests/support/expect.h"
#include "tests/support/temp_folder.h"
#include "tests/support/zip_builder.h"

using namespace etscope;
using namespace etscope::test;
using namespace std::string_literals;

namespace {

using Entries = std::map<std::string, std::string>;

std::shared_ptr<Record> recordOf(Entries entries) {
    entries["ETRECORD_V0"];
    const auto file = std::make_shared<const std::string>(zipOf({entries.begin(), entries.end()}));
    return std::make_shared<Record>(asBytes(*file), file);
}

NamedTensors torchLoad(const std::string& pickle) {
    return readTorchSave(asBytes(zipOf({{"a/data.pkl", pickle}, {"a/data/0", "\1\2\3\4\5"}})));
}

/// {"w": a transposed uint8[2, 2] that starts `offset` elements into its storage}.
std::string savedTensor(char offset) {
    return "\x80\2}U\1wctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nByteStorage\nU\0010U\3cpuK\5tQK"s +
           offset + "K\2K\2\x86K\1K\2\x86\x89}tRs.";
}

}  // namespace

class TestRecord : public QObject {
    Q_OBJECT

private slots:
    void readsBothDialects() {
        for (const auto& [entry, file] : {std::pair("edge_dialect_exported_program/forward", "graphs/current.json"),
                                          {"edge_dialect_exported_program", "graphs/oldest.json"}}) {
            const auto graph = recordOf({{entry, contentOf(dataPath(file))}})->graph("decode");
            const ExportNode& node = graph->nodes.at(0);
            QVERIFY(node.op == "aten::mul.Tensor" && node.handle == 3 && node.source.module == "block.fc");
            QCOMPARE(node.source.userFrame()->location(), "m.py:7");
            QVERIFY(node.arguments.at(0).tensors == graph->inputs && graph->inputs.at(0) == "x");
            QVERIFY(std::get<double>(node.arguments.at(1).literal) == -INFINITY);
            QVERIFY(node.outputs == graph->outputs);
            QCOMPARE(graph->tensors.at("y").describe(), "float32[2]");
        }
    }

    void readsJsonAsPythonWritesIt() {
        const JsonDocument document("[Infinity, NaN, 9223372036854775807, -9223372036854775808, 5e-324, 1e-05]");
        const std::vector<Json> items = document.root().items();
        QVERIFY(items[0].number() == INFINITY && std::isnan(items[1].number().value_or(0)));
        QVERIFY(items[2].integer() == INT64_MAX && items[3].integer() == INT64_MIN);
        QVERIFY(items[4].number() == 5e-324 && items[5].number() == 1e-5);
        VERIFY_FAILS(JsonDocument("[1,\n2,,]"), "line 2");
        VERIFY_FAILS(JsonDocument(std::string(1000000, '[')), "nested more than");
    }

    void anInputThatTheModelWritesToIsAnOutput() {
        const ExportGraph graph = readExportGraph(
            R"({"graph_module": {"graph": {"nodes": []}, "signature": {"input_specs": [], "output_specs": [
            {"buffer_mutation": {"arg": {"name": "a"}, "buffer_name": "state"}}, {"user_input_mutation": {"arg": {"name": "b"}}},
            {"user_output": {"arg": {"as_tensor": {"name": "c"}}}}]}}})");
        QCOMPARE(graph.outputs, std::vector<std::string>({"b", "c"}));
    }

    void readsNumbersBeyondTheRangeOfDoubles() {
        for (const std::string& tiny : {"1e-325"s, "1e-400"s, "1.5e-99999"s, "0." + std::string(900, '0') + "1"})
            QVERIFY2(JsonDocument("[" + tiny + "]").root().items().at(0).number() == 0, tiny.c_str());
    }

    void everyEntryIsOptional() {
        const auto bare = recordOf({});
        QVERIFY(bare->methods().empty() && !bare->graph("forward") && bare->weights("forward")->empty());
        const TempFolder folder(capturePath("cnn-xnnpack"));
        const std::string file = contentOf(folder / "etrecord.bin");
        const ZipArchive archive(asBytes(file));
        Entries all;
        for (const std::string& name : archive.names()) all[name] = asText(archive.read(name));
        for (const std::string& name : archive.names()) {
            Entries rest = all;
            if (name != "ETRECORD_V0") rest.erase(name);
            QVERIFY2(openStudy({folder.write("etrecord.bin", zipOf({rest.begin(), rest.end()}))})->capture->record,
                     name.c_str());
        }
        VERIFY_FAILS(recordOf({{"debug_handle_map", "{"}}), "in its entry debug_handle_map");
    }

    void readsSavedTensors() {
        QCOMPARE(torchLoad(savedTensor(1)).at("w").values(), (std::vector<double>{2, 4, 3, 5}));
        VERIFY_FAILS(torchLoad(savedTensor(2)), "does not fit its storage");
        const CaptureHandle capture = loadCapture({capturePath("cnn-fp32")});
        const Tensor stem = capture->record->weights("forward")->at("stem.weight");
        QCOMPARE(stem.describe(), "float32[8, 3, 3, 3]");
        QVERIFY(std::ranges::any_of(capture->program->methods[0].values,
                                    [&](const ProgramValue& value) { return identical(value.tensor, stem); }));
    }

    void readsPicklesAsDataOnly() {
        const Pickle pickle = readPickle(asBytes("cmodels\nNet\nJ\xfe\xff\xff\xff\x85R."));
        const Pickle::Object& call = pickle.objects[pickle.root];
        QVERIFY(call.kind == Pickle::Kind::Call && call.text == "models Net");
        QCOMPARE(pickle.objects[call.items.at(0)].integer, -2);
        VERIFY_FAILS(torchLoad("]q\1h\1a."), "contains itself");
        VERIFY_FAILS(torchLoad("h\1."), "never stored");
        const std::string whole = savedTensor(1);
        for (std::size_t size = 0; size < whole.size(); ++size)
            VERIFY_FAILS(readPickle(asBytes(whole).first(size)), "cut short");
    }

    void givesTheSourcesThatTheInspectorGives() {
        const JsonDocument expected(contentOf(dataPath("expected/source.json")));
        QVERIFY(!expected.root().members().empty());
        for (const auto& [name, ops] : expected.root().members()) {
            const CaptureHandle capture = loadCapture({capturePath(std::string(name))});
            for (const Json& op : ops.items()) {
                const Source* source = capture->sourceOf(0, static_cast<int>(op["instruction"].integer().value_or(0)));
                QVERIFY(source && source->userFrame());
                QVERIFY(source->module == op["module"].text() && source->userFrame()->line == op["line"].integer());
            }
        }
    }
};

QTEST_GUILESS_MAIN(TestRecord)
#include "test_record.moc"
