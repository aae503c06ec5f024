#include "core/report/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <ostream>

#include "core/backends/artifacts.h"
#include "core/capture/backend_events.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/text/json_writer.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

class TraceWriter {
public:
    TraceWriter(std::ostream& out, const Capture& capture, int process)
        : out_(out),
          capture_(capture),
          work_(linkEvents(capture)),
          process_(process),
          microseconds_(std::max(1.0, nanosecondsPerTick(capture.timeUnit)) / 1000) {
        for (const std::string& name : capture.names) names_.push_back(quoteJson(eventLabel(name)));
        for (const auto* runs : {&capture.loads, &capture.runs}) {
            for (const Run& run : *runs) origin_ = std::min(origin_, run.start);
        }
    }

    void write() {
        const std::string label =
            capture_.label + (capture_.timeUnit == TimeUnit::Cycles ? " (1 ns stands for 1 cycle)" : "");
        out_ << fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}})", process_,
                            quoteJson(label));
        constexpr std::array tracks = {"runtime", "backend", "device (own clock, moved to its call)"};
        for (std::size_t i = 0; i < tracks.size(); ++i) {
            out_ << fmt::format(R"(,{}{{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
                                '\n', process_, firstThread() + i, tracks[i]);
        }
        for (const Run& load : capture_.loads) writeRun(load, -1);
        for (int run = 0; run < std::ssize(capture_.runs); ++run) writeRun(capture_.runs[run], run);
    }

private:
    /// Each track is a thread, and each process numbers its threads from here on.
    int firstThread() const {
        constexpr int threadsPerProcess = 10;
        return threadsPerProcess * process_;
    }

    double timeOf(std::int64_t ticks) const { return static_cast<double>(ticks - origin_) * microseconds_; }

    void writeRun(const Run& run, int index) {
        // Where a parent and its child start together, a viewer nests them by their order in the file.
        std::vector<int> order(run.events.size());
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
            return std::pair(run.events[a].start, run.events[a].depth) <
                   std::pair(run.events[b].start, run.events[b].depth);
        });
        for (const int at : order) {
            const Event& event = run.events[at];
            if (event.track == Track::Counter) {
                writeCounter(names_[event.name],
                             event.step >= 0 && run.steps[event.step].event >= 0
                                 ? run.events[run.steps[event.step].event].start
                                 : run.start,
                             event.duration());
                continue;
            }
            const Step* step = event.step >= 0 ? &run.steps[event.step] : nullptr;
            std::string details = index < 0 ? "" : fmt::format(R"("run":{})", index);
            if (step && index >= 0) details += fmt::format(R"(,"instruction":{})", step->instruction);
            const bool isCall = step && step->event == at;
            if (const std::string place = isCall ? placeOf(capture_.sourceOf(run.method, step->instruction)) : "";
                !place.empty())
                details += R"(,"source":)" + quoteJson(place);
            std::string name = names_[isCall ? step->name : event.name];
            if (const WorkItem* item = index >= 0 ? work_.of(run, at) : nullptr) {
                if (item->basis != TimeBasis::Measured) details += fmt::format(R"(,"basis":"{}")", nameOf(item->basis));
                if (const ExportNode* node = nodeOf(capture_, {run.method, step->instruction, item->op})) {
                    details += fmt::format(R"(,"node":{},"source":{},"link":"{}","event":{})", quoteJson(node->name),
                                           quoteJson(placeOf(&node->source)), item->exact ? "exact" : "inferred", name);
                    name =
                        quoteJson(shortName(node->op) + (node->source.module.empty() ? "" : " " + node->source.module));
                }
            }
            out_ << fmt::format(R"(,{}{{"ph":"X","name":{},"pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{{}}}}})",
                                '\n', name, process_, firstThread() + static_cast<int>(event.track),
                                timeOf(event.start), static_cast<double>(event.duration()) * microseconds_, details);
        }
        for (const Allocation& allocation : run.allocations) {
            std::uint64_t& total = allocated_[allocation.allocator];
            total += allocation.bytes;
            writeCounter(quoteJson(allocation.allocator + " (bytes allocated)"), allocation.time,
                         static_cast<std::int64_t>(total));
        }
    }

    void writeCounter(const std::string& name, std::int64_t time, std::int64_t count) {
        out_ << fmt::format(R"(,{}{{"ph":"C","name":{},"pid":{},"ts":{:.3f},"args":{{"value":{}}}}})", '\n', name,
                            process_, timeOf(time), count);
    }

    std::ostream& out_;
    const Capture& capture_;
    BackendWork work_;
    int process_;
    double microseconds_;  ///< in one tick
    std::int64_t origin_ = INT64_MAX;
    std::vector<std::string> names_;
    std::map<std::string, std::uint64_t> allocated_;
};

}  // namespace

void writeTrace(std::ostream& out, const std::vector<const Capture*>& captures) {
    out << R"({"displayTimeUnit":"ns","traceEvents":[)" << '\n';
    for (std::size_t i = 0; i < captures.size(); ++i) {
        if (i > 0) out << ",\n";
        TraceWriter(out, *captures[i], static_cast<int>(i) + 1).write();
    }
    out << "\n]}\n";
}

}  // namespace etscope
