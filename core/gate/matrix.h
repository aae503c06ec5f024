#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>
#include "core/gate/result.h"
#include "core/rules/matrix_file.h"

namespace etscope {

/// One model on one device. It holds no capture, so that a large matrix takes little memory.
struct MatrixCell {
    Subject subject;
    Path capture;
    CellVerdict verdict = CellVerdict::Error;
    std::string summary;
    int runs = 0;                 ///< pairs that were compared
    std::optional<double> snrDb;  ///< of the worst output
    std::optional<double> score;
    std::string whyNoScore;
    std::vector<std::string> slower;   ///< ops, against the baseline
    std::vector<std::string> caveats;  ///< what the verdict leaves out, or rests on a guess for
    std::optional<OpAddress> suspect;
    std::string cause;
    std::vector<int> rules;  ///< those that shaped the verdict
    int skippedOps = 0;
    Path log;
    std::string logEnd;  ///< the last line that a failed command printed, which may hold anything
    double seconds = 0;
    std::optional<ModelResult> result;  ///< only if asked for
};

struct MatrixOptions {
    bool execute = false;
    Path logs;  ///< if empty, etscope-logs beside the file
    bool saveBaselines = false;
    std::optional<double> minScore;
    bool failOnSlower = false;
    std::string model;  ///< these two are patterns, which choose some of the cells
    std::string device;
    bool keepResults = false;
    Budget budget{};  ///< all cells share its memory
    /// Called once for each cell as it is done, never from two threads at once.
    std::function<void(const MatrixCell& cell, std::size_t done, std::size_t total)> report;
};

struct Matrix {
    MatrixFile file;
    std::vector<MatrixCell> cells;  ///< by model, then by device
    Findings findings;

    int count(CellVerdict verdict) const;
    /// Error if any cell is one; else Fail if any cell closes the gate; else Pass.
    CellVerdict verdict() const;
    /// The devices that have a cell, in order.
    std::vector<std::string> devices() const;
    /// The models that have a cell, in order.
    std::vector<std::string> models() const;
    /// That model's cell on that device, or null if there is none.
    const MatrixCell* cell(const std::string& model, const std::string& device) const;
};

/// Whatever goes wrong with one cell is that cell's verdict. Throws an Error only if no cell is chosen.
Matrix runMatrix(MatrixFile file, const MatrixOptions& options = {}, Progress& progress = Progress::ignored());

}  // namespace etscope
