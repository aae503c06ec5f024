#pragma once

#include <QObject>
#include <QThreadPool>
#include <functional>
#include <memory>

#include "core/base/progress.h"
#include "core/base/truncation.h"

namespace etscope {

/// Runs work off the UI thread.
class Job : public QObject {
    Q_OBJECT

public:
    enum class Order {
        NewestWins,  ///< a new request cancels the one before it, whose answer is then dropped
        InTurn,      ///< each waits for those before it
    };

    explicit Job(Order order = Order::NewestWins);
    ~Job() override;

    /// Calls `work(Progress&)` on another thread, then `done` with its result on this one. If a file in the scope
    /// `reads` has been cut short, it fails instead.
    template <typename Work, typename Done>
    void start(Work work, Done done, FileWatch::Scope reads = FileWatch::Scope::Open) {
        auto compute = [work = std::move(work), done = std::move(done)](Progress& progress) -> std::function<void()> {
            return [result = std::make_shared<decltype(work(progress))>(work(progress)), done] {
                done(std::move(*result));
            };
        };
        launch({std::move(compute), reads});
    }
    void cancel();
    /// Returns the progress of the work that is running, or null if none is.
    const Progress* progress() const { return current_.get(); }

    /// Calls `then` once no job is running, unless `context` is gone by then.
    static void whenAllDone(QObject* context, std::function<void()> then);
    /// Handles events until no job is running.
    static void waitForAll();

Q_SIGNALS:
    void runningChanged(bool running);
    void failed(const QString& message);

private:
    struct Task {
        std::function<std::function<void()>(Progress&)> compute;  ///< returns what is left for the UI thread
        FileWatch::Scope reads;

        /// Calls `compute` between two checks of the files.
        std::function<void()> run(Progress& progress) const;
    };

    void launch(Task work);
    void setCurrent(std::shared_ptr<Progress> progress);

    Order order_;
    QList<Task> waiting_;
    QThreadPool pool_;
    std::shared_ptr<Progress> current_;
};

}  // namespace etscope
