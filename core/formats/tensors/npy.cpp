#include "core/formats/tensors/npy.h"

#include <algorithm>
#include <array>
#include <ostream>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/zip.h"
#include "core/formats/text/text_file.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// The text after a key of the header's Python dict.
std::string_view after(std::string_view header, std::string_view key) {
    const std::size_t colon = header.find(':', header.find(key));
    if (colon == std::string_view::npos) fail("its header has no {}", key);
    return trimmed(header.substr(colon + 1));
}

/// How the names of the dtypes with this letter of NumPy's start. It is empty for a letter that is not known.
std::string_view familyOfNpyLetter(char letter) {
    switch (letter) {
    case 'f': return "float";
    case 'i': return "int";
    case 'u': return "uint";
    case 'c': return "complex";
    default: return "";
    }
}

char npyLetterOf(DType dtype) {
    if (dtype == DType::Bool) return 'b';
    if (isFloat(dtype)) return 'f';
    return infoOf(dtype).isSigned ? 'i' : 'u';
}

DType dtypeOfDescr(std::string_view code) {
    const auto bits = 8 * std::min<std::int64_t>(parseInteger(code.substr(1)).value_or(0), 64);
    const std::string_view family = familyOfNpyLetter(code[0]);
    if (code[0] == 'O') fail("it holds pickled Python objects, which are never loaded");
    const auto dtype = code == "b1" ? DType::Bool : dtypeFromName(fmt::format("{}{}", family, bits));
    if (!dtype) fail("its dtype {} is not a number type", printable(code));
    return *dtype;
}

struct NpyArray {
    Tensor layout;
    Bytes data;  ///< to the end of the file
    bool bigEndian;
};

NpyArray firstArrayOf(Bytes bytes) {
    if (!looksLikeNpy(bytes) || bytes.size() < 12) fail("it is not a .npy file, or is cut short");
    const std::size_t start = bytes[6] == 1 ? 10 : 12;
    const auto stored =
        subrange(bytes, start, bytes[6] == 1 ? load<std::uint16_t>(&bytes[8]) : load<std::uint32_t>(&bytes[8]));
    if (!stored) fail("its header is cut short");
    const std::string_view header = asText(*stored);

    std::string_view descr = after(header, "descr");
    if (descr.size() < 4 || (descr[0] != '\'' && descr[0] != '"')) fail("it holds a structured array");
    descr = descr.substr(1, descr.find(descr[0], 3) - 1);
    const DType dtype = dtypeOfDescr(descr.substr(1));

    const std::string_view sizes = after(header, "shape");
    if (!sizes.starts_with('(')) fail("its shape cannot be read");
    Shape shape;
    for (const std::string_view part : split(sizes.substr(1, sizes.find(')') - 1), ',')) {
        const auto size = parseInteger(trimmed(part));
        if (!size && !trimmed(part).empty()) fail("its shape cannot be read");
        if (size) shape.push_back(*size);
    }
    std::vector<std::uint8_t> order;
    for (std::size_t axis = shape.size(); axis-- > 0 && after(header, "fortran_order").starts_with("True");)
        order.push_back(axis);

    const Tensor layout(dtype, shape, stridesForOrder(shape, order));
    const Bytes data = bytes.subspan(start + header.size());
    if (data.size() < layout.extent())
        fail("it is cut short: {} needs {} bytes and it has {}", layout.describe(), layout.extent(), data.size());
    return {layout, data, descr[0] == '>'};
}

}  // namespace

bool looksLikeNpy(Bytes bytes) {
    return hasMagic(bytes, 0, magic);
}

Tensor readNpy(Bytes bytes, const std::shared_ptr<const void>& owner) {
    const auto [layout, data, bigEndian] = firstArrayOf(bytes);
    if (!bigEndian) return layout.over(data, owner);
    const auto swapped = std::make_shared<std::vector<std::uint8_t>>(data.begin(), data.end());
    const std::size_t size = sizeOf(layout.dtype());
    for (std::size_t at = 0; at < layout.extent(); at += size)
        std::reverse(swapped->data() + at, swapped->data() + at + size);
    return layout.over(*swapped, swapped);
}

int countFurtherArrays(Bytes bytes) {
    int count = -1;
    try {
        while (looksLikeNpy(bytes)) {
            ++count;
            const NpyArray array = firstArrayOf(bytes);
            bytes = array.data.subspan(array.layout.extent());
        }
    } catch (const Error&) {  // where it ends is not known, so it is the last that counts
        return count;
    }
    return std::max(count, 0);
}

bool looksLikeNpz(Bytes bytes) {
    const auto name =
        looksLikeZip(bytes) && bytes.size() > 30 ? subrange(bytes, 30, load<std::uint16_t>(&bytes[26])) : std::nullopt;
    return name && asText(*name).ends_with(".npy");
}

NamedTensors readNpz(Bytes bytes, Listing* listing, const std::shared_ptr<const void>& owner) {
    const ZipArchive archive(bytes, owner);
    NamedTensors tensors;
    for (const std::string& name : archive.names()) {
        if (!name.ends_with(".npy")) continue;
        const std::string key = printable(name.substr(0, name.size() - 4));
        const SharedBytes member = archive.view(name);
        constexpr std::size_t searchedBytes = 100;
        const std::string_view start = asText(member.bytes).substr(0, searchedBytes);
        const std::int64_t size =
            contains(start, "'shape': ()") ? parseInteger(textAfter(start, "'|S", "'")).value_or(-1) : -1;
        try {
            if (size >= 0 && size < std::ssize(member.bytes)) {
                tensors.emplace(key, Tensor(DType::UInt8, {size}).over(member.bytes.last(size), member.owner));
            } else if (!contains(start, "'|O") && !contains(start, "'<U") && !contains(start, "'|S")) {
                tensors.emplace(key, readNpy(member.bytes, member.owner));
            } else if (listing) {
                listing->leftOut.push_back(key);
            }
        } catch (const Error& error) {
            fail("in its member {}, {}", printable(name), error.what());
        }
        if (listing && tensors.size() > listing->order.size()) listing->order.push_back(key);
    }
    return tensors;
}

void writeNpy(std::ostream& out, const Tensor& tensor) {
    const DType own = tensor.dtype();
    const bool foreignFloat = own == DType::BFloat16 || (isFloat(own) && sizeOf(own) == 1);
    const DType dtype = tensor.quantisation() ? DType::Float64 : foreignFloat ? DType::Float32 : own;
    const char kind = npyLetterOf(dtype);
    std::string sizes;
    for (const std::int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
    std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                     sizeOf(dtype) == 1 ? '|' : '<', kind, sizeOf(dtype), sizes);
    // With the ten bytes before it and its line feed, the header fills a multiple of 64 bytes.
    header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
    out << magic << '\1' << '\0' << static_cast<char>(header.size() % 256) << static_cast<char>(header.size() / 256)
        << header;

    std::vector<std::uint8_t> raw;
    forEachBlock(tensor, [&](std::int64_t first, std::span<const double> values) {
        raw.resize(values.size() * sizeOf(dtype));
        if (tensor.quantisation()) {
            std::memcpy(raw.data(), values.data(), raw.size());
        } else if (foreignFloat) {
            const std::vector<float> floats(values.begin(), values.end());
            std::memcpy(raw.data(), floats.data(), raw.size());
        } else {
            tensor.readRaw(first, std::ssize(values), raw.data());
        }
        out << asText(raw);
    });
}

}  // namespace etscope
