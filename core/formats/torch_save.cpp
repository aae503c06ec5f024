#include "core/formats/torch_save.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/pickle.h"
#include "core/formats/zip.h"

namespace etscope {
namespace {

using Kind = Pickle::Kind;

DType dtypeOfGlobal(const std::string& global) {
    static const std::map<std::string, DType> storages = {{"Float", DType::Float32},
                                                          {"Double", DType::Float64},
                                                          {"Half", DType::Float16},
                                                          {"BFloat16", DType::BFloat16},
                                                          {"Long", DType::Int64},
                                                          {"Int", DType::Int32},
                                                          {"Short", DType::Int16},
                                                          {"Char", DType::Int8},
                                                          {"Byte", DType::UInt8},
                                                          {"Bool", DType::Bool},
                                                          {"ComplexFloat", DType::Complex64},
                                                          {"ComplexDouble", DType::Complex128}};
    const std::string name = global.substr(global.find(' ') + 1);
    if (const auto found = storages.find(name.substr(0, name.rfind("Storage"))); found != storages.end())
        return found->second;
    if (const auto dtype = dtypeFromName(name)) return *dtype;
    fail("a tensor has the unknown type {}", printable(global));
}

class TensorCollector {
public:
    explicit TensorCollector(Bytes bytes) : archive_(bytes) {
        const auto names = archive_.names();
        const auto main =
            std::find_if(names.begin(), names.end(), [](const auto& name) { return name.ends_with("/data.pkl"); });
        if (main == names.end()) fail("it was not written by torch.save: it has no data.pkl");
        folder_ = main->substr(0, main->rfind('/') + 1);
        if (archive_.has(folder_ + "byteorder") && asText(archive_.read(folder_ + "byteorder")) == "big")
            fail("its tensors are big-endian");
        pickle_ = readPickle(archive_.read(*main));
    }

    NamedTensors collect() {
        visit(pickle_.root, "", 0);
        return std::move(tensors_);
    }

private:
    const Pickle::Object& item(const Pickle::Object& parent, std::size_t index) const {
        if (index >= parent.items.size()) fail("its pickle describes a tensor with too few fields");
        return pickle_.objects[parent.items[index]];
    }

    Shape integers(const Pickle::Object& sequence) const {
        // torch.Size wraps the tuple.
        const Pickle::Object& list = sequence.kind == Kind::Call ? item(sequence, 0) : sequence;
        Shape result;
        for (std::size_t i = 0; i < std::min(list.items.size(), limits::rank + 1); ++i)
            result.push_back(item(list, i).integer);
        return result;
    }

    Tensor rebuild(const Pickle::Object& call) {
        const Pickle::Object& id = item(call, 0);
        const DType dtype = dtypeOfGlobal(call.text.ends_with("v3") ? item(call, 6).text : item(id, 1).text);
        auto& storage = storages_[item(id, 2).text];
        if (!storage)
            storage =
                std::make_shared<const std::vector<std::uint8_t>>(archive_.read(folder_ + "data/" + item(id, 2).text));
        const std::int64_t offset = item(call, 1).integer;
        const Tensor layout(dtype, integers(item(call, 2)), integers(item(call, 3)));
        if (offset < 0 || static_cast<std::uint64_t>(offset) > storage->size() / sizeOf(dtype))
            fail("a tensor starts outside its storage");
        Tensor tensor = layout.over(Bytes(*storage).subspan(offset * sizeOf(dtype)), storage);
        if (!tensor.hasData())
            fail("{} does not fit its storage of {}", layout.describe(), formatBytes(storage->size()));
        if (tensor.count() > std::max(limits::replayElements, static_cast<std::int64_t>(storage->size())))
            fail("{} repeats a small storage too often", layout.describe());
        return tensor;
    }

    void visit(std::uint32_t id, const std::string& path, int depth) {
        if (depth > 32 || ++visits_ > limits::pickleObjects || path.size() > 1024)
            fail("its pickle is nested too deeply, or contains itself");
        const Pickle::Object& object = pickle_.objects[id];
        const std::string prefix = path.empty() ? "" : path + ".";
        if (object.kind == Kind::Dict) {
            for (std::size_t i = 0; i + 1 < object.items.size(); i += 2) {
                const Pickle::Object& key = item(object, i);
                visit(object.items[i + 1],
                      prefix + (key.kind == Kind::Text ? printable(key.text) : std::to_string(key.integer)), depth + 1);
            }
        } else if (object.kind == Kind::Sequence) {
            for (std::size_t i = 0; i < object.items.size(); ++i)
                visit(object.items[i], prefix + std::to_string(i), depth + 1);
        } else if (object.kind == Kind::Call && object.text.starts_with("torch._utils _rebuild_parameter") &&
                   !object.items.empty()) {
            visit(object.items[0], path, depth + 1);
        } else if (object.kind == Kind::Call && object.text == "torch._tensor _rebuild_from_type_v2") {
            // A tensor with attributes: the function that rebuilds it, its class, and that function's arguments.
            if (const std::string& function = item(object, 0).text;
                function.starts_with("torch._utils _rebuild_tensor_v"))
                tensors_[path] = rebuild({.kind = Kind::Call, .text = function, .items = item(object, 2).items});
        } else if (object.kind == Kind::Call && (object.text == "torch._utils _rebuild_tensor_v2" ||
                                                 object.text == "torch._utils _rebuild_tensor_v3")) {
            tensors_[path] = rebuild(object);
        }
    }

    ZipArchive archive_;
    std::string folder_;
    Pickle pickle_;
    std::map<std::string, std::shared_ptr<const std::vector<std::uint8_t>>> storages_;
    NamedTensors tensors_;
    std::size_t visits_ = 0;
};

}  // namespace

NamedTensors readTorchSave(Bytes bytes) {
    return TensorCollector(bytes).collect();
}

}  // namespace etscope
