#include "core/session/conclusion.h"

#include "core/formats/text/json_writer.h"
#include "core/session/stored_fields.h"

namespace etscope {
namespace {

constexpr std::array<std::string_view, 3> annotationNames = {"box", "arrow", "note"};

FrozenPicture readFrozenPicture(const Fields& fields) {
    FrozenPicture frozen{fields.text("png"),
                         {fields.index("width", 1).value_or(0), fields.index("height", 1).value_or(0)},
                         fields.text("label"),
                         fields.text("sides"),
                         fields.flag("shows_text")};
    for (const Json& label : fields.list("captures")) frozen.captures.emplace_back(label.text());
    const auto [least, largest] = std::ranges::minmax(frozen.size);
    if (!frozen.png.empty() && (least < 1 || largest > FrozenPicture::largestSide))
        fail("a picture in it has no size, or one above {} pixels", FrozenPicture::largestSide);
    return frozen;
}

}  // namespace

void keepExhibit(Conclusion& conclusion, const Exhibit& exhibit) {
    const auto same = std::ranges::find_if(conclusion.exhibits, [&](const Exhibit& kept) {
        return !kept.frozen.png.empty() && kept.frozen.png == exhibit.frozen.png &&
               (kept.annotations == exhibit.annotations || kept.annotations.empty() || exhibit.annotations.empty());
    });
    if (same == conclusion.exhibits.end()) return conclusion.exhibits.push_back(exhibit);
    if (same->annotations.empty()) same->annotations = exhibit.annotations;
    same->dropped = same->dropped && exhibit.dropped;
}

Conclusion readConclusion(const Fields& root) {
    Conclusion conclusion{root["suspect"].text("op"), root["suspect"].text("reason")};
    for (const Json& item : root.list("pictures")) {
        const Fields picture(item);
        Exhibit& exhibit = conclusion.exhibits.emplace_back(Exhibit{
            picture.text("of"), readViewpoint(picture), {}, !picture.has("caption") || picture.flag("caption")});
        exhibit.frozen = readFrozenPicture(picture["frozen"]);
        exhibit.remark = picture.text("remark");
        exhibit.dropped = picture.flag("dropped");
        for (const Json& label : picture.list("wanted_with")) exhibit.wantedWith.emplace_back(label.text());
        for (const Json& entry : picture.list("annotations")) {
            const Fields mark(entry);
            const auto kind = mark.word(
                "kind", [](std::string_view name) { return kindIn<Annotation::Kind>(annotationNames, name); });
            if (!kind || !mark.has("from") || !mark.has("to")) fail("an annotation in it has no kind or no place");
            exhibit.annotations.push_back({*kind, *mark.pair("from"), *mark.pair("to"), mark.text("text")});
        }
    }
    for (const Json& name : root["report"].list("order")) conclusion.order.emplace_back(name.text());
    for (const Json& name : root["report"].list("dropped")) conclusion.dropped.emplace_back(name.text());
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
        out.field("remark", exhibit.remark);
        out.field("dropped", exhibit.dropped);
        out.field("wanted_with", exhibit.wantedWith);
        if (exhibit.frozen.png.empty()) return;
        out.object("frozen", [&] {
            out.field("width", exhibit.frozen.size[0]);
            out.field("height", exhibit.frozen.size[1]);
            out.field("label", exhibit.frozen.label);
            out.field("sides", exhibit.frozen.sides);
            out.field("shows_text", exhibit.frozen.showsText);
            out.field("captures", exhibit.frozen.captures);
            out.field("png", exhibit.frozen.png);
        });
    });
    out.object("report", [&] {
        out.field("order", conclusion.order);
        out.field("dropped", conclusion.dropped);
    });
}

}  // namespace etscope
