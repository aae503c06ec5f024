#include "core/formats/executorch/etdump.h"

#include <unordered_map>

#include "core/formats/flatbuffer.h"
#include "schema/etdump_generated.h"
#include "schema/etdump_v01_generated.h"

namespace etscope {
namespace {

namespace current = wire::dump;

/// Keeps sums and differences of times within 64 bits.
std::int64_t ticks(std::uint64_t raw) {
    return static_cast<std::int64_t>(std::min(raw, std::uint64_t{1} << 61U));
}

class DumpReader {
public:
    explicit DumpReader(Bytes bytes) : copier_(bytes) {}

    template <typename Root>
    Dump read(const Root& root) {
        dump_.blocks.reserve(lengthOf(root.blocks()));
        forEachTable(root.blocks(), [&](const auto& block) { readBlock(block); });
        if (damagedValues_ > 0) {
            dump_.findings.push_back({Severity::Warning, FindingCode::DamagedTensor,
                                      fmt::format("{} cannot be read; in the first, {}.",
                                                  counted(damagedValues_, "logged value"), firstDamage_)});
        }
        if (severalChains_) {
            dump_.findings.push_back(
                {Severity::Warning, FindingCode::SeveralChains,
                 "Events come from more than one instruction chain, so one instruction id may stand for several ops."});
        }
        return std::move(dump_);
    }

    /// The writer fills its file from the end, so going down through it meets the entries as they were recorded.
    Dump salvage(Bytes bytes) {
        bool ended = true;
        for (std::size_t at = bytes.size() / 4 * 4; at > 12;) {
            at -= 4;
            const current::Entry* entry = entryAt(bytes, at);
            using namespace std::string_view_literals;
            const bool named = hasMagic(bytes, at, "\7\0\0\0Execute\0"sv) || hasMagic(bytes, at, "\7\0\0\0Default\0"sv);
            const bool empty = !dump_.blocks.empty() && dump_.blocks.back().events.empty();
            if ((named || (ended && entry && entry->span())) && !empty) {
                dump_.blocks.push_back({named ? std::string(asText(bytes.subspan(at + 4, 7))) : "Execute"});
                ended = false;
            }
            if (!entry || dump_.blocks.empty()) continue;
            DumpBlock& block = dump_.blocks.back();
            if (entry->span()) {
                readSpan(*entry->span(), block);
            } else {
                readLogged(*entry->logged(), block);
            }
            ended = ended || (entry->span() &&
                              isOneOf(dump_.names[block.events.back().name], "Method::execute Program::load_method"));
        }
        std::erase_if(dump_.blocks, [](const DumpBlock& block) { return block.events.empty(); });
        return std::move(dump_);
    }

private:
    /// The table at that position, if it is a whole entry with a named span or a logged value.
    static const current::Entry* entryAt(Bytes bytes, std::size_t at) {
        const std::int64_t layout = static_cast<std::int64_t>(at) - load<std::int32_t>(&bytes[at]);
        if (layout < 0 || layout + 10 > std::ssize(bytes) + 4 || layout % 2 != 0) return nullptr;
        const auto layoutSize = load<std::uint16_t>(&bytes[layout]);
        if ((layoutSize != 6 && layoutSize != 10) || load<std::uint16_t>(&bytes[layout + 2]) != 8) return nullptr;
        const auto* entry = reinterpret_cast<const current::Entry*>(&bytes[at]);
        constexpr flatbuffers::uoffset_t deepestEntry = 16;
        constexpr flatbuffers::uoffset_t mostTablesInEntry = 1 << 16;
        flatbuffers::Verifier verifier(bytes.data(), bytes.size(), deepestEntry, mostTablesInEntry);
        if (!entry->Verify(verifier) || entry->allocation() || !entry->span() == !entry->logged()) return nullptr;
        if (const current::Span* span = entry->span())
            return span->name() || span->backend_name() || span->backend_number() != -1 ? entry : nullptr;
        return entry->logged()->payload() ? entry : nullptr;
    }

    template <typename Block>
    void readBlock(const Block& source) {
        constexpr bool logsValues = std::is_same_v<Block, current::Block>;
        DumpBlock block;
        block.name = copier_.text(source.name());
        if constexpr (logsValues) block.testCase = source.test_case();
        std::size_t spans = 0;
        forEachTable(source.entries(), [&](const auto& entry) { spans += entry.span() != nullptr; });
        block.events.reserve(spans);
        block.values.reserve(lengthOf(source.entries()) - spans);
        forEachTable(source.entries(), [&](const auto& entry) {
            if (const auto* span = entry.span()) readSpan(*span, block);
            if (const auto* allocation = entry.allocation()) {
                const auto index = static_cast<std::uint32_t>(allocation->allocator()) - 1;
                block.allocations.push_back({index < lengthOf(source.allocators())
                                                 ? copier_.text(source.allocators()->Get(index)->name())
                                                 : fmt::format("allocator {}", allocation->allocator()),
                                             allocation->bytes(), static_cast<std::uint32_t>(block.events.size())});
            }
            if constexpr (logsValues) {
                if (entry.logged()) readLogged(*entry.logged(), block);
            }
        });
        // The runtime names every block. See docs/formats.md for how nameless ones come about.
        if (block.name.empty() && (!source.name() || block.events.empty())) {
            ++dump_.brokenBlocks;
        } else {
            dump_.blocks.push_back(std::move(block));
        }
    }

    template <typename Span>
    [[gnu::flatten]] void readSpan(const Span& span, DumpBlock& block) {
        DumpEvent event{ticks(span.start()), ticks(span.end())};
        if (span.chain() >= 0) event.instruction = std::max(span.instruction(), noInstruction);
        severalChains_ = severalChains_ || span.chain() > 0;
        const std::string_view backendName = copier_.view(span.backend_name());
        event.fromBackend = span.backend_number() != -1 || !backendName.empty();
        if (span.backend_number() != -1) {
            const auto [entry, added] = numbers_.try_emplace(span.backend_number(), dump_.names.size());
            if (added) dump_.names.push_back(std::to_string(span.backend_number()));
            event.name = entry->second;
        } else {
            event.name = intern(event.fromBackend ? backendName : copier_.view(span.name()), block.events.size());
        }
        if constexpr (std::is_same_v<Span, current::Span>) {
            if (lengthOf(span.backend_metadata()) > 0)
                block.metadata.emplace_back(block.events.size(),
                                            asText(copier_.list<std::uint8_t>(span.backend_metadata())));
        }
        block.events.push_back(event);
    }

    /// Runs repeat, so the name at this position in the block before nearly always saves the look-up.
    std::uint32_t intern(std::string_view name, std::size_t position) {
        if (position >= recent_.size()) recent_.resize(position + 1);
        auto& recent = recent_[position];
        if (name.empty() || recent.first != name) {
            const auto [entry, added] = known_.try_emplace(name, dump_.names.size());
            if (added) dump_.names.push_back(printable(name));
            recent = *entry;
        }
        return recent.second;
    }

    void readLogged(const current::Logged& logged, DumpBlock& block) {
        const current::Payload* payload = logged.payload();
        if (!payload) return;
        DumpValue value;
        if (static_cast<std::int64_t>(logged.chain()) >= 0)
            value.instruction = std::max(logged.instruction(), noInstruction);
        value.eventsBefore = static_cast<std::uint32_t>(block.events.size());
        value.backendId = logged.backend_number() != -1 ? std::to_string(logged.backend_number())
                                                        : copier_.text(logged.backend_name());
        // Scalar outputs carry no flag; they are the only other values outside any instruction.
        value.isProgramOutput = (payload->is_program_output() && payload->is_program_output()->value()) ||
                                (value.instruction == noInstruction && value.backendId.empty());
        const auto add = [&](Tensor tensor, std::int64_t offset = -1) {
            block.values.push_back(value);
            block.values.back().tensor = std::move(tensor);
            block.values.back().offset = offset;
        };
        const auto addTensor = [&](const current::TensorRef& tensor) { add(describe(tensor), tensor.offset()); };
        const int kind = static_cast<std::uint8_t>(payload->kind());
        if (kind == TensorPayload && payload->tensor()) {
            addTensor(*payload->tensor());
        } else if (kind == TensorListPayload && payload->tensors()) {
            forEachTable(payload->tensors()->items(), addTensor);
        } else if (kind == IntPayload && payload->as_int()) {
            add(Tensor::scalar(payload->as_int()->value()));
        } else if (kind == BoolPayload && payload->as_bool()) {
            add(Tensor::scalar(payload->as_bool()->value()));
        } else if (kind == FloatPayload && payload->as_float()) {
            add(Tensor::owning(DType::Float32, {}, std::vector{payload->as_float()->value()}));
        } else if (kind == DoublePayload && payload->as_double()) {
            add(Tensor::scalar(payload->as_double()->value()));
        } else {
            add({});
        }
    }

    Tensor describe(const current::TensorRef& source) {
        Shape shape = copier_.list<std::int64_t>(source.sizes());
        Shape strides = copier_.list<std::int64_t>(source.strides());
        try {
            Tensor tensor(requireDtype(source.dtype()), std::move(shape), std::move(strides));
            // The runtime copies exactly the elements, with no gaps and no repeats.
            if (tensor.extent() != tensor.count() * sizeOf(tensor.dtype())) {
                fail("the strides {} do not fit {}", formatList(tensor.strides()), tensor.describe());
            }
            if (source.offset() < 0 && tensor.count() > 0)
                fail("{} has the offset {}", tensor.describe(), source.offset());
            return axes_.share(std::move(tensor));
        } catch (const Error& error) {
            if (damagedValues_++ == 0) firstDamage_ = error.what();
            return {};
        }
    }

    FieldCopier copier_;
    AxesPool axes_;
    Dump dump_;
    std::unordered_map<std::string_view, std::uint32_t> known_;
    std::unordered_map<int, std::uint32_t> numbers_;
    std::vector<std::pair<std::string_view, std::uint32_t>> recent_;
    int damagedValues_ = 0;
    std::string firstDamage_;
    bool severalChains_ = false;
};

template <typename Root>
const Root& rootOf(Bytes bytes, bool prefixed) {
    return prefixed ? *flatbuffers::GetSizePrefixedRoot<Root>(bytes.data()) : *flatbuffers::GetRoot<Root>(bytes.data());
}

/// In a unit of this size the compiler stops inlining, and the verifier makes a dozen small calls for each event.
[[gnu::flatten]] bool isCurrentDump(Bytes bytes, bool prefixed) {
    return verifies<wire::dump::Dump>(bytes, prefixed);
}

}  // namespace

bool looksLikeDump(Bytes bytes) {
    return hasMagic(bytes, 4, "ED00") || hasMagic(bytes, 8, "ED00");
}

Dump readDump(Bytes bytes) {
    if (!looksLikeDump(bytes)) fail("it is not an ETDump: the identifier ED00 is missing");
    const bool prefixed = !hasMagic(bytes, 4, "ED00");
    if (prefixed) {
        const std::uint64_t size = std::uint64_t{load<std::uint32_t>(bytes.data())} + 4;
        if (size > bytes.size())
            fail("it is cut short: it has {} of its {} bytes", grouped(std::ssize(bytes)),
                 grouped(static_cast<std::int64_t>(size)));
        bytes = bytes.first(size);
    }
    // Both layouts have one identifier. In the old one no block has a fourth field, where the new one keeps events.
    const bool isCurrent = isCurrentDump(bytes, prefixed);
    bool hasEvents = false;
    if (isCurrent) {
        forEachTable(rootOf<current::Dump>(bytes, prefixed).blocks(),
                     [&](const auto& block) { hasEvents = hasEvents || block.entries() || block.test_case() == 0; });
    }
    if (!hasEvents && verifies<wire::dump01::Dump>(bytes, prefixed)) {
        return DumpReader(bytes).read(rootOf<wire::dump01::Dump>(bytes, prefixed));
    }
    if (!isCurrent) failUnverified();
    return DumpReader(bytes).read(rootOf<current::Dump>(bytes, prefixed));
}

Dump salvageDump(Bytes bytes) {
    return bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE ? DumpReader(bytes).salvage(bytes) : Dump();
}

bool isWholeDump(Bytes bytes) {
    return hasMagic(bytes, 8, "ED00") && std::uint64_t{load<std::uint32_t>(bytes.data())} + 4 == bytes.size();
}

bool stockRuntimeLogs(DType dtype) {
    return isOneOf(nameOf(dtype), "uint8 int8 int16 int32 int64 float32 float64 bool bits16 uint16");
}

}  // namespace etscope
