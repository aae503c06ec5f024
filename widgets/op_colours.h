#pragma once

#include <QColor>
#include <QString>
#include <string_view>

namespace etscope {

/// A kind of op, whose colour is the same in every view and for every model.
struct OpColour {
    QString title;
    QColor colour;
};

/// The kind of an op, by its full name. Products are blue, ops that only move or round data yellow, and the rest green.
OpColour colourOfOp(std::string_view name);

}  // namespace etscope
