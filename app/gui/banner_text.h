#pragma once

#include <QString>

#include "app/gui/document.h"

namespace etscope {

/// The banner's word and sentence.
struct BannerText {
    Verdict verdict = Verdict::NothingCompared;
    QString word;
    QString sentence;
};

BannerText bannerOf(const Document& document);

}  // namespace etscope
