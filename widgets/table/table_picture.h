#pragma once

#include <QFont>

#include "core/base/table.h"
#include "widgets/picture.h"

namespace etscope {

/// All the rows of a table, at the size that they need. Columns with nothing in them are left out.
Picture tablePicture(Table table, const QFont& font, QStringList caption);

}  // namespace etscope
