#include "core/formats/executorch/bundle.h"

#include "core/formats/flatbuffer.h"
#include "schema/bundle_generated.h"

namespace etscope {
namespace {

BundledValue readItem(const wire::bundle::Item& item, FieldCopier& copier, const std::shared_ptr<const void>& owner) {
    if (const auto* integer = item.content_as_Integer())
        return {.tensor = Tensor::scalar(integer->value()), .isTensor = false};
    if (const auto* flag = item.content_as_Flag()) return {.tensor = Tensor::scalar(flag->value()), .isTensor = false};
    if (const auto* real = item.content_as_Real()) return {.tensor = Tensor::scalar(real->value()), .isTensor = false};
    try {
        const auto* dense = item.content_as_Dense();
        if (!dense) fail("it holds no value");
        const Bytes bytes = bytesOf(dense->bytes());
        return {.tensor = copier.orderedTensor(*dense).over(bytes, owner), .storedBytes = bytes.size()};
    } catch (const Error& error) {
        return {.problem = error.what()};
    }
}

}  // namespace

std::vector<Tensor> TestCase::expectedTensors() const {
    std::vector<Tensor> tensors;
    tensors.reserve(expected.size());
    for (const BundledValue& value : expected) tensors.push_back(value.tensor);
    return tensors;
}

bool looksLikeBundle(Bytes bytes) {
    return hasMagic(bytes, 4, "BP0") && bytes.size() >= 8;
}

Bundle readBundle(Bytes bytes, const std::shared_ptr<const void>& owner) {
    if (!looksLikeBundle(bytes)) fail("it is not a bundled program: the identifier is missing");
    if (const auto version = asText(bytes.subspan(4, 4)); !isOneOf(version, "BP06 BP07 BP08")) {
        fail("it is a bundled program of version {}, and only BP06 to BP08 can be read", printable(version));
    }
    if (!verifies<wire::bundle::Bundle>(bytes)) failUnverified();
    const auto& root = *flatbuffers::GetRoot<wire::bundle::Bundle>(bytes.data());
    FieldCopier copier(bytes);
    Bundle bundle;
    bundle.program = bytesOf(root.program());
    forEachTable(root.suites(), [&](const auto& source) {
        TestSuite& suite = bundle.suites.emplace_back();
        suite.method = copier.text(source.method());
        forEachTable(source.cases(), [&](const auto& stored) {
            TestCase& testCase = suite.cases.emplace_back();
            forEachTable(stored.inputs(),
                         [&](const auto& item) { testCase.inputs.push_back(readItem(item, copier, owner)); });
            forEachTable(stored.expected(),
                         [&](const auto& item) { testCase.expected.push_back(readItem(item, copier, owner)); });
        });
    });
    return bundle;
}

}  // namespace etscope
