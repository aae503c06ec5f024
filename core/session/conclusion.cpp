#include "core/session/conclusion.h"

#include "core/formats/text/json_writer.h"
#include "core/session/stored_fields.h"

namespace etscope {
namespace {

constexpr std::array<std::string_view, 3> annotationNames = {"box", "arrow", "note"};

}  // namespace

Conclusion readConclusion(const Fields& root) {
    Conclusion conclusion{root["suspect"].text("op"), root["suspect"].text("reason")};
    for (const Json& item : root.list("pictures")) {
        const Fields picture(item);
        Exhibit& exhibit = conclusion.exhibits.emplace_back(Exhibit{
            picture.text("of"), readViewpoint(picture), {}, !picture.has("caption") || picture.flag("caption")});
        for (const Json& entry : picture.list("annotations")) {
            const Fields mark(entry);
            const auto kind = mark.word(
                "kind", [](std::string_view name) { return kindIn<Annotation::Kind>(annotationNames, name); });
            if (!kind || !mark.has("from") || !mark.has("to")) fail("an annotation in it has no kind or no place");
            exhibit.annotations.push_back({*kind, *mark.pair("from"), *mark.pair("to"), mark.text("text")});
        }
    }
    return conclusion;
}

void writeConclusion(JsonWriter& out, const Conclusion& conclusion) {
    out.object("suspect", [&] {
        out.field("op", conclusion.suspect);
        out.field("reason", conclusion.reason);
    });
    out.objects("pictures", conclusion.exhibits, [&](const Exhibit& exhibit) {
        out.field("of", exhibit.view);
        out.field("caption", exhibit.caption);
        writeViewpoint(out, exhibit.viewpoint);
        out.objects("annotations", exhibit.annotations, [&](const Annotation& mark) {
            out.field("kind", annotationNames[static_cast<std::size_t>(mark.kind)]);
            out.field("from", mark.from);
            out.field("to", mark.to);
            out.field("text", mark.text);
        });
    });
}

}  // namespace etscope
