#include <QTest>

#include "core/formats/executorch/etrecord.h"
#include "core/formats/tensors/pickle.h"
#include "core/formats/tensors/torch_save.h"
#include "core/formats/text/json.h"
#include "tests/support/command.h"
#include "tests/support/data.h"
#include "tests/support/expect.h"
#include "tests/support/packed.h"
#include "tests/support/suite.h"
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

    void viewsStoredWeightsWhereTheyLie() {
        const std::string saved = zipOf({{"a/data.pkl", savedTensor(1)}, {"a/data/0", "\1\2\3\4\5"}});
        const std::string entry = "edge_dialect_exported_program";
        const auto file = std::make_shared<std::string>(zipOf({{"ETRECORD_V0", ""},
                                                               {entry, contentOf(dataPath("graphs/current.json"))},
                                                               {entry + "_state_dict", saved}}));
        const std::size_t at = file->find("\1\2\3\4\5") + 1;
        QVERIFY(Record(asBytes(*file), file).weights("forward")->at("w").bytes().data() == &asBytes(*file)[at]);
        const FileHandle plain = mapFile(dataPath("tensors/out.pt"));
        const Bytes viewed = readTorchSave(plain->bytes(), nullptr, plain).begin()->second.bytes();
        QVERIFY(viewed.data() > plain->bytes().data() && viewed.data() < &plain->bytes().back());
        ++(*file)[at];
        VERIFY_FAILS(Record(asBytes(*file), file).weights("forward"), "_state_dict is damaged");
    }

    void splicesPartitionsIntoARecordSavedAfterLowering() {
        const CaptureHandle capture = loadCapture({packedPath("after-lowering")});
        const MethodInfo& method = capture->methods.at(0);
        const std::vector<ExportNode>& nodes = method.graph->nodes;
        QVERIFY(method.origins.at(0).nodes == std::vector({0, 1}) && method.origins.at(2).nodes == std::vector({3}));
        QVERIFY(nodes.at(1).op == "aten::relu.default" && nodes.at(2).arguments.at(0).tensors == nodes[1].outputs);
        QVERIFY(nodes.at(3).arguments.at(0).tensors.at(0) == nodes[2].outputs.at(0) &&
                nodes[3].outputs == method.graph->outputs);
        QCOMPARE(capture->record->weights("forward")->size(), 6U);
        const Result result = run("replay --json", packedPath("after-lowering"));
        const JsonDocument answer(result.out);
        QVERIFY(result.status == 0 && answer.root()["replayed"].integer() == answer.root()["total"].integer());
    }

    void partitionsThatUseOneNameGetTwo() {
        const auto tensor = [](const std::string& name) { return "{'as_tensor': {'name': '" + name + "'}}"; };
        const auto module = [&](const std::string& nodes, const std::string& input, const std::string& output) {
            return "{'graph_module': {'graph': {'nodes': [" + nodes + "], 'outputs': [" + tensor(output) +
                   "]}, 'signature': {'user_inputs': ['" + input + "']}}}";
        };
        const auto node = [&](const std::string& start, const std::string& input, const std::string& output) {
            return "{" + start + "{'arg': " + tensor(input) + "}], 'outputs': [" + tensor(output) + "]}";
        };
        const std::string inner = module(node("'target': 'aten.relu', 'inputs': [", "in", "x"), "in", "x");
        const std::string call = "'target': 'executorch_call_delegate', 'inputs': [{'arg': {'as_string': '" +
                                 replaced("{'original_module': " + inner + "}", "'", "\\'") + "'}},";
        const ExportGraph graph =
            readExportGraph(replaced(module(node(call, "x", "a") + "," + node(call, "a", "b"), "x", "b"), "'", "\""));
        QCOMPARE(graph.nodes.size(), 2U);
        QVERIFY(graph.nodes[0].arguments.at(0).tensors == graph.inputs && graph.nodes[1].outputs == graph.outputs);
        QVERIFY(graph.nodes[1].arguments.at(0).tensors == graph.nodes[0].outputs);
        QCOMPARE(std::set<std::string>({"x", graph.nodes[0].outputs.at(0), graph.nodes[1].outputs.at(0)}).size(), 3U);
        QVERIFY(graph.nodes[0].name != graph.nodes[1].name);
    }

    void takesTheGraphAfterTransformPasses() {
        const CaptureHandle capture = loadCapture({packedPath("cortex-m")});
        QVERIFY(capture->findings.empty() && capture->sourceOf(0, 2)->module == "2");
        const MethodInfo& method = capture->methods[0];
        QCOMPARE(method.graph->nodes.at(method.origins.at(7).nodes.at(0)).op, "cortex_m::quantized_linear.default");
    }

    void aCacheUpdateHasItsNode() {
        const CaptureHandle capture = loadCapture({packedPath("update-cache")});
        const MethodInfo& method = capture->methods.at(0);
        const ExportNode& node = method.graph->nodes.at(method.origins.at(2).nodes.at(0));
        QVERIFY(node.op == "llama::update_cache.default" && node.source.userFrame()->line == 120);
        QVERIFY(node.arguments.size() == 3 && node.arguments[1].name == "cache" &&
                node.arguments[2].name == "start_pos");
        QCOMPARE(node.outputs.size(), 1U);
        QCOMPARE(method.graph->tensors.at(node.outputs[0]).describe(),
                 method.graph->tensors.at(node.arguments[1].tensors.at(0)).describe());
    }
};

ETSCOPE_TEST(TestRecord)
#include "test_record.moc"
