#include "core/base/error.h"

namespace etscope {

void failWith(fmt::string_view format, fmt::format_args args) {
    throw Error(fmt::vformat(format, args));
}

}  // namespace etscope
