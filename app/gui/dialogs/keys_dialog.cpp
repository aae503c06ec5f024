#include "app/gui/dialogs/keys_dialog.h"

#include <QDialogButtonBox>
#include <QGridLayout>
#include <QLabel>

#include "app/gui/shell/controls.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

struct KeyGroup {
    const char* title;
    int column;
    std::vector<std::pair<const char*, const char*>> keys;
};

std::vector<KeyGroup> keyGroups() {
    return {
        {"Anywhere",
         0,
         {{"Ctrl+P", "Find a command, an op or a capture"},
          {",  .", "Previous and next op"},
          {"Alt+←  Alt+→", "Back and forward"},
          {"H", "Back to the answer"},
          {"/", "Search the ops"},
          {"X", "Swap the sides"},
          {"Ctrl+1 … Ctrl+5", "Go to a job"},
          {"Z", "Enlarge the panel"},
          {"Ctrl+B", "Show or hide the captures"},
          {"Ctrl+L  Ctrl+H", "All captures' ops; the history"},
          {"F6  F7  F8", "Run on a device; run again; find the op"},
          {"Ctrl+M", "Back to the matrix"},
          {"K", "Mark the selected op as the suspect"},
          {"Ctrl+D", "Add the view to the report"},
          {"Ctrl+E", "Export a picture"},
          {"Ctrl+Shift+C", "Copy the view"},
          {"Ctrl+R", "Write a bug report"},
          {"Ctrl+S", "Save the workspace"},
          {"F5", "Reload"},
          {"Ctrl+T", "Light or dark theme"},
          {"F1", "The manual"}}},
        {"Timeline, graph, tokens and heatmap", 1, {{"W  S", "Zoom"}, {"A  D", "Pan"}, {"F", "Fit"}}},
        {"Timeline", 1, {{"Ctrl+wheel,  Shift+drag", "Zoom; pan"}, {"Drag,  M", "Measure; Esc clears it"}}},
        {"Graph",
         1,
         {{"Arrows", "Follow the edges"},
          {"Enter,  double-click", "Fold or unfold"},
          {"Backspace", "Fold the group around"}}},
        {"Tokens", 1, {{"Arrows,  click", "Choose a step and a layer"}}},
        {"Heatmap",
         1,
         {{"Arrows,  click", "Pick an element"},
          {"J", "Jump to the worst element"},
          {"G", "Go to an index"},
          {"V", "Side by side, flicker or wipe"},
          {"Space,  [  ]", "The other side; move the divider"},
          {"L", "Lock the colours"}}},
        {"Histogram",
         1,
         {{"Drag,  arrows", "Move a handle; Space takes the other"}, {"Double-click,  Esc", "Reset the range"}}},
    };
}

}  // namespace

KeysDialog::KeysDialog(QWidget* parent) : QDialog(parent) {
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle(tr("Keys"));
    auto* grid = new QGridLayout(this);
    grid->setContentsMargins(20, 8, 20, 10);
    grid->setHorizontalSpacing(28);
    grid->setVerticalSpacing(3);
    std::array<int, 2> rows{};
    for (const KeyGroup& group : keyGroups()) {
        int& row = rows.at(group.column);
        QLabel* heading = plainLabel(tr(group.title));
        heading->setStyleSheet("font-weight:600");
        grid->addWidget(heading, row++, 2 * group.column, 1, 2);
        for (const auto& [keys, effect] : group.keys) {
            grid->addWidget(plainLabel(tr(keys)), row, 2 * group.column);
            grid->addWidget(makeCaption(tr(effect)), row++, 2 * group.column + 1);
        }
    }
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    grid->addWidget(buttons, grid->rowCount(), 3);
}

}  // namespace etscope
