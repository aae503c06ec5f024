#include "app/cli/progress_line.h"

#include <condition_variable>
#include <iostream>
#include <mutex>
#include "core/base/process.h"
#include "core/base/text.h"

namespace etscope {

ProgressLine::ProgressLine() {
    if (!errorsGoToTerminal()) return;
    painter_ = std::jthread([this](const std::stop_token& stop) {
        constexpr int firstDelayMilliseconds = 1000;
        constexpr int repaintMilliseconds = 200;
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        bool shown = false;
        while (!never.wait_for(lock, stop,
                               std::chrono::milliseconds(shown ? repaintMilliseconds : firstDelayMilliseconds),
                               [&] { return stop.stop_requested(); })) {
            const double share = progress.fraction();
            std::cerr << "\r\x1b[K" << progress.label() << (share < 0 ? "" : ": " + formatPercent(share))
                      << " (Ctrl+C cancels)";
            shown = true;
        }
        if (shown) std::cerr << "\r\x1b[K";
    });
}

}  // namespace etscope
