#pragma once

#include <string>
#include "core/base/folder_filter.h"
#include "core/formats/text/json_writer.h"
#include "core/gate/matrix.h"
#include "core/gate/score.h"
#include "core/rules/ruling_words.h"

namespace etscope {

/// "3 cells: 2 pass, 1 skip". Skips are always given.
std::string tally(const Matrix& matrix);
/// "58.3 dB, score 1012", or as much of it as is known.
std::string figuresOf(const MatrixCell& cell);
/// Why the cell has its verdict: the rules' reasons, then what was found.
std::string explanationOf(const Matrix& matrix, const MatrixCell& cell);
/// The explanation of a cell for others to see: with no folders, and nothing of a command's log.
std::string publicExplanationOf(const Matrix& matrix, MatrixCell cell, const FolderFilter& withoutFolders);
/// Takes the folders out of text about a matrix's files. Making it looks up every capture's path.
FolderFilter folderFilterOf(const Matrix& matrix);

std::string matrixText(const Matrix& matrix, bool everything);
std::string matrixJson(const Matrix& matrix);
std::string matrixJunit(const Matrix& matrix);
std::string matrixMarkdown(const Matrix& matrix);

/// `refusal` says why the gate is closed; empty if it is not.
std::string scoreText(const Score& score, const std::string& refusal, bool everything);
std::string scoreJson(const Score& score, const std::string& refusal);

/// `target` is null if it was skipped.
std::string rulingText(const Ruling& ruling, const MatrixFile& file, const Capture* target);
void writeRuling(JsonWriter& out, const Ruling& ruling, const MatrixFile& file, const Capture* target);

}  // namespace etscope
