#include "core/formats/tensors/torch_save.h"

#include <algorithm>

#include <optional>
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/base/zip.h"
#include "core/formats/tensors/pickle.h"

namespace etscope {
namespace {

using PickleKind = Pickle::Kind;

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

using Storage = SharedBytes;

/// The stream that torch.save wrote before 1.6: five pickles, then each storage after its count of elements.
struct LegacyStream {
    Pickle pickle;
    std::map<std::string, Storage> storages;

    static bool startsIn(Bytes bytes) { return hasMagic(bytes, 2, "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"); }

    explicit LegacyStream(Bytes rest, const std::shared_ptr<const void>& owner = nullptr) {
        const auto next = [&] {
            Pickle read = readPickle(rest);
            rest = rest.subspan(read.size);
            return read;
        };
        for (int i = 0; i < 4; ++i) pickle = next();
        std::map<std::string, std::size_t> elementSizes;
        for (const Pickle::Object& id : pickle.objects) {
            if (id.kind == PickleKind::Persistent && id.items.size() > 2)
                elementSizes[pickle.objects[id.items[2]].text] =
                    sizeOf(dtypeOfGlobal(pickle.objects[id.items[1]].text));
        }
        const Pickle keys = next();
        for (const std::uint32_t key : keys.objects[keys.root].items) {
            const std::string& name = keys.objects[key].text;
            const std::uint64_t count = rest.size() < 8 ? UINT64_MAX : load<std::uint64_t>(rest.data());
            const auto data = count > rest.size() ? std::nullopt : subrange(rest, 8, count * elementSizes[name]);
            if (!data) fail("it is cut short within a tensor");
            const auto copy =
                owner ? nullptr : std::make_shared<const std::vector<std::uint8_t>>(data->begin(), data->end());
            storages[name] = copy ? Storage{*copy, copy} : Storage{*data, owner};
            rest = rest.subspan(8 + data->size());
        }
    }
};

std::string mainEntry(const ZipArchive& archive) {
    const auto names = archive.names();
    const auto main =
        std::find_if(names.begin(), names.end(), [](const auto& name) { return name.ends_with("/data.pkl"); });
    return main == names.end() ? "" : *main;
}

class TensorCollector {
public:
    TensorCollector(Bytes bytes, const std::shared_ptr<const void>& owner, bool testChecksums)
        : testChecksums_(testChecksums) {
        if (looksLikeZip(bytes)) {
            const std::string main = mainEntry(archive_.emplace(bytes, owner));
            if (main.empty()) fail("it was not written by torch.save: it has no data.pkl");
            folder_ = main.substr(0, main.rfind('/') + 1);
            if (archive_->has(folder_ + "byteorder") && asText(archive_->read(folder_ + "byteorder")) == "big")
                fail("its tensors are big-endian");
            pickle_ = readPickle(archive_->read(main));
        } else if (LegacyStream::startsIn(bytes)) {
            LegacyStream stream(bytes, owner);
            pickle_ = std::move(stream.pickle);
            storages_ = std::move(stream.storages);
        } else {
            pickle_ = readPickle(bytes);
        }
    }

    NamedTensors collect(Listing* listing) {
        visit(pickle_.root, "", 0);
        if (listing) *listing = std::move(listing_);
        return std::move(tensors_);
    }

private:
    const Pickle::Object& item(const Pickle::Object& parent, std::size_t index) const {
        if (index >= parent.items.size()) fail("its pickle describes a tensor with too few fields");
        return pickle_.objects[parent.items[index]];
    }

    Shape integers(const Pickle::Object& sequence) const {
        // torch.Size wraps the tuple.
        const Pickle::Object& list = sequence.kind == PickleKind::Call ? item(sequence, 0) : sequence;
        Shape result;
        for (std::size_t i = 0; i < std::min(list.items.size(), limits::rank + 1); ++i)
            result.push_back(item(list, i).integer);
        return result;
    }

    /// A storage is named by a persistent id; in a plain pickle it is a whole old-style stream of its own.
    std::pair<Storage, std::string> storageOf(const Pickle::Object& id) {
        if (id.kind == PickleKind::Call && id.text == "torch.storage _load_from_bytes") {
            auto& known = embedded_[&item(id, 0)];
            if (known.first.owner) return known;
            const LegacyStream stream(asBytes(item(id, 0).text));
            const Pickle::Object& inner = stream.pickle.objects[stream.pickle.root];
            if (stream.storages.size() != 1 || inner.items.size() < 2) fail("a tensor's storage cannot be read");
            known = {stream.storages.begin()->second, stream.pickle.objects[inner.items[1]].text};
            return known;
        }
        Storage& storage = storages_[item(id, 2).text];
        if (!storage.owner && !archive_) fail("a tensor's storage is missing");
        if (!storage.owner) storage = archive_->view(folder_ + "data/" + item(id, 2).text, testChecksums_);
        return {storage, item(id, 1).text};
    }

    Tensor rebuild(const Pickle::Object& call) {
        const auto [storage, type] = storageOf(item(call, 0));
        const DType dtype = dtypeOfGlobal(call.text.ends_with("v3") ? item(call, 6).text : type);
        const std::int64_t offset = item(call, 1).integer;
        const Tensor layout(dtype, integers(item(call, 2)), integers(item(call, 3)));
        if (offset < 0 || static_cast<std::uint64_t>(offset) > storage.bytes.size() / sizeOf(dtype))
            fail("a tensor starts outside its storage");
        Tensor tensor = layout.over(storage.bytes.subspan(offset * sizeOf(dtype)), storage.owner);
        if (!tensor.hasData())
            fail("{} does not fit its storage of {}", layout.describe(), formatBytes(storage.bytes.size()));
        if (tensor.count() > std::max(limits::replayElements, static_cast<std::int64_t>(storage.bytes.size())))
            fail("{} repeats a small storage too often: the limit is {} elements", layout.describe(),
                 grouped(limits::replayElements));
        return tensor;
    }

    void add(const std::string& path, const Pickle::Object& call) {
        if (tensors_.insert_or_assign(path, rebuild(call)).second) listing_.order.push_back(path);
    }

    void visit(std::uint32_t id, const std::string& path, std::size_t depth) {
        constexpr std::size_t longestTensorName = 1024;
        constexpr std::size_t mostLeftOut = 100;
        constexpr std::size_t longestCallName = 80;
        ++visits_;
        if (depth > limits::nesting || visits_ > limits::pickleObjects || path.size() > longestTensorName)
            fail("its pickle contains itself, or passes a limit: {} levels, {} objects, or a name of 1,024 bytes",
                 limits::nesting, grouped(limits::pickleObjects));
        const Pickle::Object& object = pickle_.objects[id];
        const std::string prefix = path.empty() ? "" : path + ".";
        if (object.kind == PickleKind::Dict) {
            for (std::size_t i = 0; i + 1 < object.items.size(); i += 2) {
                const Pickle::Object& key = item(object, i);
                visit(object.items[i + 1],
                      prefix + (key.kind == PickleKind::Text ? printable(key.text) : std::to_string(key.integer)),
                      depth + 1);
            }
        } else if (object.kind == PickleKind::Sequence) {
            for (std::size_t i = 0; i < object.items.size(); ++i)
                visit(object.items[i], prefix + std::to_string(i), depth + 1);
        } else if (object.kind == PickleKind::Call && object.text.starts_with("torch._utils _rebuild_parameter") &&
                   !object.items.empty()) {
            visit(object.items[0], path, depth + 1);
        } else if (object.kind == PickleKind::Call && object.text == "torch._tensor _rebuild_from_type_v2") {
            // A tensor with attributes: the function that rebuilds it, its class, and that function's arguments.
            if (const std::string& function = item(object, 0).text;
                function.starts_with("torch._utils _rebuild_tensor_v"))
                add(path, {.kind = PickleKind::Call, .text = function, .items = item(object, 2).items});
        } else if (object.kind == PickleKind::Call && (object.text == "torch._utils _rebuild_tensor_v2" ||
                                                       object.text == "torch._utils _rebuild_tensor_v3")) {
            add(path, object);
        } else if (object.kind == PickleKind::Call && listing_.leftOut.size() < mostLeftOut &&
                   object.text != "torch Size") {
            listing_.leftOut.push_back(
                printable(fmt::format("{}{}{}", path, path.empty() ? "" : ": ", elided(object.text, longestCallName))));
        }
    }

    bool testChecksums_;
    std::optional<ZipArchive> archive_;
    std::string folder_;
    Pickle pickle_;
    std::map<std::string, Storage> storages_;
    std::map<const Pickle::Object*, std::pair<Storage, std::string>> embedded_;
    NamedTensors tensors_;
    Listing listing_;
    std::size_t visits_ = 0;
};

}  // namespace

bool looksLikeTorchSave(Bytes bytes) {
    if (!looksLikeZip(bytes))
        return LegacyStream::startsIn(bytes) ||
               (bytes.size() > 2 && bytes[0] == 0x80 && bytes[1] >= 2 && bytes[1] <= 5 && bytes.back() == '.');
    // The first entry's name shows it even where the directory is cut off.
    constexpr std::size_t searchedBytes = 400;
    return contains(asText(bytes).substr(0, searchedBytes), "/data.pkl");
}

NamedTensors readTorchSave(Bytes bytes, Listing* listing, const std::shared_ptr<const void>& owner) {
    return TensorCollector(bytes, owner, /*testChecksums=*/true).collect(listing);
}

NamedTensors readCheckedTorchSave(Bytes bytes, const std::shared_ptr<const void>& owner) {
    return TensorCollector(bytes, owner, /*testChecksums=*/false).collect(nullptr);
}

}  // namespace etscope
