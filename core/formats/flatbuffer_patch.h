#pragma once

#include "core/formats/flatbuffer.h"

namespace etscope {

/// Changes a FlatBuffer without reading most of it. New tables are put in front of the whole original, and refer to
/// its tables where they lie. So every field of those is kept, whether or not our schema has it.
class FlatBufferPatch {
public:
    /// `original` must have passed the verifier.
    explicit FlatBufferPatch(Bytes original) : original_(original) {
        builder.Pad(roundedUp(original.size(), widestScalar) - original.size());
        builder.PushBytes(original.data(), original.size());
        end_ = builder.GetSize();
    }

    flatbuffers::FlatBufferBuilder builder;

    /// A table, vector or string of the original, which may be absent, for a new table to refer to.
    template <typename T>
    flatbuffers::Offset<T> kept(const T* object) const {
        if (!object) return {};
        return end_ -
               static_cast<flatbuffers::uoffset_t>(reinterpret_cast<const std::uint8_t*>(object) - original_.data());
    }

    /// The tables in a vector of the original, for a new vector to refer to.
    template <typename T>
    std::vector<flatbuffers::Offset<T>> keptEach(const flatbuffers::Vector<flatbuffers::Offset<T>>* tables) const {
        std::vector<flatbuffers::Offset<T>> offsets;
        forEachTable(tables, [&](const T& table) { offsets.push_back(kept(&table)); });
        return offsets;
    }

    /// A vector of numbers, with more at its end.
    template <typename T, typename More>
    flatbuffers::Offset<flatbuffers::Vector<T>> extended(const flatbuffers::Vector<T>* numbers, const More& more) {
        std::vector<T> all = FieldCopier(original_).list<T>(numbers);
        for (const auto number : more) all.push_back(static_cast<T>(number));
        return builder.CreateVector(all);
    }

    /// For a table that is written anew. Throws an Error if it has a field after `last`, which would be lost.
    template <typename T>
    static void requireKnownFields(const T& table, flatbuffers::voffset_t last, std::string_view what) {
        const auto& fields = reinterpret_cast<const flatbuffers::Table&>(table);
        const auto listed = flatbuffers::ReadScalar<flatbuffers::voffset_t>(fields.GetVTable());
        for (int field = last + sizeof(last); field < listed; field += sizeof(last)) {
            if (fields.CheckField(static_cast<flatbuffers::voffset_t>(field)))
                fail("{} has a field that this etscope does not know, and could not keep", what);
        }
    }

    /// The bytes to put in front of the original. Their number is a multiple of `alignment`, and those from the eighth
    /// on start with `spare` zeros.
    template <typename Root>
    std::vector<std::uint8_t> finish(flatbuffers::Offset<Root> root, std::size_t alignment, std::size_t spare = 0) {
        constexpr std::size_t lead = sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength;
        const std::string identifier(flatbuffers::GetBufferIdentifier(original_.data()),
                                     flatbuffers::kFileIdentifierLength);
        if (identifier.find('\0') != std::string::npos) failUnverified();
        builder.Finish(root, identifier.c_str());
        std::vector<std::uint8_t> front(builder.GetBufferPointer(),
                                        builder.GetBufferPointer() + builder.GetSize() - end_);
        const std::size_t gap = roundedUp(front.size() + spare, alignment) - front.size();
        front.insert(front.begin() + lead, gap, 0);
        store(front.data(), static_cast<flatbuffers::uoffset_t>(load<flatbuffers::uoffset_t>(front.data()) + gap));
        return front;
    }

private:
    static constexpr std::size_t widestScalar = 16;

    Bytes original_;
    flatbuffers::uoffset_t end_ = 0;  ///< the builder counts from the end of the buffer
};

}  // namespace etscope
