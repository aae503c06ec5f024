#pragma once

#include <QObject>
#include <QThreadPool>
#include <functional>
#include <memory>

#include "core/base/progress.h"

namespace etscope {

/// Runs work off the UI thread. A new request cancels the one before it, whose answer is then dropped.
class Job : public QObject {
    Q_OBJECT

public:
    explicit Job(QObject* parent = nullptr);
    ~Job() override;

    /// Calls `work(Progress&)` on another thread, then `done` with its result on this one.
    template <typename Work, typename Done>
    void start(Work work, Done done) {
        launch([work = std::move(work), done = std::move(done)](Progress& progress) -> std::function<void()> {
            return [result = std::make_shared<decltype(work(progress))>(work(progress)), done] {
                done(std::move(*result));
            };
        });
    }
    void cancel();
    /// Null unless it is running.
    const Progress* progress() const { return current_.get(); }

    /// Handles events until no job is running.
    static void waitForAll();

Q_SIGNALS:
    void runningChanged(bool running);
    void failed(const QString& message);

private:
    void launch(std::function<std::function<void()>(Progress&)> work);
    void setCurrent(std::shared_ptr<Progress> progress);

    QThreadPool pool_;
    std::shared_ptr<Progress> current_;
};

}  // namespace etscope
