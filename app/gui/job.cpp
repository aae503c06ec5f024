#include "app/gui/job.h"

#include <QCoreApplication>
#include "core/base/error.h"

namespace etscope {
namespace {

int running = 0;

}  // namespace

Job::Job(QObject* parent) : QObject(parent) {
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
    running += change;
    if (change != 0) Q_EMIT runningChanged(change > 0);
}

void Job::cancel() {
    if (current_) current_->cancel();
    setCurrent(nullptr);
}

void Job::launch(std::function<std::function<void()>(Progress&)> work) {
    if (current_) current_->cancel();
    setCurrent(std::make_shared<Progress>());
    pool_.start([this, progress = current_, work = std::move(work)] {
        std::function<void()> finish;
        try {
            progress->check();
            finish = work(*progress);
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
                finish();
            },
            Qt::QueuedConnection);
    });
}

void Job::waitForAll() {
    do {
        QCoreApplication::processEvents(running > 0 ? QEventLoop::WaitForMoreEvents : QEventLoop::AllEvents);
    } while (running > 0);
    QCoreApplication::processEvents();
}

}  // namespace etscope
