// Sets of inputs and their labels, as people save them.

#include <QTest>
#include <sstream>

#include <fmt/format.h>
#include "core/formats/tensors/npy.h"
#include "core/quant/quant.h"
#include "tests/support/cases.h"
#include "tests/support/command.h"
#include "tests/support/seeded.h"
#include "tests/support/suite.h"
#include "tests/support/temp_folder.h"
#include "tests/support/zip_builder.h"

using namespace etscope;
using namespace etscope::test;

class TestLabelled : public QObject {
    Q_OBJECT

    static constexpr std::int64_t inputCount = 12;
    static constexpr std::int64_t side = 16;
    static constexpr std::int64_t classCount = 10;

    static std::string npyOf(const Tensor& tensor) {
        std::ostringstream out;
        writeNpy(out, tensor);
        return out.str();
    }

    Tensor imageAt(std::int64_t index) const {
        const Shape shape = {1, 1, side, side};
        return images_.restrided(shape, images_.strides(), index * side * side);
    }

    static QuantReport reportWith(const Path& inputs, const Path& labels = {}, const QuantTarget& target = {}) {
        CaptureRequest request = caseRequest("quant/int8-a");
        request.inputs = {inputs};
        request.labels = labels;
        return analyseQuantisation(nullptr, openStudy(request), 0,
                                   {.rank = static_cast<bool>(target), .target = target});
    }

    TempFolder folder_;
    Tensor images_;
    Path stack_;
    std::vector<double> choices_;  ///< of the float model

private Q_SLOTS:
    void initTestCase() {
        Seeded random(5);
        // The capture's own inputs, each several times with a little noise.
        const StudyHandle study = openStudy(caseRequest("quant/int8"));
        std::vector<double> values;
        for (int index = 0; index < inputCount; ++index) {
            const Graph graph = study->graph(RunId(index % static_cast<int>(study->capture->runs.size())));
            for (const double value : graph.values[graph.inputs[0]].tensor.values())
                values.push_back(value + 0.05 * random.normal());
        }
        images_ = tensorWith(DType::Float32, {inputCount, 1, side, side}, values);
        stack_ = folder_.write("stack.npy", npyOf(images_));

        const QuantReport report = reportWith(stack_);
        choices_.resize(inputCount);
        const Scenario scenario;
        const auto visit = [&](const Outcome& outcome) {
            const std::vector<double> scores = outcome.floats[0].values();
            choices_[outcome.run] = static_cast<double>(std::ranges::max_element(scores) - scores.begin());
        };
        report.model->simulate(report.model->allRuns(), {&scenario, 1}, visit, Progress::ignored());
    }

    void aFolderAStackAndAnArchiveGiveTheSameInputs() {
        const TempFolder files;
        std::vector<std::pair<std::string, std::string>> members;
        for (std::int64_t index = 0; index < inputCount; ++index) {
            files.write(fmt::format("image{}.npy", index), npyOf(imageAt(index)));
            members.emplace_back(fmt::format("arr_{}.npy", index), npyOf(imageAt(index)));
        }
        files.write("notes.txt", "not an input");
        const auto noiseByRun = [](const Path& inputs) {
            std::vector<double> noise;
            for (const RunLoss& loss : reportWith(inputs).losses) noise.push_back(loss.whole(0).noise);
            return noise;
        };
        const std::vector<double> stacked = noiseByRun(stack_);
        QCOMPARE(stacked.size(), inputCount);
        QCOMPARE(noiseByRun(files.path()), stacked);
        QCOMPARE(noiseByRun(folder_.write("each.npz", zipOf(members))), stacked);
    }

    void everyInputCountsAndOneCanBeChosen() {
        std::vector<double> values = images_.values();
        for (double& value : std::span(values).last(side * side)) value *= 20;
        const Path late = folder_.write("late.npy", npyOf(tensorWith(DType::Float32, images_.shape(), values)));
        const std::string command = fmt::format("quant %cases/quant/int8 --input {} ", late.string());
        const Result all = run(command + "--max-work 1e-9");
        QCOMPARE(all.status, 1);
        VERIFY_CONTAINS(all.out, "covers 12 inputs");
        QCOMPARE(run(command + "--run 0").status, 0);
        QCOMPARE(run(command + "--run 11").status, 1);
        VERIFY_CONTAINS(run(command + "--run 12").err, "there is no input 12");
    }

    void topOneIsCountedByTheLabels() {
        std::vector<double> labels = choices_;
        for (const int wrong : {2, 7, 8}) labels[wrong] = std::fmod(labels[wrong] + 1, classCount);
        const std::string array = npyOf(tensorWith(DType::Int64, {inputCount}, labels));
        const Quality quality = reportWith(stack_, folder_.write("y.npy", array)).quality;
        QCOMPARE(quality.floatAccuracy, 0.75);
        const Path archive = folder_.write("set.npz", zipOf({{"labels.npy", array}, {"x.npy", npyOf(images_)}}));
        QCOMPARE(reportWith(archive).quality.accuracy, quality.accuracy);

        const QuantReport right =
            reportWith(stack_, folder_.write("y.txt", fmt::format("{}", fmt::join(choices_, "\n"))));
        QCOMPARE(right.quality.accuracy, right.quality.agreement);
        QVERIFY(
            std::ranges::is_sorted(right.worstRuns(), {}, [&](std::size_t run) { return right.losses[run].right; }));
    }

    void labelsOpenAsPeopleSaveThem() {
        for (const std::string& text : {fmt::format("\xef\xbb\xbf{}\r\n\r\n", fmt::join(choices_, "\r\n")),
                                        fmt::format("{:.18e}\n", fmt::join(choices_, " \n"))})
            QCOMPARE(reportWith(stack_, folder_.write("y.txt", text)).quality.floatAccuracy, 1);
    }

    void whatDoesNotFitIsNamed() {
        const auto labelledBy = [&](const std::string& text) {
            return reportWith(stack_, folder_.write("y.txt", text));
        };
        VERIFY_FAILS(labelledBy("1\n2\n"), "y.txt: it has 2 labels");
        VERIFY_FAILS(labelledBy("1\ncat\n"), "y.txt: line 2");
        VERIFY_FAILS(labelledBy("0.5\n"), "y.txt: the label 0.5");
        VERIFY_FAILS(labelledBy(""), "y.txt: it holds no labels");
        VERIFY_FAILS(labelledBy(fmt::format("{}", fmt::join(std::vector(inputCount, classCount), "\n"))),
                     "classes are 0 to 9");
        VERIFY_FAILS(reportWith(TempFolder().path()), "holds no .npy");
        VERIFY_FAILS(reportWith(folder_.write("wide.npy", npyOf(images_.reshaped({inputCount, 1, 8, 32})))),
                     "wide.npy: it holds");
    }

    void aTargetOfTheTaskDecidesTheVerdict() {
        const std::string command = fmt::format("quant %cases/quant/int8 --input {} --target-", stack_.string());
        QCOMPARE(run(command + "kl 1").status, 0);
        QCOMPARE(run(command + "kl 1e-9").status, 1);
        QCOMPARE(run(command + "top1 0.5").status, 0);
        QCOMPARE(run(command + "top1 50").status, 2);
        const QuantReport report = reportWith(stack_, {}, {.kl = 1e-3});
        QVERIFY(report.quality.kl > 1e-3 && report.plan->reached && report.plan->quality.kl <= 1e-3);
    }

    /// The range of stages.1.right is far too wide in int8-b.
    void aRangeIsNarrowedWhereThatSparesALayer() {
        const auto planWith = [&](bool narrows) {
            CaptureRequest request = caseRequest("quant/int8-b");
            request.inputs = {stack_};
            return analyseQuantisation(nullptr, openStudy(request), 0, {.target = {.snr = 30, .narrows = narrows}});
        };
        const FloatPlan floats = planWith(false).plan.value();
        QVERIFY(floats.reached && floats.macs > 0 && floats.ranges.empty());
        const QuantReport report = planWith(true);
        const FloatPlan& plan = report.plan.value();
        QVERIFY(plan.reached && plan.modules.empty());
        QCOMPARE(report.whatIf(plan.ranges).snr, plan.quality.snr);
    }
};

ETSCOPE_TEST(TestLabelled)
#include "test_labelled.moc"
