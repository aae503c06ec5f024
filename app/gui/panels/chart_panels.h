#pragma once

#include <QSplitter>

#include "app/gui/panels/text_panel.h"
#include "app/gui/shell/view.h"
#include "widgets/plots/plot.h"

namespace etscope {

/// Each op's SNR, in the order of the model.
class ErrorsPanel : public Plot, public View {
public:
    explicit ErrorsPanel(Session& session);

    bool applies(const Document& document) const override;
    bool belongsInReport(const Document& document) const override { return applies(document); }
    Picture picture() override;
    void fillMenu(QMenu& menu, QPoint place) override;

protected:
    void changeEvent(QEvent* event) override;

private:
    void selectNear(double x);

    Session& session_;
};

/// The planned bytes that are in use at each step.
class MemoryPanel : public Plot, public View {
public:
    explicit MemoryPanel(Session& session);

    bool applies(const Document& document) const override;
    Picture picture() override;
    void fillMenu(QMenu& menu, QPoint place) override;

protected:
    void changeEvent(QEvent* event) override;

private:
    void showSelection();

    Session& session_;
};

/// The selected op's time, and where the time of a whole run goes.
class TimeSummaryPanel : public TextPanel {
public:
    explicit TimeSummaryPanel(Session& session);

protected:
    QString compose() const override;
};

/// The selected op's durations, over the split of a whole run.
class TimePanel : public QSplitter, public View {
public:
    explicit TimePanel(Session& session);

    Plot& durations() const { return *durations_; }
    bool applies(const Document& document) const override { return document.isTimed(); }
    Picture picture() override;
    void fillMenu(QMenu& menu, QPoint place) override;

protected:
    void changeEvent(QEvent* event) override;

private:
    void showSelection();

    Session& session_;
    Plot* durations_;
};

}  // namespace etscope
