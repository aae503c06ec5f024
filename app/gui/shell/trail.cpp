#include "app/gui/shell/trail.h"

#include <QAction>

namespace etscope {

Trail::Trail(Workbench& workbench, QObject* parent)
    : QObject(parent),
      workbench_(workbench),
      back_(new QAction(tr("&Back"), this)),
      forward_(new QAction(tr("F&orward"), this)) {
    back_->setShortcut(Qt::ALT | Qt::Key_Left);
    forward_->setShortcut(Qt::ALT | Qt::Key_Right);
    settled_.setSingleShot(true);
    const auto moved = [this] { settled_.start(0); };
    connect(&workbench.session, &Session::rowChanged, this, moved);
    connect(&workbench.session, &Session::runChanged, this, moved);
    connect(&workbench, &Workbench::arranged, this, moved);
    connect(&workbench.session, &Session::documentChanged, this, [this](bool fresh) {
        if (!fresh) return;
        stops_.clear();
        at_ = -1;
    });
    connect(&settled_, &QTimer::timeout, this, &Trail::record);
    connect(back_, &QAction::triggered, this, [this] { go(-1); });
    connect(forward_, &QAction::triggered, this, [this] { go(1); });
    refresh();
}

Trail::Stop Trail::here() const {
    return {workbench_.session.selectedKey(), workbench_.session.run(), workbench_.inSight()};
}

void Trail::record() {
    constexpr qsizetype mostStops = 500;
    const DocumentHandle& document = workbench_.session.document();
    if (document && !document->isOutline() && (at_ < 0 || stops_[at_] != here())) {
        stops_.resize(at_ + 1);
        stops_ << here();
        if (stops_.size() > mostStops) stops_.removeFirst();
        at_ = stops_.size() - 1;
    }
    refresh();
}

void Trail::go(int steps) {
    record();
    if (at_ + steps < 0 || at_ + steps >= stops_.size()) return;
    at_ += steps;
    Session& session = workbench_.session;
    session.select(session.document()->rows.find(stops_[at_].row), stops_[at_].run);
    for (const std::string_view view : stops_[at_].views) workbench_.bringForward(view);
    // After a reload the stop may not be as it was, which must not count as a new move.
    stops_[at_] = here();
    refresh();
}

void Trail::refresh() {
    back_->setEnabled(at_ > 0);
    forward_->setEnabled(at_ + 1 < stops_.size());
}

}  // namespace etscope
