#pragma once

#include "app/gui/shell/session.h"
#include "core/gate/result.h"

namespace etscope {

/// The captures that the user has at hand, each with its result against the reference that is chosen.
class CaptureList : public QObject {
    Q_OBJECT

public:
    struct Entry {
        CaptureRequest request;
        QString name;                               ///< as much of its path as tells it from the others
        std::optional<Verdict> verdict;             ///< none until it is known, and for the reference
        std::shared_ptr<const ModelResult> result;  ///< of the reference, only the times
        QString problem;                            ///< why it has no result
    };

    /// What the user left in a capture when it was last the target.
    struct Kept {
        std::string suspect;
        std::string reason;
        std::vector<QuantTrial> trials;
    };

    explicit CaptureList(Session& session);

    const QList<Entry>& entries() const { return entries_; }
    std::vector<ListedCapture> listed() const;
    void keep(const Path& capture, Kept kept);
    Kept keptFor(const Path& capture) const;
    /// The place of the entry that is that side of what is open, or -1.
    int placeOf(Side side) const;
    /// Replaces the list with these captures once the next comparison has opened. With none, the list stays.
    void replaceOnOpening(std::optional<std::vector<ListedCapture>> captures) { next_ = std::move(captures); }
    void add(const CaptureRequest& request);
    /// Takes an entry off the list, unless it is one of the two that are open.
    void remove(int place);
    /// With two captures, their results are worked out only while a view wants them.
    void setWanted(bool wanted);
    /// What is open, with that entry as one side. If it is the other side already, the two are swapped.
    Setup setupWith(Side side, int place) const;
    const Job& job() const { return job_; }
    Job& job() { return job_; }

Q_SIGNALS:
    void changed();

private:
    int find(const Path& path) const;
    void put(const CaptureRequest& request);
    void showDocument(bool fresh);
    void nameEntries();
    void measureNext();

    Session& session_;
    QList<Entry> entries_;
    std::optional<std::vector<ListedCapture>> next_;
    std::map<QString, Kept> kept_;  ///< by whole path
    Setup basis_;                   ///< the setup that the results were worked out for
    bool isWanted_ = false;
    Job job_;
};

}  // namespace etscope
