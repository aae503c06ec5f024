#pragma once

#include <atomic>
#include <cstddef>
#include <exception>

namespace etscope {

/// Thrown out of a job whose Progress was cancelled.
class Cancelled : public std::exception {
public:
    const char* what() const noexcept override { return "cancelled"; }
};

/// Shared between a job, which reports to it, and whoever waits, who polls it and may cancel.
class Progress {
public:
    /// For a part of a larger job: it has stages of its own, but is cancelled with `whole`, which must outlive it.
    explicit Progress(const Progress* whole = nullptr) : whole_(whole) {}

    /// Starts a stage. `label` must be a string literal. A total of 0 means that the amount is not known.
    void begin(const char* label, std::size_t total = 0) {
        check();
        label_ = label;
        done_ = 0;
        total_ = total;
    }
    void advance(std::size_t amount = 1) {
        check();
        done_ += amount;
    }
    void check() const {
        if (cancelled_) throw Cancelled();
        if (whole_) whole_->check();
    }
    void cancel() { cancelled_ = true; }

    const char* label() const { return label_; }
    /// From 0 to 1 within the stage, or negative when not known.
    double fraction() const {
        const std::size_t total = total_;
        return total == 0 ? -1 : static_cast<double>(done_) / static_cast<double>(total);
    }

    /// For callers that neither watch nor cancel.
    static Progress& ignored() {
        static Progress progress;
        return progress;
    }

private:
    const Progress* whole_;
    std::atomic<const char*> label_ = "";
    std::atomic<std::size_t> done_ = 0;
    std::atomic<std::size_t> total_ = 0;
    std::atomic<bool> cancelled_ = false;
};

}  // namespace etscope
