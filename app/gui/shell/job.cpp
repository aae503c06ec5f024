#include "app/gui/shell/job.h"

#include <QCoreApplication>
#include <QPointer>
#include "core/base/error.h"

namespace etscope {
namespace {

int jobsRunning = 0;
QList<std::pair<QPointer<QObject>, std::function<void()>>> sequels;

/// Runs what waits for all jobs to end. It does so later, since the end of one job often starts the next.
void runSequelSoon() {
    if (sequels.isEmpty()) return;
    QMetaObject::invokeMethod(
        qApp,
        [] {
            if (jobsRunning > 0 || sequels.isEmpty()) return;
            if (const auto [context, then] = sequels.takeFirst(); context) then();
            runSequelSoon();
        },
        Qt::QueuedConnection);
}

}  // namespace

Job::Job(Order order) : order_(order) {
    pool_.setMaxThreadCount(2);  // so that a new request need not wait for the old one to notice
}

Job::~Job() {
    blockSignals(true);
    cancel();
    pool_.waitForDone();
}

void Job::setCurrent(std::shared_ptr<Progress> progress) {
    const int change = (progress ? 1 : 0) - (current_ ? 1 : 0);
    current_ = std::move(progress);
    jobsRunning += change;
    if (change < 0) runSequelSoon();
    if (change != 0) Q_EMIT runningChanged(change > 0);
}

void Job::cancel() {
    waiting_.clear();
    if (current_) current_->cancel();
    setCurrent(nullptr);
}

std::function<void()> Job::Task::run(Progress& progress) const {
    const FileWatch watch(reads);
    requireWholeFiles();
    std::function<void()> finish;
    try {
        finish = compute(progress);
    } catch (const Error&) {
        requireWholeFiles();  // a cut is the cause of whatever else seems wrong
        throw;
    }
    requireWholeFiles();
    return finish;
}

void Job::launch(Task work) {
    if (current_ && order_ == Order::InTurn) return waiting_.append(std::move(work));
    if (current_) current_->cancel();
    setCurrent(std::make_shared<Progress>());
    pool_.start([this, progress = current_, work = std::move(work)] {
        std::function<void()> finish;
        try {
            progress->check();
            finish = work.run(*progress);
        } catch (const Cancelled&) {
            return;
        } catch (const std::bad_alloc&) {
            finish = [this] { Q_EMIT failed(outOfMemory); };
        } catch (const std::exception& error) {
            finish = [this, message = QString::fromUtf8(error.what())] { Q_EMIT failed(message); };
        }
        QMetaObject::invokeMethod(
            this,
            [this, progress, finish = std::move(finish)] {
                if (progress != current_) return;
                setCurrent(nullptr);
                if (!waiting_.isEmpty()) launch(waiting_.takeFirst());
                finish();
            },
            Qt::QueuedConnection);
    });
}

void Job::whenAllDone(QObject* context, std::function<void()> then) {
    sequels.emplace_back(context, std::move(then));
    runSequelSoon();
}

void Job::waitForAll() {
    do {
        QCoreApplication::processEvents(jobsRunning > 0 ? QEventLoop::WaitForMoreEvents : QEventLoop::AllEvents);
    } while (jobsRunning > 0 || !sequels.isEmpty());
    QCoreApplication::processEvents();
}

}  // namespace etscope
