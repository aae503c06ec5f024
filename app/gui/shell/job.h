#pragma once

#include <QObject>
#include <QThreadPool>
#include <functional>
#include <memory>

#include "core/base/progress.h"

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

    /// Calls `then` once no job is running, unless `context` is gone by then.
    static void whenAllDone(QObject* context, std::function<void()> then);
    /// Handles events until no job is running.
    static void waitForAll();

Q_SIGNALS:
    void runningChanged(bool running);
    void failed(const QString& message);

private:
    using Task = std::function<std::function<void()>(Progress&)>;

    void launch(Task work);
    void setCurrent(std::shared_ptr<Progress> progress);

    Order order_;
    QList<Task> waiting_;
    QThreadPool pool_;
    std::shared_ptr<Progress> current_;
};

}  // namespace etscope
