#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#if defined(__GNUC__)
#define ETSCOPE_EXPORT __attribute__((visibility("default")))
#else
#define ETSCOPE_EXPORT
#endif

// etscope's checks for other programs. A capture is a folder, or any one file of it.
// Each function throws std::runtime_error, with a sentence for the user, where its command would exit with 2.
namespace etscope {

/// An element passes when |target - reference| <= atol + rtol x |reference|. With none set, the preset is
/// auto, which allows for rounding; otherwise those that are unset are the backend preset's.
struct CheckOptions {
    std::optional<double> rtol;
    std::optional<double> atol;
    double qtol = 0;  ///< quantisation steps added to atol
};

struct CheckResult {
    /// An op of the target that introduces error.
    struct Op {
        std::optional<int> instruction;
        std::string name;
        std::string place;  ///< its module and source line, as far as they are known
        std::string cause;  ///< "channel", "precision", and so on
        std::string stage;  ///< "input", "export", "quantisation", "lowering" or "kernel"
    };

    bool passed = false;
    std::string summary;       ///< the outcome, and where the error enters
    std::vector<Op> suspects;  ///< likeliest first
    std::string json;          ///< every figure, in the form of the command's --json
};

/// As `etscope check`: everything that can be said of one capture.
ETSCOPE_EXPORT CheckResult checkCapture(const std::filesystem::path& capture, const CheckOptions& options = {});
/// As `etscope compare`.
ETSCOPE_EXPORT CheckResult compareCaptures(const std::filesystem::path& reference, const std::filesystem::path& target,
                                           const CheckOptions& options = {});
/// As `etscope verify`: against the bundled expected outputs.
ETSCOPE_EXPORT CheckResult verifyCapture(const std::filesystem::path& capture, const CheckOptions& options = {});
/// As `etscope replay`: each op against what its own inputs give.
ETSCOPE_EXPORT CheckResult replayCapture(const std::filesystem::path& capture);

}  // namespace etscope
