#pragma once

#include <QDialog>

namespace etscope {

/// Lists the window's keys. It deletes itself when it closes.
class KeysDialog : public QDialog {
public:
    explicit KeysDialog(QWidget* parent);
};

}  // namespace etscope
