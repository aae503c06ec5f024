#include "core/formats/executorch/qnn_options.h"

#include "core/formats/flatbuffer.h"
#include "schema/qnn_generated.h"

namespace etscope {

std::optional<DType> floatsOfQnnOptions(Bytes options) {
    constexpr int gpu = 1;
    constexpr int htp = 2;
    constexpr int gpuInFloat32 = 0;
    constexpr int gpuAsDeclared = 3;
    const AlignedCopy copy(options);
    if (!verifies<wire::qnn::Options>(copy.bytes())) return std::nullopt;
    const wire::qnn::Processor* processor = wire::qnn::GetOptions(copy.bytes().data())->processor();
    if (processor && processor->kind() == htp) return DType::Float16;
    if (!processor || processor->kind() != gpu || !processor->gpu()) return std::nullopt;
    const int precision = processor->gpu()->precision();
    return precision == gpuInFloat32 || precision == gpuAsDeclared ? DType::Float32 : DType::Float16;
}

}  // namespace etscope
