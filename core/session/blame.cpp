#include "core/session/blame.h"

namespace etscope {

Side sideAtFault(const OpRows& rows, int row, int marked) {
    if (row == marked || rows[row].side() == Reference) return rows[row].side();
    const Diagnosis& diagnosis = rows.comparison();
    const Suspect* suspect = rows[row].suspect;
    if (!suspect && !diagnosis.suspects.empty()) suspect = diagnosis.suspects.data();
    if (suspect) return suspect->inReference ? Reference : Target;
    return diagnosis.evidence->noise.unsoundInReference.exists() ? Reference : Target;
}

const Suspect* suspectShownBy(const OpRows& rows, int row) {
    if (rows[row].suspect) return rows[row].suspect;
    for (const Suspect& suspect : rows.comparison().suspects) {
        if (suspect.shownAt.exists() && rows.find(Target, suspect.shownAt) == row) return &suspect;
    }
    return nullptr;
}

int rowOfDamage(const OpRows& rows, const Suspect& suspect) {
    const int shown = suspect.shownAt.exists() ? rows.find(Target, suspect.shownAt) : -1;
    return shown >= 0 ? shown : rows.find(Target, suspect.op);
}

}  // namespace etscope
